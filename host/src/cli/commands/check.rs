//! `stepwell check`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use crate::base::{Json, text};
use crate::cli::{Context, Exit, inputs, out, render};
use crate::control::{LoadedPlan, load_plan};
use crate::plan::{Given, StepPlan};
use crate::sandbox::Sandbox;

/// A plan and what it is given, for `check` and `run`.
#[derive(Args)]
pub struct PlanArgs {
    /// The plan's TOML file
    plan: PathBuf,
    /// The run's input, as JSON or @FILE [default: {}]
    #[arg(long, value_name = "JSON", allow_negative_numbers = true)]
    input: Option<String>,
    /// Set one of the plan's vars
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = inputs::parse_var)]
    vars: Vec<(String, String)>,
}

impl PlanArgs {
    pub async fn load(&self, sandbox: &Sandbox) -> Result<(LoadedPlan, Option<Json>)> {
        let input =
            self.input.as_deref().map(|text| inputs::read_json("--input", text)).transpose()?;
        let plan =
            load_plan(sandbox, &self.plan, Given { vars: &self.vars, amended: None }).await?;
        plan.warnings.iter().for_each(|warning| out::warning(warning));
        Ok((plan, input))
    }
}

#[derive(Args)]
pub struct CheckArgs {
    #[command(flatten)]
    plan: PlanArgs,
}

impl CheckArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let (LoadedPlan { checked, .. }, input) = self.plan.load(&Sandbox::new(1)?).await?;
        if let Some(input) = &input {
            checked.admit(input)?;
        }
        let plan = &checked.plan;
        let needs =
            |step: &StepPlan| step.needs.iter().map(|&at| &*plan.steps[at].id).collect::<Vec<_>>();
        if context.json {
            let step = |step: &StepPlan| json!({ "id": step.id, "uses": step.task.uses(), "lane": step.lane, "needs": needs(step), "grants": step.task.grants });
            let steps: Vec<_> = plan.steps.iter().map(step).collect();
            out::json(&json!({ "plan": plan.name, "plugins": plan.plugins, "steps": steps }))?;
        } else {
            let row = |step: &StepPlan| {
                [
                    step.id.clone(),
                    step.task.uses(),
                    step.lane.clone(),
                    needs(step).join(", "),
                    step.task.grants.join(", "),
                ]
            };
            out::result(render::headed(
                ["STEP", "USES", "LANE", "NEEDS", "GRANTS"],
                plan.steps.iter().map(row),
            ))?;
            out::result(format_args!("ok: the plan {} is valid", text::escape(&plan.name)))?;
        }
        Ok(Exit::Ok)
    }
}
