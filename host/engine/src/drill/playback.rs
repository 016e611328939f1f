//! The recording as an outside world. Nothing in here can reach the real one.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use stepwell_rules::base::{Digest, Json, Timestamp};
use stepwell_rules::effect::{Answer, Call, ErrorCode, Head, Impact, Refusal};
use stepwell_rules::plan::Limits;
use stepwell_rules::run::{Checkpoint, Effect, EffectStatus, Ending, Launch, Step, Wake, Wakes};

use super::boundary::{Event, Place, Side};
use super::injector::FaultInjector;
use crate::effect::{Channel, Finding, Outside, Sent, Staging, Unopened};

pub struct Playback(pub Arc<FaultInjector>);

#[async_trait]
impl Outside for Playback {
    async fn open(&self, call: &Call, effect: &Effect) -> Result<Box<dyn Channel>, Unopened> {
        let (injector, place) = (&self.0, Place::of_effect(effect));
        injector.if_alive().await;
        let recorded = injector.recording.effect(&place);
        injector.state().checker.effect_begins(effect, call, recorded.map(|(effect, _)| effect));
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
                let (injector, call, answer) = (injector.clone(), call.clone(), answer.clone());
                Ok(Box::new(RecordedChannel { injector, place, call, key: effect.key, answer }))
            }
        }
    }

    fn watches_attempts(&self) -> bool {
        true
    }

    async fn stage(&self, launch: &Launch) -> Result<Staging> {
        let (injector, step) = (&self.0, &launch.step);
        injector.if_alive().await;
        injector.state().checker.round_begins(launch, &injector.recording);
        // The step was skipped, its check was waived, or the recording ends here. It may also
        // have failed, or have had another's result.
        let Some(take) = injector.recording.round(&step.path, step.round) else {
            return Ok(Staging::Omitted(match injector.recording.result(&step.path).cloned() {
                Some(Err(failure)) => Ending::Stopped(failure.into_trouble()),
                result => Ending::Done(result.and_then(Result::ok).unwrap_or_else(Json::null)),
            }));
        };
        let input = injector.recording.edited_input(&step.path).or(step.input.as_ref()).cloned();
        Ok(Staging::Recorded(Box::new(Launch {
            step: Step { cue: take.round.cue.clone(), input, ..step.clone() },
            key: if step.parent.is_some() && !step.role.is_check() { take.key } else { launch.key },
            plugin: take.plugin,
            history: take.history.clone(),
            clock: take.round.clock,
            seed: take.seed,
            limits: Limits { fuel: launch.limits.fuel.max(take.round.fuel), ..launch.limits },
            ..launch.clone()
        })))
    }

    /// Gives each wait a signal of its own, so that no other step can take it, and sends that.
    async fn review(&self, Launch { step, .. }: &Launch, ending: Ending) -> Result<Ending> {
        let injector = &self.0;
        injector.state().checker.round_ends(step, &ending, &injector.recording);
        let (sleep, state) = match ending {
            Ending::Again(checkpoint) if checkpoint.wakes == Wakes::OnSignal => {
                (checkpoint.sleep(), checkpoint.state)
            }
            // A script's next round is given its recorded events, so it waits for its calls alone.
            Ending::Again(checkpoint) if checkpoint.heap.is_some() => {
                let calls = checkpoint.calls().map(|(_, call)| call.clone());
                let waiting = Checkpoint::calling(Json::null(), calls);
                return Ok(Ending::Again(Checkpoint { heap: checkpoint.heap, ..waiting }));
            }
            ending => return Ok(ending),
        };
        let next = Place { round: step.round + 1, ..Place::of_round(step) };
        let Some(wake) = injector.recording.wake(&next) else {
            return Ok(Ending::Again(Checkpoint::sleeping(state, None)));
        };
        if let Wake::Signal(signal) = wake {
            injector.stepwell.signal(injector.id(), signal, Some(next.to_string())).await?.ok();
        }
        Ok(Ending::Again(Checkpoint::listening(state, vec![next.to_string()], sleep)))
    }

    fn answered_at(&self, step: &Step, ordinal: u32) -> Option<Timestamp> {
        let place = Place { ordinal: Some(ordinal), ..Place::of_round(step) };
        self.0.recording.effect(&place).map(|(_, answer)| answer.at)
    }
}

/// A channel that gives a recorded answer.
struct RecordedChannel {
    injector: Arc<FaultInjector>,
    place: Place,
    call: Call,
    key: Digest,
    answer: Answer,
}

#[async_trait]
impl Channel for RecordedChannel {
    async fn examine(&mut self, _: &Effect) -> Finding {
        if self.injector.state().checker.has_received(&self.place) {
            Finding::Landed
        } else {
            Finding::Absent
        }
    }

    async fn send(&mut self) -> Sent {
        let Self { injector, place, call, key, answer } = &*self;
        let impact =
            injector.recording.effect(place).map_or(Impact::None, |(effect, _)| effect.impact);
        let sent = async {
            injector.pass(place, Event::Send, Side::Before).await?;
            injector.state().checker.receive(place, *key, call, &injector.recording);
            injector.pass(place, Event::Send, Side::After).await
        };
        match sent.await {
            Ok(()) => {
                Sent::Answered { head: answer.head.clone(), body: answer.body.clone(), impact }
            }
            Err(error) => Sent::Lost(format!("{error:#}")),
        }
    }
}
