//! What a client is told about a call, as the members of a result. The reader is a model.

use anyhow::Result;
use serde_json::{Value, json};
use stepwell_engine::{Stepwell, Summary};
use stepwell_rules::base::Json;
use stepwell_rules::effect::mcp::result;
use stepwell_rules::run::{Awaited, Status};

use super::offer::Offer;
use super::output_schema::PENDING_KEY;

const ASK_AGAIN: &str = "Call this tool again with the same arguments to get its result. That waits for this call, and does not make another.";

/// For a call that has started no run.
pub fn refusal(why: &str) -> Json {
    of_text(why, true, None)
}

/// `awaits_operator` says that a block counts as a hold.
pub async fn of(
    stepwell: &Stepwell,
    run: &Summary,
    offer: &Offer,
    awaits_operator: bool,
) -> Result<Json> {
    let (standing, Summary { id, status, reason, waits_for, .. }) = (standing(run), run);
    let mut facts =
        json!({ "run": id, "status": status, "reason": reason, "waits_for": waits_for });
    let outlook = match status {
        Status::Done => return Ok(done(run.output.as_ref().unwrap_or(&Json::null()), offer)),
        Status::Failed if let Some(failure) = servers_failure(stepwell, run, offer).await? => {
            return Ok(failure);
        }
        Status::Failed | Status::Cancelled if stepwell.has_written(*id).await? => {
            "It has already made changes, so do not repeat it without asking the user.".to_owned()
        }
        Status::Failed | Status::Cancelled => String::new(),
        Status::Blocked if !awaits_operator => {
            format!("An operator must look at it, and resume it. Tell the user so. {ASK_AGAIN}")
        }
        // Agent frameworks count errors, and give up after a few.
        _ if offer.can_be_pending() => {
            let text = format!("Still pending, with no result yet. {standing}\n{ASK_AGAIN}");
            // Some show the model the structured content alone.
            (facts["pending"], facts["message"]) = (true.into(), text.clone().into());
            let facts =
                if offer.has_output_schema() { json!({ PENDING_KEY: facts }) } else { facts };
            return Ok(of_text(&text, false, Some(&facts.into())));
        }
        _ => format!("The server is stopping. {ASK_AGAIN}"),
    };
    // Clients hold even an error's structured content to the tool's schema.
    let facts = (!offer.has_output_schema()).then(|| facts.into());
    Ok(of_text(format!("{standing}\n{outlook}").trim_end(), true, facts.as_ref()))
}

/// Whether it waits for something outside of itself.
pub fn is_held(run: &Summary) -> bool {
    use Awaited::{Approval, Confirm, Lane, Once, Rate, Signal, Timer};
    matches!(run.status, Status::Paused | Status::Blocked)
        || matches!(run.waits_for, Some(Approval | Confirm | Lane | Once | Rate | Signal | Timer))
}

pub fn standing(Summary { id, status, reason, waits_for, message, .. }: &Summary) -> String {
    let state = match (reason, waits_for) {
        (Some(reason), _) => {
            format!("{status} ({reason}): {}", message.as_deref().unwrap_or_default())
        }
        (_, Some(Awaited::Approval)) => "held until an operator approves it.".to_owned(),
        (_, Some(Awaited::Lane)) => {
            "held, because an operator has paused its lane or the lane is full.".to_owned()
        }
        (_, Some(Awaited::Signal)) => "held until it gets a signal.".to_owned(),
        (_, Some(Awaited::Once)) => "held until the same call in another run has ended.".to_owned(),
        (_, Some(Awaited::Confirm)) => {
            "held until it is known whether its write has happened.".to_owned()
        }
        (_, Some(Awaited::Rate)) => "held by a rate limit.".to_owned(),
        _ => format!("{status}."),
    };
    format!("This call is run {id}, which is {state}")
}

fn done(output: &Json, offer: &Offer) -> Json {
    let Some(result) = offer.is_of_server().then(|| result::from_output(output)).flatten() else {
        return of_text(
            output.as_str(),
            false,
            Some(output).filter(|it| it.as_str().starts_with('{')),
        );
    };
    if !offer.has_output_schema() || result.part().member("structuredContent").is_some() {
        return result;
    }
    // An operator has given this answer. A client would refuse it, and its model might call again.
    let text = output.part().member("text").and_then(|text| text.string()).unwrap_or_default();
    refusal(&format!(
        "This call was made, so do not repeat it. It has no structured result: {text}"
    ))
}

/// The result with which a server has reported an error.
async fn servers_failure(
    stepwell: &Stepwell,
    run: &Summary,
    offer: &Offer,
) -> Result<Option<Json>> {
    if !offer.is_of_server() {
        return Ok(None);
    }
    let report = stepwell.report(run.id, false).await?;
    let call = report.steps.iter().find(|step| step.parent.is_none());
    let result = call.and_then(|call| result::from_output(call.data.as_ref()?));
    let yes = Json::from(Value::from(true));
    Ok(result.map(|result| {
        Json::object(
            result.part().members().into_iter().chain([("isError".to_owned(), yes.part())]),
        )
    }))
}

fn of_text(text: &str, is_error: bool, structured: Option<&Json>) -> Json {
    let plain =
        Json::from(json!({ "content": [{ "type": "text", "text": text }], "isError": is_error }));
    let structured = structured.map(|content| ("structuredContent".to_owned(), content.part()));
    Json::object(plain.part().members().into_iter().chain(structured))
}
