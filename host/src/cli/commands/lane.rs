//! `stepwell lane`.

use anyhow::Result;
use clap::{Args, Subcommand};
use stepwell_engine::Stepwell;
use stepwell_engine::operator::LaneReport;
use stepwell_rules::base::text;
use stepwell_rules::run::{Goal, RunId};

use super::stop::Urgency;
use crate::cli::context::{Context, Why};
use crate::cli::exit::Exit;
use crate::cli::{inputs, out, render};

#[derive(Subcommand)]
pub enum LaneCommand {
    /// List lanes, with what waits in them and what they wrote in the last hour
    #[command(after_help = "Example: stepwell lane list")]
    List {
        /// How many lanes to list at most
        #[arg(long, value_name = "N", default_value_t = 1000)]
        limit: usize,
    },
    /// Hold a lane, also for runs that arrive later, and drain it within a budget
    #[command(after_help = "Example: stepwell lane pause release/comment --now --reason spam")]
    Pause {
        #[command(flatten)]
        lane: LaneArgs,
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        urgency: Urgency,
        #[command(flatten)]
        novelty: Novelty,
    },
    /// Let a paused lane go on; its steps run their checks again first
    #[command(after_help = "Example: stepwell lane resume review --run nightly")]
    Resume {
        #[command(flatten)]
        lane: LaneArgs,
        #[command(flatten)]
        scope: Scope,
    },
    /// Limit a lane's rounds in flight, across all runs and workers
    #[command(after_help = "Example: stepwell lane limit review 4")]
    Limit {
        #[command(flatten)]
        lane: LaneArgs,
        /// How many, or `none`
        #[arg(value_name = "N", value_parser = parse_limit)]
        limit: Limit,
        #[command(flatten)]
        novelty: Novelty,
    },
}

#[derive(Args)]
pub struct LaneArgs {
    /// A step's `lane`, which is PLAN/ID unless the plan names one
    #[arg(value_parser = inputs::parse_lane)]
    name: String,
    #[command(flatten)]
    why: Why,
}

#[derive(Args)]
pub struct Scope {
    /// For this run only
    #[arg(long)]
    run: Option<String>,
}

#[derive(Args)]
pub struct Novelty {
    /// The name is meant as typed, although no plan in the store has it yet
    #[arg(long)]
    new: bool,
}

#[derive(Clone, Copy)]
pub struct Limit(Option<u32>);

fn parse_limit(text: &str) -> Result<Limit, String> {
    match text.parse() {
        _ if text == "none" => Ok(Limit(None)),
        Ok(limit @ 1..) => Ok(Limit(Some(limit))),
        _ => Err("give a number from 1 up, or `none`; to hold a lane, use `lane pause`".to_owned()),
    }
}

impl LaneCommand {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        match self {
            Self::List { limit } => context.print_latest(
                &context.open_or_empty().await?.lanes().await?,
                limit,
                render::lanes,
            ),
            Self::Pause { lane, scope, urgency, novelty } => {
                let request = urgency.request(Goal::Pause);
                let (stepwell, run) =
                    lane.open(context, scope.run.as_deref(), Some(novelty)).await?;
                match stepwell.pause_lane(&lane.name, run, request).await? {
                    Ok(stop) => {
                        let text = render::lane_stop(&stop, scope.run.as_deref(), &context.shell());
                        context.print(text, &stop).map(|()| Exit::Ok)
                    }
                    Err(why) => {
                        out::note(text::escape(&why.to_string()));
                        Ok(Exit::Refused)
                    }
                }
            }
            Self::Resume { lane, scope } => {
                let (stepwell, run) = lane.open(context, scope.run.as_deref(), None).await?;
                let report = stepwell.resume_lane(&lane.name, run).await?;
                print(context, &report)?;
                Ok(if report.is_paused_for(run) { Exit::Refused } else { Exit::Ok })
            }
            Self::Limit { lane, limit, novelty } => {
                let (stepwell, _) = lane.open(context, None, Some(novelty)).await?;
                print(context, &stepwell.limit_lane(&lane.name, limit.0).await?).map(|()| Exit::Ok)
            }
        }
    }
}

impl LaneArgs {
    /// Opens the store, finds the run, and makes sure of the lane. It must exist unless the
    /// command has a `novelty`.
    async fn open(
        &self,
        context: &Context,
        run: Option<&str>,
        novelty: Option<Novelty>,
    ) -> Result<(Stepwell, Option<RunId>)> {
        let stepwell = match novelty.is_some() && run.is_none() {
            true => context.open_or_create(Some(&self.why)).await?,
            false => context.open_to_act(&self.why).await?,
        };
        let run = stepwell.find_optional(run).await?;
        if !novelty.as_ref().is_some_and(|novelty| novelty.new)
            && !stepwell.find_lane(&self.name, run, novelty.is_some()).await?
        {
            out::note(format_args!(
                "there is no lane `{}` in the store yet; this holds for runs that bring it",
                self.name
            ));
        }
        Ok((stepwell, run))
    }
}

fn print(context: &Context, lane: &LaneReport) -> Result<()> {
    context.print(render::lane(lane, &context.shell()), lane)
}
