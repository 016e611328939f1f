//! Plans and components, before anything runs.

use stepwell_engine::operator::Inspection;
use stepwell_rules::base::units::{Size, Span};
use stepwell_rules::base::{Json, text};
use stepwell_rules::plan::{Plan, StepPlan, Task, undo_path};

use super::count;
use super::table::{headed, table};

/// A plan's steps, and all that each may touch.
pub fn plan(plan: &Plan) -> String {
    let tools = plan.tools.iter().map(|(name, tool)| (format!("tool {name}"), &tool.step));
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
        let grants = task
            .grants
            .iter()
            .filter_map(|held| Some([held.clone(), plan.grants.get(held)?.to_string()]));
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
    }
    plan.checks.iter().for_each(|(name, check)| add(format!("check {name} (reads only)"), check));
    let steps = headed(["STEP", "USES", "LANE", "EACH ROUND", "NEEDS"], all.iter().map(row));
    format!("{steps}\n\n{}", headed(["STEP", "GRANT", "MAY TOUCH"], reach.into_iter()))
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
