//! One attempt at a round of a script: it is told what has happened, and its requests are made
//! until it returns or has to wait.
//!
//! Where a round ends depends only on what is recorded, so every attempt ends it in the same place.

use std::mem;
use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use stepwell_rules::base::caps::Caps;
use stepwell_rules::base::{Digest, Json, Timestamp};
use stepwell_rules::effect::{Answer, Request};
use stepwell_rules::run::{
    Attempt, Checkpoint, Ending, Event, Happened, HeapDelta, Hold, Launch, Level, Opening, Reason,
    RunId, Trouble, Wakes,
};
use tokio::time::Instant;

use super::Script;
use super::heap::{self, Delta};
use super::instance::explain;
use super::protocol::{Ask, End, LeaseChange, Message, News, Parts, Reply, Wanted, millis};
use super::warm::Warm;
use crate::bindings::steps::{Failure, SignalWait};
use crate::contract::{check_signal_wait, document, failed};
use crate::memory::shortage_behind;
use crate::round::FLUSH_DELAY;
use crate::time_slice::in_time_slices;
use crate::{Gate, Halt, Share, trap};

// A round that has come this far is checkpointed before its next request.
const LONG_EFFECTS: usize = 100;
const LONG_BYTES: usize = 8 << 20;
const LONG_TIME: Duration = Duration::from_secs(10);
const LONG_FUEL: u64 = 1_000_000_000;
const HELD_LINES: usize = 1000;
/// An instance is not kept for a sleep that is longer.
const WARM_SLEEP: Duration = Duration::from_secs(1);

const NEVER_SETTLES: &str = "the script waits for a promise that can never settle: it has no request, call, timer or signal open";

pub(super) struct Round<'a, G> {
    script: &'a Script,
    share: &'a Share,
    run: RunId,
    pub launch: &'a Launch,
    pub caps: Caps,
    pub gate: &'a mut G,
    warm: Warm,
    /// Set while it catches up, to what it has logged since it last got a recorded answer.
    pub held_lines: Option<Vec<(Level, String)>>,
    /// The script's time.
    now: Timestamp,
    effects: usize,
    answer_bytes: usize,
    flushed_at: Instant,
}

impl Script {
    pub async fn attempt(
        &self,
        share: &Share,
        run: RunId,
        launch: &Launch,
        mut gate: impl Gate,
    ) -> Result<Attempt> {
        let (began, caps) = (Instant::now(), gate.plan().caps);
        let warm = match self.restore(share, launch, caps).await {
            Ok(warm) => warm,
            Err(ending) => return Ok(gate.close(ending)),
        };
        let mut round = Round {
            script: self,
            share,
            run,
            launch,
            caps,
            gate: &mut gate,
            warm,
            held_lines: None,
            now: launch.clock,
            effects: 0,
            answer_bytes: 0,
            flushed_at: began,
        };
        let played = round.play().await;
        let (burnt, warm) = (round.burnt(), round.warm);
        let (ending, fuel) = match played {
            Ok(ending) => (gate.returned(ending), burnt),
            Err(Halt::End(Ending::Stopped(trouble))) => (Ending::Stopped(trouble), burnt),
            Err(Halt::End(ending)) => (ending, 0),
            Err(Halt::Fault(error)) => return Err(error),
        };
        if let Ending::Again(checkpoint @ Checkpoint { heap: Some(delta), .. }) = &ending
            && may_wake_soon(checkpoint)
        {
            share.warm.keep(launch, delta.bytes.clone(), warm);
        }
        Ok(Attempt { fuel, took: began.elapsed(), ..gate.close(ending) })
    }

    /// An instance with the heap that the round begins with.
    async fn restore(&self, share: &Share, launch: &Launch, caps: Caps) -> Result<Warm, Ending> {
        let heap = if launch.history.is_some() { &[][..] } else { &launch.step.heap };
        if let Some(warm) = share.warm.take(launch).filter(|_| !heap.is_empty()) {
            return Ok(warm);
        }
        let trapped = |error| self.trapped(&error, None, &caps);
        let stop = |reason, why| {
            Ending::Stopped(Trouble::new(reason, format!("the script's checkpoint {why}")))
        };
        let damaged = || stop(Reason::Trap, "is damaged");
        let mut instance = self.instantiate(launch.limits.memory, caps).await.map_err(trapped)?;
        for bytes in heap {
            let delta = Delta::read(bytes).ok_or_else(damaged)?;
            if delta.script != launch.plugin {
                return Err(stop(Reason::Diverged, "is that of other code"));
            }
            delta.apply(instance.heap_mut(delta.size).map_err(trapped)?).ok_or_else(damaged)?;
        }
        Ok(Warm { saved: (!heap.is_empty()).then(|| instance.heap().to_vec()), instance })
    }

    fn trapped(&self, error: &wasmtime::Error, fuel: Option<u64>, caps: &Caps) -> Ending {
        match shortage_behind(error) {
            Some(shortage) => trap::short_of(shortage, "the step"),
            None => Ending::Stopped(explain(error, fuel, caps, &self.host_caps)),
        }
    }
}

fn may_wake_soon(checkpoint: &Checkpoint) -> bool {
    let is_long = |opening: &Opening| match opening {
        Opening::Timer(sleep) => *sleep > WARM_SLEEP,
        Opening::Signal(_) => true,
        Opening::Call(_) => false,
    };
    checkpoint.wakes == Wakes::After(0)
        || checkpoint.opens.is_empty()
        || !checkpoint.opens.iter().all(is_long)
}

impl<G: Gate> Round<'_, G> {
    async fn play(&mut self) -> Result<Ending, Halt> {
        let Launch { step, history, limits, clock, seed, .. } = self.launch;
        self.warm.instance.store.set_fuel(limits.fuel).map_err(anyhow::Error::from)?;
        let mut reply = match history {
            Some(history) => self.catch_up(history).await?,
            None if step.heap.is_empty() => self.start(*clock, *seed).await?,
            None => self.wake().await?,
        };
        loop {
            if let Some(ending) = self.ending(&mut reply) {
                return Ok(ending);
            }
            // Requests must not keep a script from hearing of its calls and signals.
            let gives_way = self.effects > 0 && (reply.has_opened || self.is_long());
            if reply.has_unopened || !reply.has_requests || gives_way {
                let needs_nothing = reply.has_returned || reply.has_requests;
                return self.suspend(if needs_nothing { 0 } else { 1 }).await.map(Ending::Again);
            }
            let effect = |ask: Ask| match (ask.id, ask.wanted(&reply.parts, &self.caps)) {
                (id, Wanted::Effect(request)) => Some((id, request)),
                _ => None,
            };
            let (ids, requests): (Vec<_>, _) = reply.asks.into_iter().filter_map(effect).unzip();
            let mut answers: Vec<_> = ids.into_iter().zip(self.perform(requests).await?).collect();
            answers.sort_by_key(|(_, answer)| answer.at);
            let (mut news, mut parts) = (Vec::new(), Parts::default());
            for (id, answer) in answers {
                self.now = self.now.max(answer.at);
                news.push(News::Tick { at: millis(answer.at) });
                news.push(News::Answer { id, answer: parts.answer(&answer) });
            }
            reply = self.tell(news, parts).await?;
        }
    }

    /// How the step has ended, if it has.
    pub fn ending(&self, reply: &mut Reply) -> Option<Ending> {
        let failure = |message| Failure { message, retry: false, data: None };
        let is_stuck =
            !(reply.has_requests || reply.has_unopened || reply.has_opened || reply.has_timer);
        let failure = match (reply.refusal.take(), reply.end.take()) {
            (Some(message), _) => failure(message),
            (_, Some(End::Failure { message, retry, data })) => Failure { message, retry, data },
            (_, Some(End::Output { output })) => {
                let output = document(
                    "output",
                    &reply.parts.text(Some(output)),
                    self.caps.output,
                    &self.caps,
                );
                return Some(output.map_or_else(Ending::Stopped, Ending::Done));
            }
            (None, None) if is_stuck => failure(NEVER_SETTLES.to_owned()),
            (None, None) => return None,
        };
        Some(failed(failure, &self.caps))
    }

    fn burnt(&self) -> u64 {
        self.launch.limits.fuel.saturating_sub(self.warm.instance.store.get_fuel().unwrap_or(0))
    }

    fn is_long(&self) -> bool {
        self.effects >= LONG_EFFECTS
            || self.answer_bytes >= LONG_BYTES
            || self.now - self.launch.clock >= LONG_TIME
            || self.burnt() >= LONG_FUEL
    }

    pub async fn start(&mut self, now: Timestamp, seed: Digest) -> Result<Reply, Halt> {
        let (Launch { step, task, key, .. }, mut parts) = (self.launch, Parts::default());
        let message = Message::Start {
            name: &task.export,
            identity: json!({ "run": self.run, "step": step.path, "key": key, "tools": task.tools }),
            input: parts.add(step.input.as_ref().map_or("null", Json::as_str).to_owned()),
            seed: parts.add(seed.0.to_vec()),
            now: millis(now),
            announces: self.held_lines.is_some(),
        };
        self.send(message, parts).await
    }

    async fn wake(&mut self) -> Result<Reply, Halt> {
        let (cue, at, mut parts) = (&self.launch.step.cue, millis(self.now), Parts::default());
        let mut news = vec![News::Clock { at }];
        news.extend(cue.expired_leases.iter().map(|name| News::Expired { name }));
        let events = cue.wake.events();
        news.extend(events.iter().map(|&Event { ticket, ref happened }| match happened {
            Happened::Timer => News::Timer,
            Happened::Signal(signal) => {
                News::Event { ticket, answer: parts.result(&Ok(signal.payload.clone())) }
            }
            Happened::Call(result) => News::Event { ticket, answer: parts.result(result) },
        }));
        news.push(News::Tick { at });
        self.tell(news, parts).await
    }

    pub async fn perform(&mut self, requests: Vec<Request>) -> Result<Vec<Answer>, Halt> {
        if self.flushed_at.elapsed() >= FLUSH_DELAY {
            self.gate.flush().await?;
            self.flushed_at = Instant::now();
        }
        let answers = self.gate.call_all(requests).await?;
        self.effects += answers.len();
        self.answer_bytes += answers.iter().map(Answer::weight).sum::<usize>();
        Ok(answers)
    }

    pub async fn tell(&mut self, news: Vec<News<'_>>, parts: Parts) -> Result<Reply, Halt> {
        self.send(Message::Tell { news, announces: self.held_lines.is_some() }, parts).await
    }

    pub async fn send(&mut self, message: Message<'_>, parts: Parts) -> Result<Reply, Halt> {
        let sent = {
            let turn = pin!(self.warm.instance.send(message, parts));
            self.gate.until_cut(in_time_slices(turn, &self.share.threads)).await
        };
        let lines = mem::take(&mut self.warm.instance.store.data_mut().lines);
        match &mut self.held_lines {
            Some(held) => held.extend(lines.into_iter().take(HELD_LINES - held.len())),
            None => lines.iter().for_each(|(level, line)| self.gate.log(*level, line)),
        }
        let fuel = Some(self.launch.limits.fuel);
        let mut reply =
            sent?.map_err(|error| Halt::End(self.script.trapped(&error, fuel, &self.caps)))?;
        for LeaseChange { name, expires_at, renewable } in reply.leases.drain(..) {
            self.caps.lease_name.check("the name of a lease", name.len()).map_err(Trouble::from)?;
            let hold =
                |at| Hold { expires_at: Timestamp(0) + Duration::from_millis(at), renewable };
            self.gate.lease(name, expires_at.map(hold)).await?;
        }
        Ok(reply)
    }

    /// The checkpoint of a script that goes on when `count` of its waits have ended.
    async fn suspend(&mut self, count: u32) -> Result<Checkpoint, Halt> {
        let Reply { refusal, opens: asks, sleep_ms, drops, parts, .. } =
            self.send(Message::Suspend, Parts::default()).await?;
        let broken =
            |why: &str| Halt::blocked(Reason::Trap, format!("the script cannot be saved: {why}"));
        if let Some(why) = refusal {
            return Err(broken(&why));
        }
        let (mut opens, mut names) = (Vec::new(), Vec::new());
        for ask in asks {
            opens.push(match ask.wanted(&parts, &self.caps) {
                Wanted::Call(call) => Opening::Call(call),
                Wanted::Signal(name) => {
                    names.push(name.clone());
                    Opening::Signal(vec![name])
                }
                Wanted::Effect(_) => return Err(broken("an effect is among its waits")),
            });
        }
        check_signal_wait(&SignalWait { names, timeout_ms: Some(0) }, &self.caps)?;
        opens.extend(sleep_ms.map(|ms| Opening::Timer(Duration::from_millis(ms))));
        Ok(Checkpoint {
            state: Json::null(),
            heap: Some(self.save()),
            opens,
            drops,
            wakes: Wakes::After(count),
        })
    }

    fn save(&mut self) -> HeapDelta {
        let (Warm { instance, saved }, Launch { plugin, step, .. }) = (&mut self.warm, self.launch);
        let now = instance.heap();
        let Some(before) = saved.as_mut().filter(|_| !HeapDelta::is_base_due(&step.heap)) else {
            now.clone_into(saved.get_or_insert_default());
            let bytes = heap::difference(*plugin, &self.script.image, now).into();
            return HeapDelta { is_base: true, bytes };
        };
        let bytes = heap::difference(*plugin, before, now);
        // That touches only what has changed, which a copy would not.
        before.resize(now.len(), 0);
        Delta::read(&bytes).and_then(|delta| delta.apply(before));
        HeapDelta { is_base: false, bytes: bytes.into() }
    }
}
