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
        rig.state().witness.effect_begins(&place, call, recorded.map(|(effect, _)| effect));
        match recorded {
            None => Err(Unopened::Refused(Refusal::new(
                ErrorCode::Failed,
                "the recording has no such effect",
            ))),
            Some((
                Effect { status: EffectStatus::Failed, .. },
                Answer { head: Head::Error { code, message }, .. },
            )) => Err(Unopened::Refused(Refusal { code: *code, message: message.clone() })),
            Some((Effect { impact, .. }, answer)) => {
                let (rig, call, answer) = (rig.clone(), call.clone(), answer.clone());
                Ok(Box::new(Echo { rig, place, call, key: effect.key, answer, impact: *impact }))
            }
        }
    }

    async fn stage(&self, launch: &Launch) -> Result<Staging> {
        let (rig, step) = (&self.0, &launch.step);
        rig.if_alive().await;
        // The step was skipped, its check was waived, or the recording ends here.
        let Some(take) = rig.tape.take(&step.path, step.round) else {
            return Ok(Staging::Omitted(Ending::Done(Json::null())));
        };
        rig.state().witness.round_begins(launch, take);
        // Sent early, so that it is there whenever the wait begins.
        if let Some(Wake::Signal(signal)) =
            rig.tape.take(&step.path, step.round + 1).map(|next| &next.round.cue.wake)
        {
            let id = Place::of_round(step).to_string();
            rig.control.signal(rig.id(), signal.clone(), Some(id)).await?.ok();
        }
        Ok(Staging::Recorded(Box::new(Launch {
            step: Step { cue: take.round.cue.clone(), ..step.clone() },
            plugin: take.plugin,
            clock: take.round.clock,
            seed: take.seed,
            limits: Limits { fuel: launch.limits.fuel.max(take.round.fuel), ..launch.limits },
            ..launch.clone()
        })))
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
    impact: Impact,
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
        let Self { rig, place, call, key, answer, impact } = &*self;
        let sent = async {
            rig.pass(place, Event::Send, Side::Before).await?;
            rig.state().witness.receive(place, *key, call, *impact);
            rig.pass(place, Event::Send, Side::After).await
        };
        match sent.await {
            Ok(()) => Sent::Answered {
                head: answer.head.clone(),
                body: answer.body.clone(),
                impact: *impact,
            },
            Err(error) => Sent::Lost(format!("{error:#}")),
        }
    }
}
