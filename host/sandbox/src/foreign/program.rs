//! A `wasi:cli/run` program: the input is its stdin, and its stdout is the output.

use bytes::Bytes;
use serde_json::Value;
use stepwell_rules::base::Json;
use stepwell_rules::plan::Export;
use stepwell_rules::run::{Ending, Reason, Trouble};
use wasmtime::component::{Instance, InstancePre};
use wasmtime::{Result, Store};
use wasmtime_wasi::I32Exit;
use wasmtime_wasi::p2::bindings::CommandIndices;

use crate::contract::document;
use crate::guest::Guest;
use crate::wasi::{Outlet, Spool};

pub enum Returned {
    Ending(Ending),
    /// A program has failed, as this says. Why it did is on its stderr.
    Failed(String),
}

pub struct Program(CommandIndices);

impl Program {
    pub const STEP: &str = "run";

    pub fn find(pre: &InstancePre<Guest>) -> Option<Self> {
        CommandIndices::new(pre).ok().map(Self)
    }

    pub fn export() -> Export {
        let summary =
            "A program. It gets the input as JSON on stdin, and its stdout is the output.";
        Export { summary: summary.to_owned(), ..Export::default() }
    }

    pub fn connect(guest: &mut Guest, input: &Json) {
        let stdout =
            Outlet::new(Spool::new("the program's stdout", guest.caps.output, Default::default()));
        guest.wasi.pipes = Some((Bytes::copy_from_slice(input.as_str().as_bytes()), stdout));
    }

    pub async fn run(&self, store: &mut Store<Guest>, instance: &Instance) -> Result<Returned> {
        let status =
            match self.0.load(&mut *store, instance)?.wasi_cli_run().call_run(&mut *store).await {
                Ok(result) => i32::from(result.is_err()),
                Err(error) => error.downcast::<I32Exit>()?.0,
            };
        if status != 0 {
            return Ok(Returned::Failed(format!("the program exited with status {status}")));
        }
        let guest = store.data();
        let stdout =
            guest.wasi.pipes.as_ref().map(|(_, stdout)| stdout.sink().take()).unwrap_or_default();
        let output = |text: &str| document("output", text, guest.caps.output, &guest.caps);
        let ending = match str::from_utf8(&stdout) {
            Ok("") => Ok(Json::null()),
            Ok(text) => output(text).or_else(|trouble| match trouble.reason {
                Reason::BadOutput => output(&Value::from(text).to_string()),
                _ => Err(trouble),
            }),
            Err(_) => Err(Trouble::new(Reason::BadOutput, "the program's stdout is not UTF-8")),
        };
        Ok(Returned::Ending(ending.map_or_else(Ending::Stopped, Ending::Done)))
    }
}
