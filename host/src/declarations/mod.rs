//! TypeScript's declarations for the scripts of a plan.

mod schema;

use std::collections::BTreeMap;

use serde_json::Value;
use stepwell_rules::base::{Json, text};

use self::schema::key;
pub use self::schema::type_of;

const CONTEXT: &str = include_str!("context.d.ts");
/// What [`CONTEXT`] says about tools, for as long as it knows of none.
const NO_TOOLS: &str = "  export interface Tools {\n    [name: string]: Tool<unknown, any>;\n  }\n";

/// A tool, as a script sees it.
pub struct ToolShape<'a> {
    pub name: &'a str,
    pub summary: &'a str,
    pub input: Option<Json>,
    pub output: Option<Json>,
}

pub fn declare(tools: &[ToolShape<'_>]) -> String {
    if tools.is_empty() {
        return CONTEXT.to_owned();
    }
    let (mut members, mut definitions) = (String::new(), String::new());
    let mut servers = BTreeMap::<&str, String>::new();
    for (index, ToolShape { name, summary, input, output }) in tools.iter().enumerate() {
        let mut declared = |side: &str, schema: &Option<Json>| {
            let (name, schema) = (format!("{side}{index}"), schema.as_ref()?.part().approximate());
            Some(with_definitions(&name, &schema, &mut definitions)).filter(|it| it != "unknown")
        };
        let input = declared("Input", input).unwrap_or("unknown".to_owned());
        let output = declared("Output", output).unwrap_or("any".to_owned());
        let summary = text::escape(summary).replace("*/", "* /");
        let (members, name) = match name.split_once('.') {
            Some((server, name)) => (servers.entry(server).or_default(), name),
            None => (&mut members, *name),
        };
        *members += &format!("/** {summary} */\n{}: Tool<{input}, {output}>;\n", key(name));
    }
    for (server, tools) in servers {
        members += &format!("{}: {{\n{}}};\n", key(server), indented(&tools));
    }
    let tools = format!("export interface Tools {{\n{}}}\n{definitions}", indented(&members));
    CONTEXT.replace(NO_TOOLS, &indented(&tools))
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

fn indented(lines: &str) -> String {
    lines.lines().map(|line| format!("  {line}\n")).collect()
}
