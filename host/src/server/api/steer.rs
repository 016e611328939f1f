//! `approve`, `deny`, `skip`, `signal` and `undo`.

use schemars::JsonSchema;
use serde::Deserialize;
use stepwell_engine::operator::UndoReport;
use stepwell_engine::{Report, Stepwell};
use stepwell_rules::base::Json;
use stepwell_rules::base::caps::Caps;
use stepwell_rules::run::{self, RunId};

use super::select::report;
use crate::server::error::{Answer, ApiError};
use crate::server::extract::{Body, Caller, NamedRun};
use crate::server::fields::{InputHash, Name, Reason};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    /// That of a step.
    path: Option<String>,
    /// In place of that, the key of a held write, or 8 or more of its hex digits.
    key: Option<InputHash>,
    /// Refuse unless the hash of the input starts with these 8 or more hex digits.
    input_hash: Option<InputHash>,
    /// Kept in the history.
    reason: Option<Reason>,
}

pub async fn approve(
    caller: Caller,
    NamedRun(id): NamedRun,
    Body(body): Body<Decision>,
) -> Answer<Report> {
    decide(caller, id, body, true).await
}

pub async fn deny(
    caller: Caller,
    NamedRun(id): NamedRun,
    Body(body): Body<Decision>,
) -> Answer<Report> {
    decide(caller, id, body, false).await
}

async fn decide(caller: Caller, id: RunId, body: Decision, approves: bool) -> Answer<Report> {
    let stepwell = caller.because(body.reason);
    let expected = body.input_hash.map(|hash| hash.0).unwrap_or_default();
    let subject = body.path.xor(body.key.map(|key| key.0));
    let subject = subject.ok_or_else(|| {
        ApiError::invalid("give the `path` of a step, or else the `key` of a write")
    })?;
    stepwell.decide(id, &subject, &expected, approves).await??;
    report(&stepwell, id).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Skip {
    path: String,
    /// Kept in the history.
    reason: Option<Reason>,
}

pub async fn skip(
    caller: Caller,
    NamedRun(id): NamedRun,
    Body(body): Body<Skip>,
) -> Answer<Report> {
    let stepwell = caller.because(body.reason);
    stepwell.skip(id, &body.path).await??;
    report(&stepwell, id).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Signal {
    name: Name,
    #[serde(default = "Json::null")]
    payload: Json,
    /// Makes a repeated request queue one signal.
    id: Option<Name>,
    /// Kept in the history.
    reason: Option<Reason>,
}

pub async fn signal(
    caller: Caller,
    NamedRun(id): NamedRun,
    Body(body): Body<Signal>,
) -> Answer<Report> {
    let (size, depth) = (caller.caps().payload, Caps::DEFAULT.json_depth);
    let payload = Json::parse_within(body.payload.as_str(), size, depth)
        .map_err(|error| ApiError::over_cap("payload", &error))?;
    let (stepwell, signal) =
        (caller.because(body.reason), run::Signal { name: body.name.0, payload });
    stepwell.signal(id, signal, body.id.map(|id| id.0)).await??;
    report(&stepwell, id).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Undo {
    /// Kept in the history.
    reason: Option<Reason>,
}

pub async fn undo(
    caller: Caller,
    NamedRun(id): NamedRun,
    Body(body): Body<Undo>,
) -> Answer<UndoReport> {
    let stepwell = caller.because(body.reason);
    stepwell.undo(id, None).await??;
    preview_undo(stepwell, NamedRun(id)).await
}

pub async fn preview_undo(stepwell: Stepwell, NamedRun(id): NamedRun) -> Answer<UndoReport> {
    Ok(axum::Json(stepwell.report_undo(id).await?))
}
