//! One file for each command. The doc comments here and on the arguments are the help text.

mod build;
mod check;
mod completions;
mod decide;
mod doctor;
mod drill;
mod effect;
mod effects;
mod history;
mod inspect;
mod lane;
mod list;
mod login;
mod logs;
mod mcp;
mod new;
mod new_from;
mod once;
mod prune;
mod replay;
mod resolve;
mod resume;
mod run;
mod schedule;
mod serve;
mod show;
mod signal;
mod skip;
mod stop;
mod store;
mod token;
mod transcript;
mod types;
mod undo;
mod wait;
mod worker;
mod workers;

use anyhow::Result;
use clap::Subcommand;
use stepwell_engine::Settings;
use stepwell_rules::run::Goal;

use super::context::Context;
use super::exit::Exit;

// Building the flags of all commands would take a good part of a short one's time.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Start a run of a plan, and execute it here
    #[command(after_help = "Example: stepwell run plan.toml --name nightly --input @input.json")]
    Run(run::RunArgs),
    /// Stop a run within a budget, so that it can be resumed
    #[command(after_help = "Example: stepwell pause --plan release --now --reason incident-7")]
    Pause(stop::StopArgs),
    /// Continue a paused, blocked, failed or orphaned run, here
    #[command(after_help = "Example: stepwell resume nightly --fuel 50_000_000_000")]
    Resume(resume::ResumeArgs),
    /// Stop a run for good, and list what it did; nothing is undone
    #[command(after_help = "Example: stepwell cancel nightly --budget 10s")]
    Cancel(stop::StopArgs),
    /// Say what became of an effect in doubt, or of many
    #[command(after_help = "Example: stepwell resolve nightly 71ab09c2 --done --status 201")]
    Resolve(resolve::ResolveArgs),
    /// Let a step go on that waits for approval, with the input shown, or a write that is held
    #[command(after_help = "Example: stepwell approve nightly deploy --reason ticket-12")]
    Approve(decide::DecideArgs),
    /// Fail a step that waits for approval, or a write that is held
    #[command(after_help = "Example: stepwell deny nightly deploy --reason wrong-branch")]
    Deny(decide::DecideArgs),
    /// Drop a step that is not executing; its output is null
    #[command(after_help = "Example: stepwell skip nightly notify")]
    Skip(skip::SkipArgs),
    /// Queue a signal for a run, whether or not a step waits for it yet
    #[command(after_help = "Example: stepwell signal nightly reviewed @verdict.json --id review-7")]
    Signal(signal::SignalArgs),
    /// Run the undo of each step that a done or cancelled run started, newest first
    #[command(after_help = "Example: stepwell undo nightly --dry-run")]
    Undo(undo::UndoArgs),
    /// List, pause, resume and limit lanes, which hold one part of all runs
    #[command(subcommand, after_help = "Example: stepwell lane pause review --reason spam")]
    Lane(lane::LaneCommand),
    /// Set, list, pause, resume, run and remove schedules, which start a run at each tick
    #[command(
        subcommand,
        after_help = "Example: stepwell schedule set nightly plan.toml --cron @daily"
    )]
    Schedule(schedule::ScheduleCommand),
    /// List and free the values that `once` has taken
    #[command(subcommand, after_help = "Example: stepwell once list --plan invoices")]
    Once(once::OnceCommand),
    /// Get a person's consent for a grant with `oauth`, and save it as a secret
    #[command(after_help = "Example: stepwell login plan.toml api")]
    Login(login::LoginArgs),
    /// List runs, newest first
    #[command(after_help = "Example: stepwell list --status blocked,failed")]
    List(list::ListArgs),
    /// Show a run with its steps, effects and history
    #[command(after_help = "Example: stepwell show nightly --full")]
    Show(show::ShowArgs),
    /// Print what a run's steps logged
    #[command(after_help = "Example: stepwell logs nightly --follow")]
    Logs(logs::LogsArgs),
    /// Print the conversations of a run's agents: messages, calls, results and tokens
    #[command(after_help = "Example: stepwell transcript nightly review")]
    Transcript(transcript::TranscriptArgs),
    /// Wait until a run stops, and exit as `run` would
    #[command(after_help = "Example: stepwell wait nightly --json")]
    Wait(wait::WaitArgs),
    /// Print what one effect has sent and what came back, without secrets
    #[command(after_help = "Example: stepwell effect nightly 71ab09c2")]
    Effect(effect::EffectArgs),
    /// List what was sent, across runs, newest first
    #[command(after_help = "Example: stepwell effects --lane release/comment --since 2h --writes")]
    Effects(effects::EffectsArgs),
    /// List who did what, when and why, newest first
    #[command(after_help = "Example: stepwell history nightly")]
    History(history::HistoryArgs),
    /// Execute a run again against its ledger, touching nothing, and compare each round
    #[command(after_help = "Example: stepwell replay nightly --plugin forge=forge.wasm")]
    Replay(replay::ReplayArgs),
    /// Pause, crash, cancel and time out a recorded run at every boundary, and check the promises
    #[command(after_help = "Example: stepwell drill --from nightly")]
    Drill(drill::DrillArgs),
    /// Check the store, that every unfinished run can be resumed, and when plans were drilled
    #[command(after_help = "Example: stepwell doctor")]
    Doctor,
    /// Delete runs that are done or cancelled, and plugins that no run uses
    #[command(after_help = "Example: stepwell prune --older-than 30d")]
    Prune(prune::PruneArgs),
    /// Execute queued and orphaned runs
    #[command(after_help = "Example: stepwell worker --concurrency 8")]
    Worker(worker::WorkerArgs),
    /// Execute runs as `worker` does, and serve the HTTP API, the console and metrics
    #[command(after_help = "Example: stepwell serve --plans plans --listen 127.0.0.1:8080")]
    Serve(serve::ServeArgs),
    /// Add, list and revoke the named tokens that `serve` takes
    #[command(subcommand, after_help = "Example: stepwell token add dana --role approver")]
    Token(token::TokenCommand),
    /// List the live workers, and the runs that each has
    #[command(after_help = "Example: stepwell workers --json")]
    Workers,
    /// Move or back up a store
    #[command(
        subcommand,
        after_help = "Example: stepwell store copy my-store postgres://db.internal/stepwell"
    )]
    Store(store::StoreCommand),
    /// Serve a plan's tools to an MCP client on stdin and stdout; each call is a run
    #[command(after_help = "Example: stepwell mcp tools.toml --var repo=acme/app")]
    Mcp(mcp::McpArgs),
    /// Check a plan and its plugins, say what each step may touch, and run nothing
    #[command(after_help = "Example: stepwell check plan.toml --input @input.json")]
    Check(check::CheckArgs),
    /// List a plugin's steps, their schemas, and its imports
    #[command(after_help = "Example: stepwell inspect forge.wasm")]
    Inspect(inspect::InspectArgs),
    /// Print TypeScript's declarations for a plan's scripts
    #[command(after_help = "Example: stepwell types plan.toml")]
    Types(types::TypesArgs),
    /// Make a folder with a new plugin and its plan, or with a plan for a client's MCP servers
    #[command(after_help = "Example: stepwell new greeter --lang python")]
    New(new::NewArgs),
    /// Build a project in Rust, Python or JavaScript into a plugin
    #[command(after_help = "Example: stepwell build plugins/forge")]
    Build(build::BuildArgs),
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = "Example: stepwell completions bash")]
    Completions(completions::CompletionsArgs),
}

impl Command {
    /// How many runs it executes at once.
    pub fn concurrency(&self) -> u16 {
        match self {
            Self::Run(args) => args.concurrency,
            Self::Worker(args) => args.capacity.concurrency,
            Self::Serve(args) => args.capacity.concurrency,
            _ => Settings::CONCURRENCY,
        }
    }

    /// `syntax` gives that of all commands.
    pub async fn execute(self, context: &Context, syntax: fn() -> clap::Command) -> Result<Exit> {
        match self {
            Self::Run(args) => args.execute(context).await,
            Self::Pause(args) => args.execute(context, Goal::Pause).await,
            Self::Resume(args) => args.execute(context).await,
            Self::Cancel(args) => args.execute(context, Goal::Cancel).await,
            Self::Resolve(args) => args.execute(context).await,
            Self::Approve(args) => args.execute(context, true).await,
            Self::Deny(args) => args.execute(context, false).await,
            Self::Skip(args) => args.execute(context).await,
            Self::Signal(args) => args.execute(context).await,
            Self::Undo(args) => args.execute(context).await,
            Self::Lane(command) => command.execute(context).await,
            Self::Schedule(command) => command.execute(context).await,
            Self::Once(command) => command.execute(context).await,
            Self::Login(args) => args.execute(context).await,
            Self::List(args) => args.execute(context).await,
            Self::Show(args) => args.execute(context).await,
            Self::Logs(args) => args.execute(context).await,
            Self::Transcript(args) => args.execute(context).await,
            Self::Wait(args) => args.execute(context).await,
            Self::Effect(args) => args.execute(context).await,
            Self::Effects(args) => args.execute(context).await,
            Self::History(args) => args.execute(context).await,
            Self::Replay(args) => args.execute(context).await,
            Self::Drill(args) => args.execute(context).await,
            Self::Doctor => doctor::execute(context).await,
            Self::Prune(args) => args.execute(context).await,
            Self::Completions(args) => args.execute(syntax()),
            Self::Worker(args) => args.execute(context).await,
            Self::Serve(args) => args.execute(context).await,
            Self::Token(command) => command.execute(context).await,
            Self::Workers => workers::execute(context).await,
            Self::Store(command) => command.execute(context).await,
            Self::Mcp(args) => args.execute(context).await,
            Self::New(args) => args.execute(context),
            Self::Check(args) => args.execute(context).await,
            Self::Inspect(args) => args.execute(context).await,
            Self::Types(args) => args.execute(context).await,
            Self::Build(args) => args.execute(context).await,
        }
    }
}
