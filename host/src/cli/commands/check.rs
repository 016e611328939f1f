//! `stepwell check`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};
use stepwell_engine::LoadedPlan;
use stepwell_rules::base::{Json, text};
use stepwell_rules::effect::Grant;
use stepwell_rules::plan::{StepPlan, Task, pin_of};

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::{inputs, out, render};

// A plan and what it is given, for `check` and `run`.
#[derive(Args)]
pub struct PlanArgs {
    /// The plan's TOML file
    plan: PathBuf,
    #[command(flatten)]
    given: GivenArgs,
}

#[derive(Args)]
pub struct GivenArgs {
    /// The run's input, as JSON or @FILE [default: {}]
    #[arg(long, value_name = "JSON", allow_negative_numbers = true)]
    input: Option<String>,
    #[command(flatten)]
    vars: VarArgs,
}

#[derive(Args)]
pub struct VarArgs {
    /// Set one of the plan's vars
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = inputs::parse_var)]
    vars: Vec<(String, String)>,
}

impl VarArgs {
    pub fn given(&self) -> &[(String, String)] {
        &self.vars
    }

    pub async fn load(&self, path: &Path, context: &Context) -> Result<LoadedPlan> {
        let plan = context.loader.load_plan(path, &self.vars).await?;
        plan.warnings.iter().for_each(|warning| out::warning(warning));
        Ok(plan)
    }
}

impl PlanArgs {
    pub async fn load(&self, context: &Context) -> Result<(LoadedPlan, Option<Json>)> {
        self.given.load(&self.plan, context).await
    }
}

impl GivenArgs {
    pub async fn load(&self, path: &Path, context: &Context) -> Result<(LoadedPlan, Option<Json>)> {
        let plan = self.vars.load(path, context).await?;
        let caps = &plan.plan().caps;
        let input = self
            .input
            .as_deref()
            .map(|text| inputs::read_json("--input", text, caps.input, caps.json_depth))
            .transpose()?;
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
        let (loaded, input) = self.plan.load(context).await?;
        input.map(|input| loaded.admit(input, None)).transpose()?;
        let plan = loaded.plan();
        if context.json {
            out::json(&outline(&loaded))?;
        } else {
            let unlisted = plan.grants.iter().filter(|(name, grant)| {
                grant.server().is_some() && loaded.catalogue(name).is_none()
            });
            let but: String = unlisted
                .map(|(name, _)| {
                    format!("\nbut the server {name} could not be listed, so it has no tools")
                })
                .collect();
            out::result(format_args!(
                "{}\n\nok: the plan {} is valid{but}",
                render::plan(&loaded),
                text::escape(&plan.name)
            ))?;
        }
        Ok(Exit::Ok)
    }
}

fn outline(loaded: &LoadedPlan) -> Value {
    let plan = loaded.plan();
    let server = |(name, grant): (&String, &Grant)| {
        let (server, tools) = (grant.server()?, loaded.catalogue(name)?);
        let reads: Vec<_> = tools.exports.keys().filter(|tool| server.only_reads(tool)).collect();
        Some((
            name.clone(),
            json!({ "sha256": pin_of(tools), "tools": Vec::from_iter(tools.exports.keys()), "reads": reads }),
        ))
    };
    let plugins = plan
        .plugins
        .iter()
        .filter(|(name, _)| plan.grants.get(*name).and_then(Grant::server).is_none());
    let task = |task: &Task| json!({ "uses": task.uses(), "grants": task.grants });
    let step = |step: &StepPlan| {
        let needs: Vec<_> = step.needs.iter().map(|&at| &plan.steps[at].id).collect();
        json!({
            "id": step.id, "uses": step.task.uses(), "lane": step.lane, "needs": needs, "grants": step.task.grants,
            "each": step.each.is_some(), "optional": step.optional,
            "tools": step.task.tools, "requires": step.requires, "approve": step.approve, "approvers": step.approval.approvers,
            "confirm": step.confirm.as_ref().map(|confirm| task(&confirm.task)), "undo": step.undo.as_ref().map(|undo| task(&undo.task)),
        })
    };
    json!({
        "plan": plan.name,
        "plugins": Value::from_iter(plugins.map(|(name, hash)| (name, hash.to_string()))),
        "servers": Value::from_iter(plan.grants.iter().filter_map(server)),
        "steps": Value::from_iter(plan.steps.iter().map(step)),
        "tools": Value::from_iter(plan.tools.iter().map(|(name, tool)| (name, step(&tool.step)))),
        "checks": Value::from_iter(plan.checks.iter().map(|(name, check)| (name, task(check)))),
        "notify": Value::from_iter(plan.notify.iter().map(|notify| task(&notify.task))),
        "held_grants": Vec::from_iter(plan.held_grants.keys()),
        "grants": Value::from_iter(plan.grants.iter().map(|(name, grant)| (name, grant.to_string()))),
    })
}
