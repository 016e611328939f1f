//! The step's tools, as a model can take them: each with an object for its input.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use stepwell_sdk::tools::{self, Call, Output, Tool};
use stepwell_sdk::{Failure, Result};

use super::dialect::{Asked, Object};
use super::input_schema::for_models;

/// What the host calls the tool that runs code. Its summary declares the others.
const CODE_TOOL: &str = "std.js";
const RUN_CODE: &str = "run_code";

const HOW_TO_WRITE_CODE: &str = "\
To use tools, call `run_code` with the body of an async JavaScript function, and `return` what you \
want to see. What it prints is not shown to you. It can `await tools.NAME(input)`, in loops and with \
`Promise.all`, and a call that fails throws an Error. It has no imports, network or files, and \
nothing is kept from one `run_code` to the next. `tools` has this type:";

pub struct Toolbox {
    pub offers: Vec<Offer>,
    /// What the model must know to write code, if it does that.
    pub guide: Option<String>,
}

pub struct Offer {
    pub name: String,
    pub summary: String,
    pub schema: Value,
    /// Whether the tool's input is no object, and so goes under the key `input`.
    is_wrapped: bool,
}

#[derive(Deserialize)]
struct Wrapper {
    input: Box<RawValue>,
}

impl Toolbox {
    pub fn of_step(writes_code: bool) -> Result<Self> {
        let (mut code, own): (Vec<_>, _) =
            tools::list().into_iter().partition(|tool| tool.name == CODE_TOOL);
        if !writes_code {
            return Ok(Self { offers: own.into_iter().map(Offer::of).collect(), guide: None });
        }
        let code = code
            .pop()
            .ok_or_else(|| Failure::new("only the plan can turn `code` on; set it in `with`"))?;
        let guide = Some(format!("{HOW_TO_WRITE_CODE}\n\n{}", code.summary));
        let summary =
            "Runs JavaScript that can call the tools, and gives what it returns.".to_owned();
        Ok(Self {
            offers: vec![Offer { name: RUN_CODE.to_owned(), summary, ..Offer::of(code) }],
            guide,
        })
    }

    /// Whatever is wrong with a call is for the host to tell the model.
    pub fn call(&self, Asked { tool, arguments, .. }: &Asked) -> Call {
        let is_wrapped = self.offers.iter().any(|offer| offer.name == *tool && offer.is_wrapped);
        let tool = match (tool.as_str(), &self.guide) {
            (RUN_CODE, Some(_)) => CODE_TOOL,
            (CODE_TOOL, None) => RUN_CODE,
            (tool, _) => tool,
        };
        match serde_json::from_str(arguments) {
            Ok(Wrapper { input }) if is_wrapped => Call::from_json(tool, input.get()),
            _ => Call::from_json(tool, arguments),
        }
    }
}

impl Offer {
    fn of(Tool { name, summary, input_schema, .. }: Tool) -> Self {
        let mut schema: Object =
            input_schema.and_then(|schema| serde_json::from_str(&schema).ok()).unwrap_or_default();
        schema.remove("$schema");
        let (schema, is_wrapped) = for_models(schema.into());
        Self { name, summary, schema, is_wrapped }
    }
}

/// A result as the model sees it, and whether it is an error.
pub fn text_of(result: Result<Output>) -> (String, bool) {
    match result {
        Ok(output) => {
            (text_of_server(&output).unwrap_or_else(|| output.as_json().to_owned()), false)
        }
        Err(failure) => (format!("{failure}{}", calls_before(&failure).unwrap_or_default()), true),
    }
}

/// The output of an MCP server's tool says everything up to three times, and may hold pictures.
fn text_of_server(output: &Output) -> Option<String> {
    let output: Value =
        output.as_json().starts_with(r#"{"content":["#).then(|| output.parse().ok())??;
    let (text, json) = (output["text"].as_str()?, output.get("json")?);
    let other = |block: &Value| {
        let mut block = block.clone();
        for part in ["/data", "/resource/blob"] {
            block.pointer_mut(part).into_iter().for_each(|bytes| *bytes = json!("(left out)"));
        }
        (block["type"] != "text").then(|| block.to_string())
    };
    let own = if text.is_empty() && !json.is_null() { json.to_string() } else { text.to_owned() };
    let parts = [own].into_iter().chain(output["content"].as_array()?.iter().filter_map(other));
    Some(parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n"))
}

/// What code had done when it failed, which the model must not do again.
fn calls_before(failure: &Failure) -> Option<String> {
    let data: Value = failure.data()?;
    let (calls, earlier) =
        (data["made"]["calls"].as_array()?, data["made"]["earlier"].as_object()?);
    if calls.is_empty() {
        return Some("\nThe code had called no tool.".to_owned());
    }
    let earlier = earlier.iter().map(|(tool, count)| format!("\n{count} earlier calls of {tool}"));
    let text = |call: &Value, key: &str| call[key].as_str().unwrap_or_default().to_owned();
    let calls = calls.iter().map(|call| {
        format!("\n{}({}) {}", text(call, "tool"), text(call, "input"), text(call, "outcome"))
    });
    Some(format!(
        "\nThe code had made these calls. What they did stands, so do not repeat it:{}",
        earlier.chain(calls).collect::<String>()
    ))
}
