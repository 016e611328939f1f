//! Joins typed functions to the untyped `steps` interface.

use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::bindings::exports::stepwell::plugin::steps::{
    self, Checkpoint, Outcome, SignalWait, ToolCall, Wait,
};
use crate::context::{CURRENT, Context, Signal, Wake};
use crate::next::{Decision, millis};
use crate::tools::{Call, Output};
use crate::{Failure, Next, Result, done, log, schema};

/// Implemented by `#[step]`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a step", note = "mark it with `#[step]`")]
pub trait Declared {
    /// The function, with its types erased.
    fn step() -> Step;
}

/// Implemented by `export!`.
pub trait Plugin {
    /// Every step that the plugin exports.
    fn steps() -> Vec<Step>;
}

/// Takes the input and the saved state, as JSON.
type Round = Box<dyn Fn(&str, Option<&str>) -> Result<Outcome>>;

/// A step with its types erased. Schemas are made on demand, because rounds do not need them.
pub struct Step {
    pub(crate) name: &'static str,
    summary: &'static str,
    input_schema: fn() -> String,
    output_schema: fn() -> String,
    round: Round,
}

impl Step {
    /// A step that ignores its input.
    pub fn without_input<O>(
        name: &'static str,
        summary: &'static str,
        function: fn() -> Result<O>,
    ) -> Self
    where
        O: Serialize + JsonSchema + 'static,
    {
        Self::one_round(name, summary, move |_: Box<RawValue>| function())
    }

    /// A step that is done after one round.
    pub fn one_round<I, O>(
        name: &'static str,
        summary: &'static str,
        function: impl Fn(I) -> Result<O> + 'static,
    ) -> Self
    where
        I: DeserializeOwned + JsonSchema,
        O: Serialize + JsonSchema,
    {
        Self::many_rounds(name, summary, move |input, _: Option<()>| function(input).map(done))
    }

    /// A step that saves a state between rounds.
    pub fn many_rounds<I, S, O>(
        name: &'static str,
        summary: &'static str,
        function: impl Fn(I, Option<S>) -> Result<Next<S, O>> + 'static,
    ) -> Self
    where
        I: DeserializeOwned + JsonSchema,
        S: Serialize + DeserializeOwned,
        O: Serialize + JsonSchema,
    {
        let round = move |input: &str, state: Option<&str>| {
            let state = state.map(|state| decode("saved state", state)).transpose()?;
            Ok(match function(decode("input", input)?, state)?.0 {
                Decision::Done(output) => Outcome::Done(encode("output", &output)?),
                Decision::Again { state, sleep, signals, calls } => Outcome::Again(Checkpoint {
                    state: encode("state", &state)?,
                    wait: wait(sleep.map(millis), signals, calls),
                }),
            })
        };
        Self {
            name,
            summary,
            input_schema: schema::input::<I>,
            output_schema: schema::output::<O>,
            round: Box::new(round),
        }
    }

    pub(crate) fn run(&self, context: steps::Context) -> Result<Outcome> {
        let steps::Context { run, step, key, round, input, state, wake, expired_leases } = context;
        let result = |result: Result<_, _>| result.map(Output).map_err(Failure::from_wit);
        let wake = match wake {
            steps::Wake::Ready => Wake::Ready,
            steps::Wake::Signal(steps::Signal { name, payload }) => {
                Wake::Signal(Signal { name, payload })
            }
            steps::Wake::TimedOut => Wake::TimedOut,
            steps::Wake::Results(results) => {
                Wake::Results(results.into_iter().map(result).collect())
            }
        };
        CURRENT.set(Context { run, step, key, round, wake, expired_leases });
        (self.round)(&input, state.as_deref())
    }
}

fn wait(sleep_ms: Option<u64>, signals: Vec<String>, calls: Option<Vec<Call>>) -> Wait {
    let call = |Call { tool, input }| ToolCall { tool, input };
    match calls {
        Some(calls) => Wait::Calls(calls.into_iter().map(call).collect()),
        None if signals.is_empty() => sleep_ms.map_or(Wait::Nothing, Wait::SleepMs),
        None => Wait::Signal(SignalWait { names: signals, timeout_ms: sleep_ms }),
    }
}

pub(crate) fn decode<T: DeserializeOwned>(what: &str, json: &str) -> Result<T> {
    crate::json::from_str(json)
        .map_err(|error| Failure::new(format!("the {what} does not fit the step's type: {error}")))
}

pub(crate) fn encode(what: &str, value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value)
        .map_err(|error| Failure::new(format!("the {what} is not JSON: {error}")))
}

/// The `steps` interface of the plugin `P`.
pub struct Exports<P>(PhantomData<P>);

impl<P: Plugin> steps::Guest for Exports<P> {
    fn describe() -> Vec<steps::StepInfo> {
        let describe = |step: Step| steps::StepInfo {
            name: step.name.to_owned(),
            summary: step.summary.to_owned(),
            input_schema: Some((step.input_schema)()),
            output_schema: Some((step.output_schema)()),
        };
        P::steps().into_iter().map(describe).collect()
    }

    fn run(name: String, context: steps::Context) -> Result<Outcome, steps::Failure> {
        // The wasm target has no stderr, so a panic's message would be lost.
        std::panic::set_hook(Box::new(|panic| log::error(panic.to_string())));
        let outcome = match P::steps().into_iter().find(|step| step.name == name) {
            Some(step) => step.run(context),
            None => Err(Failure::new(format!("this plugin has no step `{name}`"))),
        };
        outcome.map_err(Failure::into_wit)
    }
}
