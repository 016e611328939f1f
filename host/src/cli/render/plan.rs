//! Plans and components, before anything runs.

use stepwell_engine::LoadedPlan;
use stepwell_engine::operator::Inspection;
use stepwell_rules::base::units::{Size, Span};
use stepwell_rules::base::{Json, text};
use stepwell_rules::effect::Grant;
use stepwell_rules::plan::{Catalogue, Export, pin_of};
use stepwell_rules::plan::{Plan, StepPlan, Task, undo_path};

use super::count;
use super::table::{headed, table};

/// A plan's steps, and all that each may touch.
pub fn plan(loaded: &LoadedPlan) -> String {
    let plan = loaded.plan();
    let servers = plan
        .grants
        .iter()
        .filter_map(|(name, grant)| server(plan, name, grant, loaded.catalogue(name)?));
    steps(plan).into_iter().chain(servers).collect::<Vec<_>>().join("\n\n")
}

/// A server's tools, with what the plan makes of each.
fn server(plan: &Plan, name: &str, grant: &Grant, tools: &Catalogue) -> Option<String> {
    let server = grant.server()?;
    let row = |(tool, export): (&String, &Export)| {
        let planned = plan.tools.get(&format!("{name}.{tool}"))?;
        let hint = export
            .definition
            .as_ref()
            .and_then(|it| it.part().member("annotations")?.member("readOnlyHint"));
        let kind = match server.only_reads(tool) {
            true => "read",
            false if hint.is_some_and(|hint| hint.as_str() == "true") => {
                "write (the server hints that it only reads)"
            }
            false => "write",
        };
        Some([
            planned.step.id.clone(),
            if planned.step.approve { "yes" } else { "no" }.to_owned(),
            kind.to_owned(),
        ])
    };
    let heading = format!("{name} is {grant}.");
    let rows = headed(
        ["TOOL", "APPROVAL", "COUNTS AS"],
        tools.exports.iter().filter_map(row).collect::<Vec<_>>().into_iter(),
    );
    Some(format!(
        "{}\nTo pin these tools, set sha256 = \"{}\"\n\n{rows}",
        text::escape(&heading),
        pin_of(tools)
    ))
}

/// There are none in a plan that has only servers.
fn steps(plan: &Plan) -> Option<String> {
    let tools = plan
        .tools
        .iter()
        .filter(|(_, tool)| tool.alias.is_none() || tool.runs_code)
        .map(|(name, tool)| (format!("tool {name}"), &tool.step));
    let all: Vec<_> = plan.steps.iter().map(|step| (step.id.clone(), step)).chain(tools).collect();
    let row = |(name, step): &(String, &StepPlan)| {
        let (needs, limits) = (
            step.needs.iter().map(|&at| &*plan.steps[at].id).collect::<Vec<_>>(),
            step.task.limits,
        );
        let round =
            format!("{}, {}, {} fuel", Size(limits.memory), Span(limits.timeout), limits.fuel);
        let each =
            step.each.as_ref().map(|each| format!(" for each item, {} at a time", each.parallel));
        [
            name.clone(),
            step.task.uses() + &each.unwrap_or_default(),
            step.lane.clone(),
            round,
            needs.join(", "),
        ]
    };
    let mut reach = Vec::new();
    let mut add = |name: String, task: &Task| {
        let grants = task.grants.iter().filter_map(|held| {
            let approval = if plan.held_grants.contains_key(held) {
                ", each write once it is approved"
            } else {
                ""
            };
            Some([held.clone(), format!("{}{approval}", plan.grants.get(held)?)])
        });
        let calls = (!task.tools.is_empty())
            .then(|| [String::new(), format!("call the tools {}", task.tools.join(", "))]);
        let nothing = (task.grants.is_empty() && calls.is_none())
            .then(|| [String::new(), "nothing".to_owned()]);
        reach.extend(
            grants.chain(calls).chain(nothing).map(|[held, allows]| [name.clone(), held, allows]),
        );
    };
    for (name, step) in &all {
        add(name.clone(), &step.task);
        step.undo.iter().for_each(|undo| add(undo_path(&step.id), &undo.task));
        step.confirm
            .iter()
            .for_each(|confirm| add(format!("confirm of {name} (reads only)"), &confirm.task));
    }
    plan.checks.iter().for_each(|(name, check)| add(format!("check {name} (reads only)"), check));
    plan.notify.iter().for_each(|notify| add("notify".to_owned(), &notify.task));
    let steps = headed(["STEP", "USES", "LANE", "EACH ROUND", "NEEDS"], all.iter().map(row));
    (!all.is_empty()).then(|| {
        format!("{steps}\n\n{}", headed(["STEP", "GRANT", "MAY TOUCH"], reach.into_iter()))
    })
}

pub fn inspection(Inspection { sha256, bytes, steps, imports, .. }: &Inspection) -> String {
    let mut parts = vec![format!(
        "{} KiB, sha256 {sha256}, {}",
        bytes.div_ceil(1024),
        count(steps.len() as u64, "step")
    )];
    for step in steps {
        let schema =
            |schema: &Option<Json>| schema.as_ref().map_or("anything", Json::as_str).to_owned();
        let facts = match &step.problem {
            Some(why) => {
                vec![["problem".to_owned(), format!("it cannot be a step, because {why}")]]
            }
            None => vec![
                ["input".to_owned(), schema(&step.input_schema)],
                ["output".to_owned(), schema(&step.output_schema)],
            ],
        };
        parts.push(format!(
            "{}\n{}",
            text::escape(&format!("{}: {}", step.name, step.summary)),
            table("  ", facts)
        ));
    }
    let rows = imports.iter().map(|import| {
        [import.name.clone(), if import.provided { "" } else { "missing" }.to_owned()]
    });
    parts.push(if imports.is_empty() {
        "It imports nothing.".to_owned()
    } else {
        format!("Imports:\n{}", table("  ", rows))
    });
    parts.join("\n\n")
}
