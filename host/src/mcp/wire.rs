//! Messages as text. rmcp reads and writes trees of values, which round long numbers and have no
//! room for `1e999`, so a call's arguments and its output go round those.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use rmcp::model::{
    ClientJsonRpcMessage, GetExtensions, JsonRpcMessage, JsonRpcResponse, ServerJsonRpcMessage,
    ServerResult,
};
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer};
use serde_json::value::{RawValue, to_raw_value};
use stepwell_rules::base::Json;
use stepwell_rules::base::json::without_lone_surrogates;

use super::lines::{Line, Lines};

/// One level of an object.
pub type Members<'a> = BTreeMap<String, &'a RawValue>;

/// The text of a request's `arguments`, among its extensions.
#[derive(Clone)]
pub struct Arguments(pub Arc<str>);

pub struct Wire {
    pub lines: Lines,
    /// Writes a line, and does not wait for the client to read it.
    pub print: fn(String) -> anyhow::Result<()>,
}

impl Transport<RoleServer> for Wire {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let sent = encode(&message).map_err(Into::into).and_then(self.print);
        std::future::ready(sent.map_err(io::Error::other))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let Line { bytes, is_too_long } = self.lines.next().await?;
            let line = String::from_utf8_lossy(&bytes);
            let line = without_lone_surrogates(line.trim_start_matches('\u{FEFF}').trim_ascii());
            let refusal = match is_too_long {
                true => {
                    let longest = self.lines.longest;
                    let why = format!("it is over {longest} bytes; raise `input` under [caps]");
                    Refusal::invalid(id_in_wreck(&line), why)
                }
                false => match decode(&line) {
                    Ok(None) => continue,
                    Ok(message) => return message,
                    Err(refusal) => refusal,
                },
            };
            (self.print)(refusal.0).ok()?;
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The line that answers a request which cannot be read.
struct Refusal(String);

impl Refusal {
    fn new(id: Option<&str>, error: &ErrorData) -> Self {
        let id = id.map(|id| format!(r#""id":{id},"#)).unwrap_or_default();
        Self(format!(r#"{{"jsonrpc":"2.0",{id}"error":{}}}"#, serde_json::json!(error)))
    }

    fn invalid(id: Option<&str>, why: impl ToString) -> Self {
        let why = format!("the request is refused: {}", why.to_string());
        Self::new(id, &ErrorData::invalid_request(why, None))
    }
}

/// Gives nothing for a blank line, or for one that cannot be read and asks for no answer.
fn decode(line: &str) -> Result<Option<ClientJsonRpcMessage>, Refusal> {
    if line.is_empty() {
        return Ok(None);
    }
    if let Err(why) = serde_json::from_str::<&RawValue>(line) {
        let error = ErrorData::parse_error(format!("the request is not JSON: {why}"), None);
        return Err(Refusal::new(id_in_wreck(line), &error));
    }
    let members: Members<'_> = serde_json::from_str(line)
        .map_err(|_| Refusal::invalid(None, "a line must be one JSON object"))?;
    let id = members.get("id").map(|id| id.get());
    let is_request = match members.contains_key("method") {
        true => id.is_some(),
        false => !members.contains_key("result") && !members.contains_key("error"),
    };
    match read(members) {
        Ok(message @ JsonRpcMessage::Request(_)) => Ok(Some(message)),
        message if !is_request => Ok(message.ok()),
        Ok(_) => Err(Refusal::invalid(id, "its id must be a string or an integer")),
        Err(why) => Err(Refusal::invalid(id, why)),
    }
}

fn read(members: Members<'_>) -> anyhow::Result<ClientJsonRpcMessage> {
    let params = members.get("params").and_then(|it| serde_json::from_str(it.get()).ok());
    let mut params: Members<'_> = params.unwrap_or_default();
    let (arguments, other_params) = (params.remove("arguments"), to_raw_value(&params)?);
    let mut members: Members<'_> = members;
    if arguments.is_some() {
        members.insert("params".to_owned(), &other_params);
    }
    let rest = Json::parse(&serde_json::to_string(&members)?)?;
    let mut message = serde_json::from_value(rest.part().approximate())?;
    if let (JsonRpcMessage::Request(sent), Some(arguments)) = (&mut message, arguments) {
        GetExtensions::extensions_mut(&mut sent.request).insert(Arguments(arguments.get().into()));
    }
    Ok(message)
}

/// The id of a request that is not JSON or not whole, if it comes before or after all parameters.
fn id_in_wreck(line: &str) -> Option<&str> {
    static ID: LazyLock<Regex> = LazyLock::new(|| {
        let id = r#""id"\s*:\s*(0|-?[1-9][0-9]*|"[^"\\\x00-\x1f]*")\s*"#;
        let other = r#"\s*"(?:jsonrpc|method)"\s*:\s*"[^"]*"\s*"#;
        let pattern = format!(r"^\{{(?:{other},)*\s*{id}[,}}]|,\s*{id}(?:,{other})*\}}$");
        Regex::new(&pattern).expect("the pattern is fixed")
    });
    ID.captures(line)?.iter().skip(1).flatten().next().map(|id| id.as_str())
}

/// A successful call's text is its output. One that is an object is its structured content too.
fn encode(message: &ServerJsonRpcMessage) -> serde_json::Result<String> {
    let JsonRpcMessage::Response(JsonRpcResponse {
        id,
        result: ServerResult::CallToolResult(result),
        ..
    }) = message
    else {
        return serde_json::to_string(message);
    };
    let output = result.content.first().and_then(|block| block.as_text());
    let Some(output) =
        output.filter(|it| result.is_error != Some(true) && it.text.starts_with('{'))
    else {
        return serde_json::to_string(message);
    };
    let (result, output) = (to_raw_value(result)?, without_lone_surrogates(&output.text));
    let mut members: Members<'_> = serde_json::from_str(result.get())?;
    members.insert("structuredContent".to_owned(), serde_json::from_str(&output)?);
    let (id, result) = (serde_json::to_string(id)?, serde_json::to_string(&members)?);
    Ok(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#))
}
