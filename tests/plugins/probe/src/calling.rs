//! Steps that use tools.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use stepwell_sdk::tools::{self, Call, Output, Tool};
use stepwell_sdk::{Next, Result, Wake, again, context, done, step};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Calling {
    /// For each round, the tool and the input of each call. A string goes as it is, as JSON text.
    rounds: Vec<Vec<(String, Value)>>,
}

/// Makes calls. The output is each one's output, or its failure as `error` and `data`.
#[step]
pub fn call(calling: Calling, heard: Option<Vec<Value>>) -> Result<Next<Vec<Value>, Vec<Value>>> {
    let (mut heard, context) = (heard.unwrap_or_default(), context());
    if let Wake::Results(results) = context.wake {
        heard.extend(results.into_iter().map(told));
    }
    let call = |(tool, input): &(String, Value)| match input {
        Value::String(text) => Call::from_json(tool, text),
        input => Call::from_json(tool, input.to_string()),
    };
    Ok(match calling.rounds.get(context.round as usize) {
        Some(calls) => again(heard).calling(calls.iter().map(call)),
        None => done(heard),
    })
}

/// Calls the tool `echo` in so many rounds, and keeps nothing.
#[step]
pub fn echoes(count: u32, _state: Option<()>) -> Result<Next<(), ()>> {
    Ok(if context().round < count {
        again(()).calling([Call::from_json("echo", "{}")])
    } else {
        done(())
    })
}

fn told(result: Result<Output>) -> Value {
    result.and_then(|output| output.parse()).unwrap_or_else(
        |failure| json!({ "error": failure.to_string(), "data": failure.data::<Value>() }),
    )
}

/// Lists the name, summary and schema of each tool.
#[step]
pub fn offers() -> Result<Vec<(String, String, Option<Value>)>> {
    let offer = |Tool { name, summary, input_schema, .. }| {
        (name, summary, input_schema.and_then(|schema| serde_json::from_str(&schema).ok()))
    };
    Ok(tools::list().into_iter().map(offer).collect())
}
