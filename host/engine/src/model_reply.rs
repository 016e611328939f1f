//! What a model has said, read from the body of its reply in any of the three APIs.

use stepwell_rules::base::Json;
use stepwell_rules::base::json::Part;

#[derive(Default)]
pub struct Reply {
    pub model: Option<String>,
    /// Whose API it has the shape of.
    pub provider: &'static str,
    pub reasoning: String,
    pub text: String,
    /// Each is a tool and its arguments.
    pub calls: Vec<(String, String)>,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl Reply {
    /// There is none if the body is no reply of a model.
    pub fn read(body: &[u8]) -> Option<Self> {
        let body =
            Json::parse(String::from_utf8_lossy(body).trim_start_matches('\u{FEFF}')).ok()?;
        let (body, mut reply) = (body.part(), Self::default());
        match body.member("choices") {
            Some(choices) => reply.take_in(choices.items().first()?.member("message")?),
            None => body
                .member("output")
                .or(body.member("content"))?
                .items()
                .into_iter()
                .for_each(|part| reply.take_in(part)),
        }
        reply.model = body.member("model").and_then(Part::string);
        reply.provider = if body.member("content").is_some() { "anthropic" } else { "openai" };
        let count = |keys: &[&str]| {
            let counts = keys
                .iter()
                .filter_map(|key| body.member("usage")?.member(key)?.as_str().parse().ok());
            counts.fold(0, u64::saturating_add)
        };
        reply.input_tokens = count(&[
            "prompt_tokens",
            "input_tokens",
            "cache_creation_input_tokens",
            "cache_read_input_tokens",
        ]);
        reply.output_tokens = count(&["completion_tokens", "output_tokens"]);
        Some(reply)
    }

    /// A message, an item, a block or a call.
    fn take_in(&mut self, part: Part<'_>) {
        let kind = part.member("type").and_then(Part::string).unwrap_or_default();
        let function = part
            .member("function")
            .or(Some(part).filter(|_| ["tool_use", "function_call"].contains(&&*kind)));
        if let Some(function) = function {
            let arguments =
                function.member("arguments").or(function.member("input")).unwrap_or(Part::NULL);
            let arguments = arguments.string().unwrap_or_else(|| arguments.as_str().to_owned());
            return self.calls.push((
                function.member("name").and_then(Part::string).unwrap_or_default(),
                arguments,
            ));
        }
        for (key, member) in part.members() {
            match (key.as_str(), member.string()) {
                ("thinking" | "reasoning" | "reasoning_content", Some(text)) => {
                    self.reasoning += &text
                }
                ("text", Some(text)) if ["summary_text", "reasoning_text"].contains(&&*kind) => {
                    self.reasoning += &text
                }
                ("text" | "content" | "refusal", Some(text)) => self.text += &text,
                ("content" | "summary" | "tool_calls", None) => {
                    member.items().into_iter().for_each(|part| self.take_in(part))
                }
                _ => {}
            }
        }
    }
}
