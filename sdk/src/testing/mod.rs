//! Runs a step natively, under `cargo test`, against a script.
//!
//! The harness plays the host: it takes the step through its rounds, answers its effects, keeps a
//! ledger and moves a virtual clock. [`Harness::drill`] also interrupts the step after each effect,
//! as a pause or a crash would, and panics unless it then goes on as before.
//!
//! ```
//! use stepwell_sdk::testing::{Answer, Harness};
//! use stepwell_sdk::{Result, files, http, step};
//!
//! /// Orders an item, and notes its number.
//! #[step]
//! fn order(item: String) -> Result<u64> {
//!     let number: u64 = http::post("http://shop.grant/orders").json(&item).send()?.ok()?.json()?;
//!     files::append("out", "orders.txt", format!("{number}\n"))?;
//!     Ok(number)
//! }
//!
//! let trial = Harness::of::<order>()
//!     .on("POST http://shop.grant/orders", Answer::http(429, "later"))
//!     .on("POST http://shop.grant/orders", Answer::http(201, "7"))
//!     .drill("tea");
//! assert_eq!(trial.output.unwrap(), 7);
//! assert_eq!(trial.effects[2].name, "append out/orders.txt");
//! assert_eq!(trial.effects[2].text(), "7\n");
//! ```
//!
//! Grants, schemas, fuel and memory are the real host's to check. And all rounds run in one process
//! here, so a `static` keeps its value, which it does not in a plugin.

mod answer;
pub(crate) mod imports;
mod rounds;
mod world;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::answer::Answer;
use crate::bindings::exports::stepwell::plugin::steps::Signal;
use crate::step::{Declared, Step, decode, encode};
use crate::{Result, schema};

/// A step, and the script of the world around it. Each run begins the script anew.
#[must_use]
pub struct Harness {
    step: Step,
    script: Script,
}

#[derive(Clone, Default)]
struct Script {
    answers: BTreeMap<String, Vec<Answer>>,
    safe: BTreeSet<String>,
    signals: Vec<Signal>,
    tools: Vec<ScriptedTool>,
}

#[derive(Clone)]
struct ScriptedTool {
    name: String,
    input_schema: String,
    call: Rc<ToolFunction>,
}

/// From an input to an output, both as JSON.
type ToolFunction = dyn Fn(&str) -> Result<String>;

/// All that came of one run of a step.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Trial {
    /// The step's output, or its failure once the retries are used up.
    pub output: Result<Value>,
    /// What reached the world, in order. An effect that the ledger answered is not here again.
    pub effects: Vec<Effect>,
    /// The tool and the input of each call.
    pub calls: Vec<(String, Value)>,
    /// The names of the leases that the step still holds.
    pub leases: Vec<String>,
    /// The step's log. An attempt that was interrupted leaves none.
    pub log: Vec<String>,
    /// How many rounds ended.
    pub rounds: u32,
}

/// One request to the world.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Effect {
    /// As [`Harness::on`] takes it.
    pub name: String,
    /// Those of an HTTP request.
    pub headers: Vec<(String, String)>,
    /// A request's body, data for a file, or a command's stdin.
    pub body: Vec<u8>,
}

impl Effect {
    /// The body as text, with U+FFFD for bytes that are not UTF-8.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    /// The body as JSON, or null if it is none.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

impl Harness {
    /// A harness for a function that is marked `#[step]`.
    pub fn of<S: Declared>() -> Self {
        Self { step: S::step(), script: Script::default() }
    }

    /// Answers an effect. Several answers to one are given in turn, and the last is repeated.
    ///
    /// | effect | its name |
    /// | --- | --- |
    /// | an HTTP request | `METHOD URL`, as the step gives them |
    /// | a file | `read`, `entries`, `write`, `append` or `remove`, then `GRANT/PATH` |
    /// | a command | `run GRANT ARG…` |
    ///
    /// A change to a file needs no answer to succeed. Any other effect without one is a panic.
    pub fn on(mut self, effect: impl Into<String>, answer: Answer) -> Self {
        self.script.answers.entry(effect.into()).or_default().push(answer);
        self
    }

    /// Says that an effect's grant has `repeat = "safe"`. A retry then makes it again, as it does a
    /// read, and is not given the answer that it had.
    pub fn safe(mut self, effect: impl Into<String>) -> Self {
        self.script.safe.insert(effect.into());
        self
    }

    /// Queues a signal. A wait that finds none times out, or panics if it has no timeout.
    pub fn signal(mut self, name: impl Into<String>, payload: impl Serialize) -> Self {
        self.script.signals.push(Signal { name: name.into(), payload: json_of(&payload) });
        self
    }

    /// Gives the step a tool. An input that is no `I` fails the call.
    pub fn tool<I, O>(
        mut self,
        name: impl Into<String>,
        call: impl Fn(I) -> Result<O> + 'static,
    ) -> Self
    where
        I: DeserializeOwned + JsonSchema,
        O: Serialize,
    {
        self.script.tools.push(ScriptedTool {
            name: name.into(),
            input_schema: schema::input::<I>(),
            call: Rc::new(move |input| encode("output", &call(decode("input", input)?)?)),
        });
        self
    }

    /// Runs the step to its end. A failure with `retry` is tried three more times.
    pub fn run(&self, input: impl Serialize) -> Trial {
        rounds::play(&self.step, &self.script, &json_of(&input), None)
    }

    /// The same, but the step is interrupted once it has had so many `effects`: before its next
    /// effect, or before its round is saved. The round then starts over from its ledger.
    ///
    /// # Panics
    ///
    /// If the round does not ask for the same again, for which the host would block it `diverged`.
    pub fn run_interrupted(&self, input: impl Serialize, effects: usize) -> Trial {
        rounds::play(&self.step, &self.script, &json_of(&input), Some(effects))
    }

    /// Runs the step undisturbed, and then interrupted after each of its effects in turn.
    ///
    /// # Panics
    ///
    /// If an interruption changes the step's effects, calls or output.
    pub fn drill(&self, input: impl Serialize) -> Trial {
        let undisturbed = self.run(&input);
        for effects in 0..=undisturbed.effects.len() {
            let trial = self.run_interrupted(&input, effects);
            let trial = Trial { log: undisturbed.log.clone(), ..trial };
            assert_eq!(
                trial, undisturbed,
                "an interruption after {effects} effects changes the step"
            );
        }
        undisturbed
    }
}

fn json_of(value: &impl Serialize) -> String {
    encode("value", value).unwrap_or_else(|failure| panic!("{failure}"))
}
