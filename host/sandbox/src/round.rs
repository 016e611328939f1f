//! One attempt at a round of a component, in a fresh instance.
//!
//! The guest and the gate take turns on one task. While the gate works on an effect the guest is
//! not polled, so the guest can be dropped at any time, and an effect never is.

use std::pin::{Pin, pin};
use std::time::Duration;

use anyhow::Result;
use stepwell_rules::base::Json;
use stepwell_rules::base::shortage::Shortage;
use stepwell_rules::run::{Attempt, Ending, Launch, Level, Reason, RunId, Trouble};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};
use wasmtime::Store;

use super::contract::{context, ending_of};
use super::foreign::Returned;
use super::guest::Guest;
use super::plugin::{Entry, Linked};
use super::trap::{self, RecentErrors};
use super::{Share, host_calls};
use crate::guest_call::GuestCall;
use crate::instance::Setting;
use crate::memory::shortage_behind;
use crate::std_imports;
use crate::time_slice::in_time_slices;
use crate::{Gate, Halt};

/// How long log lines and reads wait for a commit to ride on before they get their own.
pub const FLUSH_DELAY: Duration = Duration::from_millis(200);

/// How a guest ended by itself.
enum Exit {
    Returned(Ending),
    /// A program has failed, as this says.
    Failed(String),
    /// Before the round's fuel was set.
    FailedToStart(wasmtime::Error),
    Trapped(wasmtime::Error),
    Shortage(Shortage),
}

impl Exit {
    /// `blame` is for an error that is the guest's doing.
    fn of(error: wasmtime::Error, blame: fn(wasmtime::Error) -> Self) -> Self {
        shortage_behind(&error).map_or_else(|| blame(error), Self::Shortage)
    }
}

impl Linked {
    pub async fn attempt(
        &self,
        share: &Share,
        run: RunId,
        launch: &Launch,
        gate: impl Gate,
    ) -> Result<Attempt> {
        let (&Launch { clock, seed, limits, is_first, .. }, caps) = (launch, gate.plan().caps);
        let began = Instant::now();
        let toolbox = Some((launch.task.clone(), gate.plan().clone()));
        let setting = Setting {
            clock,
            seed,
            is_first,
            memory: limits.memory,
            host_caps: self.host_caps.clone(),
            caps,
            toolbox,
        };
        let (mut store, inbox) = Guest::store(self.pre.engine(), setting)?;
        let mut host = Host { gate, inbox, recent_errors: RecentErrors::default() };
        let mut exit = {
            let guest = pin!(self.call(&mut store, run, launch));
            host.serve(share, pin!(in_time_slices(guest, &share.threads))).await
        };
        let burnt = limits.fuel.saturating_sub(store.get_fuel()?);
        let (has_unsent, refusal) =
            (store.data().wasi.http.has_unsent(), store.into_data().wasi.http.last_refusal);
        while let Ok(message) = host.inbox.try_recv() {
            let noted = host.note(message).await;
            exit = exit.and_then(|exit| noted.map(|()| exit));
        }

        let Host { mut gate, recent_errors, .. } = host;
        if has_unsent && matches!(exit, Ok(Exit::Returned(_))) {
            gate.log(
                Level::Warn,
                "a request was not sent, because the step returned before its body was finished",
            );
        }
        let (mut ending, fuel) = match exit {
            Ok(Exit::Returned(ending)) => (gate.returned(ending), burnt),
            Ok(Exit::Failed(how)) => (
                gate.returned(Ending::Stopped(Trouble::new(
                    Reason::Error,
                    recent_errors.before(how),
                ))),
                burnt,
            ),
            Ok(Exit::Trapped(error)) => (
                Ending::Stopped(trap::explain(
                    &error,
                    Some(limits.fuel),
                    &caps,
                    &self.host_caps,
                    recent_errors,
                )),
                burnt,
            ),
            Ok(Exit::FailedToStart(error)) => (
                Ending::Stopped(trap::explain(&error, None, &caps, &self.host_caps, recent_errors)),
                0,
            ),
            Ok(Exit::Shortage(shortage)) => (trap::short_of(shortage, "the step"), 0),
            Err(Halt::End(ending)) => (ending, 0),
            Err(Halt::Fault(error)) => return Err(error),
        };
        // The errors of `wasi:http` have no room for a cause, so the step could not pass this on.
        if let (Ending::Stopped(trouble) | Ending::Retry(trouble), Some(refusal)) =
            (&mut ending, refusal)
        {
            trouble.message += &format!("\nits latest request was refused: {refusal}");
        }
        Ok(Attempt { fuel, took: began.elapsed(), ..gate.close(ending) })
    }

    async fn call(&self, store: &mut Store<Guest>, run: RunId, launch: &Launch) -> Exit {
        let (export, null) = (&launch.task.export, Json::null());
        let input = launch.step.input.as_ref().unwrap_or(&null);
        if let Entry::Foreign(foreign) = &self.entry {
            foreign.prepare(store.data_mut(), export, input);
        }
        let started = self.pre.instantiate_async(&mut *store).await;
        let instance = match started
            .and_then(|instance| host_calls::refuel(store, launch.limits.fuel).map(|()| instance))
        {
            Ok(instance) => instance,
            Err(error) => return Exit::of(error, Exit::FailedToStart),
        };
        let called = async {
            Ok(match &self.entry {
                Entry::Steps(indices) => {
                    let (plugin, context) =
                        (indices.load(&mut *store, &instance)?, context(run, launch));
                    let result = plugin
                        .stepwell_plugin_steps()
                        .call_run(&mut *store, export, &context)
                        .await?;
                    Exit::Returned(ending_of(result, &store.data().caps))
                }
                Entry::Foreign(foreign) => {
                    match foreign.call(store, &instance, export, input).await? {
                        Returned::Ending(ending) => Exit::Returned(ending),
                        Returned::Failed(how) => Exit::Failed(how),
                    }
                }
            })
        };
        called.await.unwrap_or_else(|error| Exit::of(error, Exit::Trapped))
    }
}

struct Host<G> {
    gate: G,
    inbox: UnboundedReceiver<GuestCall>,
    recent_errors: RecentErrors,
}

enum Event {
    GuestCall(GuestCall),
    FlushDue,
    Exit(Exit),
}

impl<G: Gate> Host<G> {
    async fn serve(
        &mut self,
        share: &Share,
        mut guest: Pin<&mut impl Future<Output = Exit>>,
    ) -> Result<Exit, Halt> {
        let mut flush_at = None;
        loop {
            let event = self.gate.until_cut(async {
                tokio::select! {
                    biased;
                    () = sleep_until(flush_at.unwrap_or_else(Instant::now)), if flush_at.is_some() => Event::FlushDue,
                    Some(message) = self.inbox.recv() => Event::GuestCall(message),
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
                Event::GuestCall(GuestCall::Effect(request, reply)) => {
                    // Boxed, so that a round without effects does not carry this large future.
                    reply.send(Box::pin(self.gate.call(request)).await?).ok();
                }
                Event::GuestCall(GuestCall::Misfit { schema, value, reply }) => {
                    let checked = Box::pin(std_imports::misfit(
                        share,
                        &self.gate.plan().caps,
                        &schema,
                        &value,
                    ));
                    reply.send(self.gate.until_cut(checked).await??).ok();
                }
                Event::GuestCall(message) => self.note(message).await?,
            }
            flush_at.get_or_insert_with(|| Instant::now() + FLUSH_DELAY);
        }
    }

    /// Takes in a message that needs no answer.
    async fn note(&mut self, message: GuestCall) -> Result<(), Halt> {
        match message {
            GuestCall::Lease(name, hold) => self.gate.lease(name, hold).await?,
            GuestCall::Log(level, line) => {
                if level == Level::Error {
                    self.recent_errors.logged(&line);
                }
                self.gate.log(level, &line);
            }
            GuestCall::Stderr(line) => {
                self.recent_errors.printed(&line);
                self.gate.log(Level::Warn, &line);
            }
            // The guest was cut as it asked.
            GuestCall::Effect(..) | GuestCall::Misfit { .. } => {}
        }
        Ok(())
    }
}
