//! `stepwell schedule`.

use std::time::Duration;

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand};
use stepwell_engine::Stepwell;
use stepwell_engine::operator::{NewSchedule, Overlap, ScheduleReport, Timing, parse_time};
use stepwell_engine::os::clock;
use stepwell_rules::base::{Json, Timestamp, text, units};

use super::check::PlanArgs;
use super::run::LabelArgs;
use crate::cli::context::{Context, Why};
use crate::cli::exit::Exit;
use crate::cli::{inputs, out, render};

#[derive(Subcommand)]
pub enum ScheduleCommand {
    /// Create a schedule or replace one; the store keeps the plan as it is now
    #[command(
        after_help = "Example: stepwell schedule set sync plan.toml --every 10m --overlap queue"
    )]
    Set(Box<SetArgs>),
    /// List schedules, with their last runs and their next ticks
    #[command(after_help = "Example: stepwell schedule list --json --from 2027-03-27T00:00:00Z")]
    List {
        /// Give the ticks after this time, in RFC 3339 [default: now]
        #[arg(long, value_name = "TIME", value_parser = parse_time)]
        from: Option<Timestamp>,
    },
    /// Let no tick start a run; runs under way go on
    #[command(after_help = "Example: stepwell schedule pause nightly --reason incident-7")]
    Pause(NameArgs),
    /// Go on with the next tick; those of the pause never fire
    #[command(after_help = "Example: stepwell schedule resume nightly")]
    Resume(NameArgs),
    /// Remove a schedule; runs under way go on
    #[command(after_help = "Example: stepwell schedule remove nightly")]
    Remove(NameArgs),
    /// Start a run now for any worker, whatever the schedule's pause and overlap say, and print its id
    #[command(after_help = "Example: stepwell schedule run nightly")]
    Run(NameArgs),
}

#[derive(Args)]
pub struct NameArgs {
    /// The schedule's name, which its runs have as the label `schedule`
    #[arg(value_parser = inputs::parse_name)]
    name: String,
    #[command(flatten)]
    why: Why,
}

#[derive(Args)]
#[command(group = ArgGroup::new("timing").required(true).args(["cron", "every"]))]
pub struct SetArgs {
    #[command(flatten)]
    schedule: NameArgs,
    #[command(flatten)]
    plan: PlanArgs,
    /// Tick at these times: MINUTE HOUR DAY MONTH WEEKDAY, with SECOND first if there are six
    #[arg(long, value_name = "EXPR")]
    cron: Option<String>,
    /// The time zone of --cron, like Europe/Berlin
    #[arg(long, value_name = "ZONE", default_value = "UTC", conflicts_with = "every")]
    tz: String,
    /// Tick at each multiple of this, like 10m
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    every: Option<Duration>,
    /// What a tick does while the last run is under way: skip, queue or allow
    #[arg(long, value_name = "WHAT", default_value = "skip")]
    overlap: Overlap,
    /// Of the ticks that were missed within this time, the latest still fires
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = units::duration)]
    catch_up: Duration,
    #[command(flatten)]
    labels: LabelArgs,
}

impl ScheduleCommand {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Set(args) => args.execute(context).await?,
            Self::List { from } => {
                let stepwell = context.open_or_empty().await?;
                let schedules = stepwell.schedules(from.unwrap_or_else(clock::now)).await?;
                context.print_latest(&schedules, usize::MAX, render::schedules)?;
                warn_if_unfired(&stepwell).await?;
            }
            Self::Pause(args) => args.pause(context, true).await?,
            Self::Resume(args) => args.pause(context, false).await?,
            Self::Remove(NameArgs { name, why }) => {
                let removed = context.open_to_act(&why).await?.remove_schedule(&name).await?;
                context.print(format!("removed the schedule {}", text::escape(&name)), &removed)?;
            }
            Self::Run(NameArgs { name, why }) => {
                let stepwell = context.open_to_act(&why).await?;
                context.print_detached(&stepwell, stepwell.run_schedule(&name).await?).await?;
            }
        }
        Ok(Exit::Ok)
    }
}

impl SetArgs {
    async fn execute(self, context: &Context) -> Result<()> {
        let Self {
            schedule: NameArgs { name, why },
            plan,
            cron,
            tz,
            every,
            overlap,
            catch_up,
            labels,
        } = self;
        let (plan, input) = plan.load(context).await?;
        let run = labels.add_to(plan.admit(input.unwrap_or_else(Json::empty_object), None)?)?;
        let timing = match cron {
            Some(expression) => Timing::Cron { expression, zone: tz },
            None => Timing::Every(every.unwrap_or_default()),
        };
        let stepwell = context.open_or_create(Some(&why)).await?;
        let new = NewSchedule { name, timing, overlap, catch_up, run };
        print(context, &stepwell, stepwell.set_schedule(&plan, new).await?).await
    }
}

impl NameArgs {
    async fn pause(self, context: &Context, pauses: bool) -> Result<()> {
        let stepwell = context.open_to_act(&self.why).await?;
        print(context, &stepwell, stepwell.pause_schedule(&self.name, pauses).await?).await
    }
}

async fn print(context: &Context, stepwell: &Stepwell, schedule: ScheduleReport) -> Result<()> {
    context.print(render::schedules(std::slice::from_ref(&schedule)), &schedule)?;
    warn_if_unfired(stepwell).await
}

async fn warn_if_unfired(stepwell: &Stepwell) -> Result<()> {
    stepwell.unfired_schedules().await?.inspect(|warning| out::warning(warning));
    Ok(())
}
