//! `effect`: what was sent, and what came back.

#![allow(missing_docs, reason = "a plain field goes by its name")]

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::Serialize;
use stepwell_rules::base::{Digest, names};
use stepwell_rules::effect::{Answer, Head, RequestHead};
use stepwell_rules::run::{Effect, EffectStatus, Objection, RunId};

use super::Stepwell;

/// One effect in full. It holds no secret.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Exchange {
    pub key: Digest,
    pub step: String,
    pub status: EffectStatus,
    pub note: Option<String>,
    pub request: RequestReport,
    pub answer: Option<AnswerReport>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Request")]
pub struct RequestReport {
    /// Or else what is done to a file, `run` for a command, or `tools/call`.
    pub method: String,
    /// Or else the file's path, the command's line or the tool's name.
    pub url: String,
    pub headers: BTreeMap<String, String>,
    #[serde(flatten)]
    pub body: BodyReport,
    /// If it has been held, what `--input-hash` is compared with.
    pub input_hash: Option<Digest>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Answer")]
pub struct AnswerReport {
    /// The HTTP status or the exit status. For a server's tool, 1 is an error.
    pub status: Option<i32>,
    /// The code and the message, if the step got an error in place of an answer.
    pub error: Option<String>,
    pub headers: BTreeMap<String, String>,
    #[serde(flatten)]
    pub body: BodyReport,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct BodyReport {
    #[serde(rename = "body")]
    pub text: String,
    /// The same bytes, if they are not UTF-8.
    #[serde(rename = "body_base64")]
    pub base64: Option<String>,
    /// Of the whole body.
    #[serde(rename = "body_bytes")]
    pub bytes: usize,
    /// Whether this is only the start of the body.
    pub is_cut: bool,
}

impl Exchange {
    pub(super) fn of(effect: Effect) -> Self {
        let request = RequestReport::of(&effect, usize::MAX);
        let Effect { key, path: step, status, note, answer, .. } = effect;
        Self { key, step, status, note, request, answer: answer.map(AnswerReport::of) }
    }
}

impl BodyReport {
    fn new(kept: &[u8], bytes: usize) -> Self {
        let base64 = str::from_utf8(kept).is_err().then(|| BASE64_STANDARD.encode(kept));
        Self {
            text: String::from_utf8_lossy(kept).into_owned(),
            base64,
            bytes,
            is_cut: kept.len() < bytes,
        }
    }
}

impl RequestReport {
    /// With up to `most` bytes of its body.
    pub(super) fn of(Effect { head, body, summary, .. }: &Effect, most: usize) -> Self {
        let body = body.as_deref().unwrap_or_default();
        let RequestHead { method, url, headers, body_bytes, seal } =
            head.as_deref().cloned().unwrap_or_else(|| {
                let (method, url) = summary.split_once(' ').unwrap_or_default();
                RequestHead {
                    method: method.to_owned(),
                    url: url.to_owned(),
                    body_bytes: body.len(),
                    ..RequestHead::default()
                }
            });
        let body = BodyReport::new(&body[..body.len().min(most)], body_bytes);
        Self { method, url, headers: by_name(headers), body, input_hash: seal }
    }
}

impl AnswerReport {
    fn of(Answer { head, body, .. }: Answer) -> Self {
        let (status, error, headers) = match head {
            Head::Http { status, headers } => (Some(status.into()), None, headers),
            Head::Exit { status, .. } => (Some(status), None, Vec::new()),
            Head::Tool { is_error } => (Some(is_error.into()), None, Vec::new()),
            Head::Rpc { .. } => (None, Some(head.brief()), Vec::new()),
            Head::Error { code, message } => (None, Some(format!("{code}: {message}")), Vec::new()),
            Head::Done => (None, None, Vec::new()),
            Head::Entries(entries) => {
                let names = Vec::from_iter(entries.into_iter().map(|entry| entry.name)).join("\n");
                return Self::of(Answer {
                    head: Head::Done,
                    body: names.into(),
                    at: Default::default(),
                });
            }
        };
        let mut headers = by_name(headers);
        headers
            .entry("set-cookie".to_owned())
            .and_modify(|value| *value = RequestHead::HIDDEN.to_owned());
        Self { status, error, headers, body: BodyReport::new(&body, body.len()) }
    }
}

fn by_name(headers: Vec<(String, String)>) -> BTreeMap<String, String> {
    let mut joined = BTreeMap::<_, String>::new();
    for (name, value) in headers {
        joined.entry(name).and_modify(|earlier| earlier.extend([", ", &value])).or_insert(value);
    }
    joined
}

impl Stepwell {
    /// The effect whose key starts with `key`.
    pub async fn exchange(&self, id: RunId, key: &str) -> Result<Exchange> {
        let open = self.store.detail(id, 0).await?.effects;
        self.find_effect(id, key, &open).await.map(Exchange::of)
    }

    /// All of the effect whose key starts with `key`. One of those that are `open`, which are held or
    /// unsettled, comes before another whose key starts alike.
    pub(super) async fn find_effect(
        &self,
        id: RunId,
        key: &str,
        open: &[Effect],
    ) -> Result<Effect> {
        if let Some(effect) = by_key(open, key, |effect| effect.key)? {
            return self.store.effect(id, effect.id).await;
        }
        let detail = self.store.detail(id, usize::MAX).await?;
        if let Some(effect) = by_key(&detail.effects, key, |effect| effect.key)? {
            return self.store.effect(id, effect.id).await;
        }
        let keys: Vec<String> = open.iter().map(|effect| effect.key.short()).collect();
        let (run, help) =
            (detail.run.handle(), names::suggest(key, keys.iter().map(String::as_str)));
        bail!(Objection::Invalid(format!(
            "run {run} has no effect `{key}`; of those in doubt or held, {help}"
        )))
    }
}

/// The one item whose key starts with what was typed.
pub(super) fn by_key<'a, T>(
    items: &'a [T],
    start: &str,
    key: impl Fn(&T) -> Digest,
) -> Result<Option<&'a T>, Objection> {
    let start = start.to_ascii_lowercase();
    let mut matches =
        items.iter().filter(|item| !start.is_empty() && key(item).to_string().starts_with(&start));
    match (matches.next(), matches.next()) {
        (Some(_), Some(_)) => Err(Objection::Invalid(format!(
            "more than one effect's key starts with `{start}`; type more of it"
        ))),
        (found, _) => Ok(found),
    }
}
