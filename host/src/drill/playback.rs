//! The tape as an outside world. Nothing in here can reach the real one.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;

use super::boundary::{Event, Place, Side};
use super::rig::Rig;
use crate::base::{Digest, Json, Timestamp};
use crate::ledger::{Call, Channel, Finding, Outside, Refusal, Sent, Staging, Unopened};
use crate::plan::Limits;
use crate::run::{
    Answer, Effect, EffectStatus, Ending, ErrorCode, Head, Impact, Launch, Step, Wake,
};

pub struct Playback(pub Arc<Rig>);

#[async_trait]
impl Outside for Playback {
    async fn open(&self, call: &Call, effect: &Effect) -> Result<Box<dyn Channel>, Unopened> {
        let (rig, place) = (&self.0, Place::of_effect(effect));
        rig.if_alive().await;
        let recorded = rig.tape.effect(&place);
        rig.state().witness.effect_begins(effect, call, recorded.map(|(effect, _)| effect));
        match recorded {
            None => Err(Unopened::Refused(Refusal::new(
                ErrorCode::Failed,
                "the recording has no such effect",
            ))),
            Some((
                Effect { status: EffectStatus::Failed, .. },
                Answer { head: Head::Error { code, message }, .. },
            )) => Err(Unopened::Refused(Refusal {
                code: *code,
                message: message.clone(),
                shortage: None,
            })),
            Some((_, answer)) => {
                let (rig, call, answer) = (rig.clone(), call.clone(), answer.clone());
                Ok(Box::new(Echo { rig, place, call, key: effect.key, answer }))
            }
        }
    }

    async fn stage(&self, launch: &Launch) -> Result<Staging> {
        let (rig, step) = (&self.0, &launch.step);
        rig.if_alive().await;
        rig.state().witness.round_begins(launch, &rig.tape);
        // The step was skipped, its check was waived, or the recording ends here. A call may also
        // have failed, or have had another's result.
        let Some(take) = rig.tape.take(&step.path, step.round) else {
            return Ok(Staging::Omitted(match rig.tape.result(&step.path).cloned() {
                Some(Err(failure)) => Ending::Stopped(failure.into_trouble()),
                result => Ending::Done(result.and_then(Result::ok).unwrap_or_else(Json::null)),
            }));
        };
        let input = rig.tape.edited_input(&step.path).or(step.input.as_ref()).cloned();
        Ok(Staging::Recorded(Box::new(Launch {
            step: Step { cue: take.round.cue.clone(), input, ..step.clone() },
            key: if step.role().is_call() { take.key } else { launch.key },
            plugin: take.plugin,
            clock: take.round.clock,
            seed: take.seed,
            limits: Limits { fuel: launch.limits.fuel.max(take.round.fuel), ..launch.limits },
            ..launch.clone()
        })))
    }

    /// Gives each wait a signal of its own, so that no other step can take it, and sends that.
    async fn review(&self, Launch { step, .. }: &Launch, ending: Ending) -> Result<Ending> {
        let rig = &self.0;
        rig.state().witness.round_ends(step, &ending, &rig.tape);
        let Ending::Again { state, sleep, signals: Some(_) } = ending else { return Ok(ending) };
        let next = Place { round: step.round + 1, ..Place::of_round(step) };
        let Some(wake) = rig.tape.wake(&next) else {
            return Ok(Ending::Again { state, sleep: None, signals: None });
        };
        if let Wake::Signal(signal) = wake {
            rig.control.signal(rig.id(), signal, Some(next.to_string())).await?.ok();
        }
        Ok(Ending::Again { state, sleep, signals: Some(vec![next.to_string()]) })
    }

    fn answered_at(&self, step: &Step, ordinal: u32) -> Option<Timestamp> {
        let place = Place { ordinal: Some(ordinal), ..Place::of_round(step) };
        self.0.tape.effect(&place).map(|(_, answer)| answer.at)
    }
}

/// A channel that gives a recorded answer.
struct Echo {
    rig: Arc<Rig>,
    place: Place,
    call: Call,
    key: Digest,
    answer: Answer,
}

#[async_trait]
impl Channel for Echo {
    async fn examine(&mut self, _: &Effect) -> Finding {
        if self.rig.state().witness.has_received(&self.place) {
            Finding::Landed
        } else {
            Finding::Absent
        }
    }

    async fn send(&mut self) -> Sent {
        let Self { rig, place, call, key, answer } = &*self;
        let impact = rig.tape.effect(place).map_or(Impact::None, |(effect, _)| effect.impact);
        let sent = async {
            rig.pass(place, Event::Send, Side::Before).await?;
            rig.state().witness.receive(place, *key, call, &rig.tape);
            rig.pass(place, Event::Send, Side::After).await
        };
        match sent.await {
            Ok(()) => {
                Sent::Answered { head: answer.head.clone(), body: answer.body.clone(), impact }
            }
            Err(error) => Sent::Lost(format!("{error:#}")),
        }
    }
}
