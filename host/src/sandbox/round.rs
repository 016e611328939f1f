//! One attempt at a round, in a fresh instance.
//!
//! The guest and the gate take turns on one task. While the gate works on an effect the guest is
//! not polled, so the guest can be dropped at any time, and an effect never is.

use std::pin::{Pin, pin};
use std::time::Duration;

use anyhow::Result;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};
use wasmtime::Store;

use super::Plugin;
use super::bindings::steps::{self, Failure, Outcome};
use super::contract::{context, ending_of};
use super::guest::{Guest, Message};
use super::trap::{self, LastWords};
use crate::ledger::{Gate, Halt, Leash};
use crate::run::{Attempt, Ending, Launch, Level, RunId};

/// How long log lines and reads wait for a commit to ride on before they get their own.
const FLUSH_DELAY: Duration = Duration::from_millis(200);

/// How a guest ended by itself.
enum Exit {
    Returned(Result<Outcome, Failure>),
    /// Before the round's fuel was set.
    FailedToStart(wasmtime::Error),
    Trapped(wasmtime::Error),
}

impl Plugin {
    /// Attempts a round of a step. An error means that nothing can be recorded.
    pub async fn attempt(
        &self,
        run: RunId,
        launch: &Launch,
        gate: Gate<'_>,
        leash: &Leash,
    ) -> Result<Attempt> {
        let Launch { clock, seed, limits, .. } = *launch;
        let (mut store, inbox) = Guest::store(self.pre.engine(), clock, seed, limits.memory)?;
        let mut host = Host { gate, inbox, last_words: LastWords::default() };
        let context = context(run, launch);
        let mut exit = host
            .serve(pin!(self.call(&mut store, &launch.task.export, &context, limits.fuel)), leash)
            .await;
        let burnt = limits.fuel.saturating_sub(store.get_fuel()?);
        drop(store);
        while let Ok(message) = host.inbox.try_recv() {
            let noted = host.note(message);
            exit = exit.and_then(|exit| noted.map(|()| exit));
        }

        let Host { mut gate, last_words, .. } = host;
        let trapped = |error, fuel| Ending::Stopped(trap::explain(&error, fuel, last_words));
        let (ending, fuel) = match exit {
            Ok(Exit::Returned(result)) => (gate.returned(ending_of(result)), burnt),
            Ok(Exit::Trapped(error)) => (trapped(error, Some(limits.fuel)), burnt),
            Ok(Exit::FailedToStart(error)) => (trapped(error, None), 0),
            Err(Halt::End(ending)) => (ending, 0),
            Err(Halt::Fault(error)) => return Err(error),
        };
        Ok(gate.close(ending, fuel))
    }

    async fn call(
        &self,
        store: &mut Store<Guest>,
        export: &str,
        context: &steps::Context,
        fuel: u64,
    ) -> Exit {
        let started = self.pre.instantiate_async(&mut *store).await;
        match started.and_then(|instance| store.set_fuel(fuel).map(|()| instance)) {
            Ok(instance) => {
                let returned =
                    instance.stepwell_plugin_steps().call_run(store, export, context).await;
                returned.map_or_else(Exit::Trapped, Exit::Returned)
            }
            Err(error) => Exit::FailedToStart(error),
        }
    }
}

struct Host<'a> {
    gate: Gate<'a>,
    inbox: UnboundedReceiver<Message>,
    last_words: LastWords,
}

enum Event {
    Message(Message),
    FlushDue,
    Exit(Exit),
}

impl Host<'_> {
    async fn serve(
        &mut self,
        mut guest: Pin<&mut impl Future<Output = Exit>>,
        leash: &Leash,
    ) -> Result<Exit, Halt> {
        let mut flush_at = None;
        loop {
            let event = leash.until_cut(async {
                tokio::select! {
                    biased;
                    () = sleep_until(flush_at.unwrap_or_else(Instant::now)), if flush_at.is_some() => Event::FlushDue,
                    Some(message) = self.inbox.recv() => Event::Message(message),
                    exit = &mut guest => Event::Exit(exit),
                }
            });
            match event.await? {
                Event::Exit(exit) => return Ok(exit),
                Event::FlushDue => {
                    self.gate.flush().await?;
                    flush_at = None;
                    continue;
                }
                Event::Message(Message::Effect(request, reply)) => {
                    reply.send(self.gate.call(request).await?).ok();
                }
                Event::Message(message) => self.note(message)?,
            }
            flush_at.get_or_insert_with(|| Instant::now() + FLUSH_DELAY);
        }
    }

    /// Takes in a message that needs no answer.
    fn note(&mut self, message: Message) -> Result<(), Halt> {
        match message {
            Message::Lease(name, hold) => self.gate.lease(name, hold)?,
            Message::Log(level, line) => {
                if level == Level::Error {
                    self.last_words.logged(&line);
                }
                self.gate.log(level, &line);
            }
            Message::Complaint(line) => {
                self.last_words.printed(&line);
                self.gate.log(Level::Warn, &line);
            }
            // The guest was cut as it asked.
            Message::Effect(..) => {}
        }
        Ok(())
    }
}
