//! `approve`, `deny`, `skip`, `resolve`, `signal` and `undo`.

use serde::Deserialize;

use super::report;
use crate::base::Json;
use crate::base::caps::{self, Caps};
use crate::control::{Control, Report, UndoReport};
use crate::run::{self, Resolution, RunId};
use crate::server::extract::{Body, Caller, NamedRun};
use crate::server::failure::{Answer, Failure};
use crate::server::fields::{InputHash, Name, Reason};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    path: String,
    input_hash: Option<InputHash>,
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
    let control = caller.because(body.reason);
    let expected = body.input_hash.map(|hash| hash.0).unwrap_or_default();
    control.decide(id, &body.path, &expected, approves).await??;
    report(&control, id).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Skip {
    path: String,
    reason: Option<Reason>,
}

pub async fn skip(
    caller: Caller,
    NamedRun(id): NamedRun,
    Body(body): Body<Skip>,
) -> Answer<Report> {
    let control = caller.because(body.reason);
    control.skip(id, &body.path).await??;
    report(&control, id).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resolve {
    key: String,
    #[serde(rename = "as")]
    fate: Fate,
    status: Option<u16>,
    body: Option<String>,
    reason: Option<Reason>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Fate {
    Done,
    Resend,
    Fail,
}

pub async fn resolve(
    caller: Caller,
    NamedRun(id): NamedRun,
    Body(Resolve { key, fate, status, body, reason }): Body<Resolve>,
) -> Answer<Report> {
    let resolution = match (fate, status, body) {
        (Fate::Done, status, body) => {
            Resolution::Done { status, body: body.unwrap_or_default().into() }
        }
        (Fate::Resend, None, None) => Resolution::Resend,
        (Fate::Fail, None, None) => Resolution::Fail,
        _ => {
            return Err(Failure::invalid(
                "only an effect that is `done` has a `status` or a `body`",
            ));
        }
    };
    let control = caller.because(reason);
    control.resolve(id, &key, resolution).await??;
    report(&control, id).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signal {
    name: Name,
    #[serde(default = "Json::null")]
    payload: Json,
    id: Option<Name>,
    reason: Option<Reason>,
}

pub async fn signal(
    caller: Caller,
    NamedRun(id): NamedRun,
    Body(body): Body<Signal>,
) -> Answer<Report> {
    let (size, depth) = (caps::host().payload, Caps::DEFAULT.json_depth);
    let payload = Json::parse_within(body.payload.as_str(), size, depth)
        .map_err(|error| Failure::over_cap("payload", &error))?;
    let (control, signal) =
        (caller.because(body.reason), run::Signal { name: body.name.0, payload });
    control.signal(id, signal, body.id.map(|id| id.0)).await??;
    report(&control, id).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Undo {
    reason: Option<Reason>,
}

pub async fn undo(
    caller: Caller,
    NamedRun(id): NamedRun,
    Body(body): Body<Undo>,
) -> Answer<UndoReport> {
    let control = caller.because(body.reason);
    control.undo(id, None).await??;
    preview_undo(control, NamedRun(id)).await
}

pub async fn preview_undo(control: Control, NamedRun(id): NamedRun) -> Answer<UndoReport> {
    Ok(axum::Json(control.report_undo(id).await?))
}
