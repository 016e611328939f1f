//! Says why a guest stopped without returning.

use std::collections::VecDeque;

use wasmtime::{Error, Trap, WasmBacktrace};

use super::guest::{CALL_BYTES, STARTUP_FUEL};
use super::memory::OutOfMemory;
use crate::base::caps::OverCap;
use crate::base::text;
use crate::base::units::Size;
use crate::run::{Reason, Trouble};

const SHOWN_FRAMES: usize = 12;
const FRAME_BYTES: usize = 200;
const STDERR_LINES: usize = 6;

/// What a guest said last on its error channels. If it traps, that is its panic message.
#[derive(Default)]
pub struct LastWords(VecDeque<String>);

impl LastWords {
    /// A log message at the error level, which stands alone.
    pub fn logged(&mut self, message: &str) {
        self.0 = [text::clip(message, 2000).into_owned()].into();
    }

    /// A line of stderr, which goes with the few before it.
    pub fn printed(&mut self, line: &str) {
        if self.0.len() == STDERR_LINES {
            self.0.pop_front();
        }
        self.0.push_back(text::clip(line, 500).into_owned());
    }
}

/// `fuel` is the round's, or `None` if the guest was still starting up.
pub fn explain(error: &Error, fuel: Option<u64>, last_words: LastWords) -> Trouble {
    let cause = error.root_cause().to_string();
    let (reason, message) = match (error.downcast_ref::<Trap>(), fuel) {
        (Some(Trap::OutOfFuel), Some(fuel)) => {
            (Reason::OutOfFuel, format!("the round used all of its `fuel`, which is {fuel}"))
        }
        (Some(Trap::OutOfFuel), None) => (
            Reason::Limit,
            format!("the plugin used more than the cap of {STARTUP_FUEL} fuel to start"),
        ),
        _ if error.is::<OutOfMemory>() => (Reason::Memory, cause),
        _ if error.is::<OverCap>() => (Reason::Limit, cause),
        // wasmtime keeps this error's type to itself.
        _ if cause.starts_with("too much data is being copied") => {
            let cap = Size(CALL_BYTES as u64);
            (Reason::Limit, format!("the step handed over more than the cap of {cap} in one call"))
        }
        _ => {
            let lines: Vec<String> = last_words.0.into_iter().chain([cause]).collect();
            (Reason::Trap, lines.join("\n"))
        }
    };
    let frames = error.downcast_ref::<WasmBacktrace>().map(frames).unwrap_or_default();
    Trouble::new(reason, message + &frames)
}

/// A line for each frame, innermost first, from the code that panicked on.
fn frames(backtrace: &WasmBacktrace) -> String {
    // Only the text form has demangled names. Its frames read `3: 0x1a2b - module!function`.
    let text = backtrace.to_string();
    let frames: Vec<(&str, &str)> = (text.lines())
        .filter_map(|line| {
            let (place, name) = line.split_once(" - ")?;
            Some((name.split_once('!')?.1, place.split_whitespace().last()?))
        })
        .collect();
    let is_machinery = |(name, _): &(&str, &str)| name.contains("::panicking::");
    let own = frames.iter().rposition(is_machinery).map_or(0, |last| last + 1);
    let line = |(name, offset): &(&str, &str)| {
        format!("\n  at {} ({offset})", text::clip(name, FRAME_BYTES))
    };
    frames[own..].iter().take(SHOWN_FRAMES).map(line).collect()
}
