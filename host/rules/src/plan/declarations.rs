//! TypeScript's declarations of a plan's tools, for scripts and for the models that write some.

use std::collections::BTreeMap;

use serde_json::Value;

use super::typescript::{key, type_of};
use super::{Catalogue, Task, Tool};
use crate::base::{Json, text};

/// The interface `Tools`, in terms of a type `Tool<Input, Output>`. `catalogue` gives those of the
/// plugins and servers by name.
pub fn declare_tools<'a>(
    tools: impl Iterator<Item = &'a Tool>,
    catalogue: impl Fn(&str) -> Option<&'a Catalogue>,
) -> String {
    let (mut members, mut definitions, mut servers) =
        (String::new(), String::new(), BTreeMap::<&str, String>::new());
    for (index, tool) in tools.filter(|tool| !tool.runs_code).enumerate() {
        let mut declared = |side: &str, schema: Option<Value>| {
            Some(with_definitions(&format!("{side}{index}"), &schema?, &mut definitions))
                .filter(|it| it != "unknown")
        };
        let (id, task) = (&tool.step.id, &tool.step.task);
        let input =
            declared("Input", tool.offered_schema().map(|schema| schema.part().approximate()))
                .unwrap_or("unknown".to_owned());
        let output =
            declared("Output", catalogue(task.code_name()).and_then(|it| output_schema(it, task)))
                .unwrap_or("any".to_owned());
        let summary = tool
            .summary()
            .lines()
            .map(text::escape)
            .collect::<Vec<_>>()
            .join("\n * ")
            .replace("*/", "* /");
        let (members, name) = match id.split_once('.') {
            Some((server, name)) => (servers.entry(server).or_default(), name),
            None => (&mut members, id.as_str()),
        };
        *members += &format!("/** {summary} */\n{}: Tool<{input}, {output}>;\n", key(name));
    }
    for (server, tools) in servers {
        members += &format!("{}: {{\n{}}};\n", key(server), indented(&tools));
    }
    format!("export interface Tools {{\n{}}}\n{definitions}", indented(&members))
}

/// A server's own output schema is that of `json` in its tool's output.
fn output_schema(catalogue: &Catalogue, task: &Task) -> Option<Value> {
    let (_, export) = catalogue.find(&task.export).filter(|_| task.output.is_none())?;
    let mut whole = export.output.source()?.part().approximate();
    if let Some(own) =
        export.definition.as_ref().map(Json::part).and_then(|tool| tool.member("outputSchema"))
    {
        let own = own.approximate();
        whole["$defs"] = own.get("$defs").or(own.get("definitions")).cloned().unwrap_or_default();
        whole["properties"]["json"] = own;
    }
    Some(whole)
}

/// The type of a schema, whose own definitions are added as the interface `name`.
fn with_definitions(name: &str, schema: &Value, definitions: &mut String) -> String {
    let own = schema.get("$defs").or(schema.get("definitions")).and_then(Value::as_object);
    let defined = |part: &str| match own.is_some_and(|own| own.contains_key(part)) {
        true => format!("{name}[{}]", Value::from(part)),
        false => "unknown".to_owned(),
    };
    if let Some(own) = own {
        let member = |(part, schema): (&String, _)| {
            format!("{}: {};\n", key(part), type_of(schema, &defined))
        };
        let members: String = own.iter().map(member).collect();
        *definitions += &format!("interface {name} {{\n{}}}\n", indented(&members));
    }
    type_of(schema, &defined)
}

pub fn indented(lines: &str) -> String {
    lines.lines().map(|line| format!("  {line}\n")).collect()
}
