//! The command line. It parses, calls the engine and renders, and has no rules of its own.

mod batch;
mod commands;
mod context;
mod exit;
mod foreground;
mod inputs;
mod job_control;
mod log;
mod out;
mod output;
mod progress;
mod render;
mod runtime;
mod screen;
mod select;
mod signals;
mod streams;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::{CommandFactory, Parser};
use stepwell_engine::Settings;

use self::commands::Command;
use self::context::{Context, Flags};
use self::exit::Exit;
use crate::environment;

/// How long an exit waits for a collector.
const LAST_SPANS: Duration = Duration::from_secs(1);

/// Runs an agent's job as sandboxed steps that can be paused, killed and resumed without doing
/// anything twice
#[derive(Parser)]
#[command(version, after_help = exit::HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    flags: Flags,
}

pub fn main(mut settings: Settings) -> ExitCode {
    let Cli { command, flags } = Cli::parse();
    settings.concurrency = command.concurrency();
    let suspension = settings.suspension.clone();

    let is_service = matches!(command, Command::Worker(_) | Command::Serve(_) | Command::Mcp(_));
    log::start(is_service, flags.json);
    // No variable of a collector may keep an operator from stopping a run.
    let tracer =
        environment::tracer().inspect_err(|why| tracing::warn!("no traces are sent: {why:#}"));
    let tracer = tracer.ok().flatten().map(Arc::new);
    settings.tracer.clone_from(&tracer);
    let context = Context::new(flags, settings);
    let done = runtime::run(suspension, command.execute(&context, Cli::command));
    tracer.inspect(|tracer| tracer.close(LAST_SPANS));
    let done = done.and_then(|exit| out::flush(signals::has_come).map(|()| exit));
    let exit = done.unwrap_or_else(|error| {
        out::error(&error);
        out::flush(signals::has_come).ok();
        Exit::Error
    });
    ExitCode::from(exit as u8)
}

/// Ends a process that cannot even begin.
pub fn refuse(error: &anyhow::Error) -> ExitCode {
    out::error(error);
    ExitCode::from(Exit::Error as u8)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn built() -> clap::Command {
        let mut cli = Cli::command().disable_help_subcommand(true);
        cli.build();
        cli
    }

    /// Flags are added late, and the doc comment of their struct would then take its place.
    #[test]
    fn each_command_keeps_its_summary() {
        for (listed, built) in Cli::command().get_subcommands().zip(built().get_subcommands()) {
            assert_eq!(listed.get_about(), built.get_about(), "{listed}");
        }
    }

    #[test]
    fn each_command_has_an_example_that_parses() {
        let cli = built();
        let nested = cli
            .get_subcommands()
            .flat_map(|group| group.get_subcommands().map(move |command| (group, command)));
        for (group, command) in
            cli.get_subcommands().map(|command| (command, command)).chain(nested)
        {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(
                help.starts_with(&format!("Example: stepwell {}", group.get_name())),
                "{command} has none"
            );
            Cli::try_parse_from(help.split(' ').skip(1)).unwrap_or_else(|error| panic!("{error}"));
        }
    }
}
