//! Requests and answers.

use std::collections::BTreeMap;

use stepwell_engine::operator::{AnswerReport, BodyReport, Exchange, RequestReport};
use stepwell_rules::base::text;

use super::table::paragraphs;

pub fn exchange(Exchange { key, step, status, note, request: sent, answer }: &Exchange) -> String {
    let note = note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
    let about = format!("effect {} of step {step} is {status}{note}", key.short());
    let answer = answer.as_ref().map(|AnswerReport { status, error, headers, body }| {
        let first = error.clone().or(status.map(|status| status.to_string()));
        message('<', first.as_deref().unwrap_or("ok"), headers, body)
    });
    paragraphs([text::escape(&about).into_owned(), request(sent), answer.unwrap_or_default()])
}

pub fn request(RequestReport { method, url, headers, body, .. }: &RequestReport) -> String {
    message('>', &format!("{method} {url}"), headers, body)
}

/// Each line starts with the `mark`, so no body can pass for the host's words.
fn message(
    mark: char,
    first: &str,
    headers: &BTreeMap<String, String>,
    body: &BodyReport,
) -> String {
    let headers = headers.iter().map(|(name, value)| format!("{name}: {value}"));
    let lines =
        (body.bytes > 0).then(|| [""].into_iter().chain(body.text.split('\n')).map(str::to_owned));
    let lines = [first.to_owned()].into_iter().chain(headers).chain(lines.into_iter().flatten());
    let mut lines: Vec<_> = lines.map(|line| format!("{mark} {}", text::escape(&line))).collect();
    lines.extend(
        body.is_cut.then(|| format!("This is the start of a body of {} bytes.", body.bytes)),
    );
    lines.extend(
        (body.base64.is_some())
            .then(|| "The body is not UTF-8; --json has it in Base64.".to_owned()),
    );
    lines.join("\n")
}
