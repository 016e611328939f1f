//! A tool's result as MCP has it, and as a step's output. Each can be made from the other.

use serde_json::{Value, json};

use crate::base::Json;
use crate::base::json::Part;

/// `{ content, text, json }`, with `structured` and `meta` if the result has those.
pub fn to_output(result: &Json) -> Json {
    let (members, no_content) = (result.part().members(), Json::array([].into_iter()));
    let member = |key: &str| {
        members
            .iter()
            .rfind(|(own, _)| own == key)
            .map(|(_, it)| *it)
            .filter(|it| *it != Part::NULL)
    };
    let content = member("content").unwrap_or(no_content.part());
    let texts: Vec<_> = content.items().into_iter().filter_map(text_of_block).collect();
    let (text, structured) = (texts.join("\n"), member("structuredContent"));
    let parsed = structured.is_none().then(|| Json::parse(&text).ok()).flatten();
    let (text, yes) = (Json::from(Value::from(text)), Json::from(Value::from(true)));
    let output = [
        ("content", Some(content)),
        ("text", Some(text.part())),
        ("json", structured.or(parsed.as_ref().map(Json::part)).or(Some(Part::NULL))),
        ("structured", structured.map(|_| yes.part())),
        ("meta", member("_meta")),
    ];
    Json::object(output.into_iter().filter_map(|(key, value)| Some((key, value?))))
}

/// The result that an output was made from, but for `isError`.
pub fn from_output(output: &Json) -> Option<Json> {
    let members = output.part().members();
    let member = |key: &str| members.iter().find(|(own, _)| own == key).map(|(_, it)| *it);
    let result = [
        ("content", Some(member("content")?)),
        ("structuredContent", member("structured").and(member("json"))),
        ("_meta", member("meta")),
    ];
    Some(Json::object(result.into_iter().filter_map(|(key, value)| Some((key, value?)))))
}

pub fn output_schema() -> Json {
    let properties = json!({
        "content": { "type": "array" },
        "text": { "type": "string" },
        "json": {},
        "structured": { "type": "boolean" },
        "meta": {},
    });
    let required = ["content", "text", "json"];
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false }).into()
}

/// The result for what an operator has typed, which is a whole result or its text.
pub(super) fn given(body: &[u8]) -> Json {
    let typed = String::from_utf8_lossy(body);
    let is_whole = |json: &Json| {
        json.part().member("content").is_some_and(|content| content.as_str().starts_with('['))
    };
    Json::parse(&typed).ok().filter(is_whole).unwrap_or_else(|| {
        let text = if typed.is_empty() {
            "An operator has settled this call, and its result is not known."
        } else {
            &typed
        };
        json!({ "content": [{ "type": "text", "text": text }] }).into()
    })
}

fn text_of_block(block: Part<'_>) -> Option<String> {
    block
        .member("type")
        .filter(|kind| kind.as_str() == r#""text""#)
        .and(block.member("text"))?
        .string()
}
