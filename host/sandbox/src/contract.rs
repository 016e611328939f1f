//! Between the run's words and those of `plugin.wit`: what a round is given, and what it returns.

use std::time::Duration;

use stepwell_rules::base::caps::{Cap, Caps};
use stepwell_rules::base::json::JsonError;
use stepwell_rules::base::{Json, names, text};
use stepwell_rules::run::{
    CallFailure, CallResult, Checkpoint, Ending, Launch, Reason, RunId, Signal, ToolCall, Trouble,
    Wake,
};

use super::bindings::steps::{self, Failure, Outcome, SignalWait, Wait};

pub fn context(run: RunId, launch: &Launch) -> steps::Context {
    let step = &launch.step;
    steps::Context {
        run: run.to_string(),
        step: step.path.clone(),
        key: launch.key.to_string(),
        round: step.round,
        input: step.input.as_ref().map_or("null", Json::as_str).to_owned(),
        state: step.state.as_ref().map(|state| state.as_str().to_owned()),
        wake: match &step.cue.wake {
            // No wait of `plugin.wit` ends with events.
            Wake::Ready | Wake::Events(_) => steps::Wake::Ready,
            Wake::TimedOut => steps::Wake::TimedOut,
            Wake::Signal(Signal { name, payload }) => steps::Wake::Signal(steps::Signal {
                name: name.clone(),
                payload: payload.as_str().to_owned(),
            }),
            Wake::Results(results) => steps::Wake::Results(results.iter().map(result).collect()),
        },
        expired_leases: step.cue.expired_leases.clone(),
    }
}

fn result(result: &CallResult) -> Result<String, Failure> {
    result.as_ref().map(Json::to_string).map_err(|CallFailure { message, data }| Failure {
        message: message.clone(),
        retry: false,
        data: data.as_ref().map(Json::to_string),
    })
}

pub fn ending_of(result: Result<Outcome, Failure>, caps: &Caps) -> Ending {
    let ending = match result {
        Ok(Outcome::Done(output)) => {
            document("output", &output, caps.output, caps).map(Ending::Done)
        }
        Ok(Outcome::Again(checkpoint)) => again(checkpoint, caps),
        Err(failure) => Ok(failed(failure, caps)),
    };
    ending.unwrap_or_else(Ending::Stopped)
}

pub fn failed(Failure { message, retry, data }: Failure, caps: &Caps) -> Ending {
    // The failure matters more than its details, so bad ones are left out.
    let data = data.and_then(|data| Json::parse_within(&data, caps.output, caps.json_depth).ok());
    let trouble = Trouble { data, ..Trouble::new(Reason::Error, message) };
    if retry { Ending::Retry(trouble) } else { Ending::Stopped(trouble) }
}

/// A bad input is the failure of one call, since a model may have written it.
pub fn tool_call(tool: String, input: &str, caps: &Caps) -> ToolCall {
    let input = Json::parse_within(input, caps.input, caps.json_depth);
    ToolCall { tool, input: input.map_err(|why| why.to_string()) }
}

fn again(
    steps::Checkpoint { state, wait }: steps::Checkpoint,
    caps: &Caps,
) -> Result<Ending, Trouble> {
    let state = document("state", &state, caps.state, caps)?;
    Ok(Ending::Again(match wait {
        Wait::Nothing => Checkpoint::sleeping(state, None),
        Wait::SleepMs(millis) => Checkpoint::sleeping(state, Some(Duration::from_millis(millis))),
        Wait::Signal(wait) => {
            check_signal_wait(&wait, caps)?;
            Checkpoint::listening(state, wait.names, wait.timeout_ms.map(Duration::from_millis))
        }
        Wait::Calls(calls) => {
            caps.tool_calls.check("the number of the round's tool calls", calls.len())?;
            let call = |steps::ToolCall { tool, input }| tool_call(tool, &input, caps);
            Checkpoint::calling(state, calls.into_iter().map(call))
        }
    }))
}

/// Refuses a wait that nothing could end.
pub fn check_signal_wait(
    SignalWait { names, timeout_ms }: &SignalWait,
    caps: &Caps,
) -> Result<(), Trouble> {
    let refuse = |reason, what: String| Trouble::new(reason, format!("the step waits for {what}"));
    caps.signal_names.check("the number of signals that the step waits for", names.len())?;
    if names.is_empty() && timeout_ms.is_none() {
        return Err(refuse(
            Reason::BadOutput,
            "a signal, but gives no name and no timeout".to_owned(),
        ));
    }
    names.iter().try_for_each(|name| {
        let unsendable = |why| {
            refuse(Reason::BadOutput, format!("the signal `{}`, but {why}", text::clip(name, 200)))
        };
        names::check_label(name).map_err(unsendable)
    })
}

pub fn document(what: &str, text: &str, size: Cap, caps: &Caps) -> Result<Json, Trouble> {
    Json::parse_within(text, size, caps.json_depth).map_err(|why| {
        let reason =
            if matches!(why, JsonError::Syntax(_)) { Reason::BadOutput } else { Reason::Limit };
        Trouble::new(reason, format!("the step's {what} is refused: {why}"))
    })
}
