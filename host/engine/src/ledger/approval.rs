//! Holds a write under a grant with `approve`, until an operator has decided on its very bytes.

use stepwell_rules::base::{Digest, Timestamp};
use stepwell_rules::effect::{ErrorCode, Refusal, RequestHead};
use stepwell_rules::run::{Delay, DelayCause, EffectStatus, Ending, HeldWrite, Reason};
use stepwell_sandbox::{Halt, clock};

use super::send::EffectSender;

impl EffectSender<'_, '_> {
    /// Gives the refusal of a write that is denied, and parks the round for one that is undecided.
    pub(super) fn check_approval(&mut self) -> Result<Option<Refusal>, Halt> {
        let (plan, name) = (&self.run.plan, &self.call.grant);
        if matches!(self.delay.cause, DelayCause::Approval(_)) {
            self.delay = Delay { ordinal: self.delay.ordinal, ..Delay::default() };
        }
        let Some(approval) = plan.held_grants.get(name).filter(|_| self.call.needs_intent()) else {
            return Ok(None);
        };
        // The request's hash leaves out all that the grant adds, such as the host.
        let grant = serde_json::to_vec(&plan.grants.get(name)).map_err(anyhow::Error::from)?;
        let effect = &mut self.entry.effect;
        let write =
            HeldWrite { key: effect.key, seal: Digest::of_parts([&effect.request.0[..], &grant]) };
        let denied =
            |why: &str| Ok(Some(Refusal::new(ErrorCode::Denied, format!("the write is {why}"))));
        if let Some(decision) = self.decisions.iter().find(|decision| decision.write == write) {
            return decision.denial.as_deref().map_or(Ok(None), denied);
        }
        let last_seal = effect.head.as_ref().and_then(|head| head.seal);
        // To hold a write in doubt would be to forget that it may have happened.
        if effect.write && effect.is_unsettled() {
            if last_seal == Some(write.seal) {
                return Ok(None);
            }
            let why = format!(
                "write {} is in doubt, and has not been approved under its grant as that is now",
                effect.key.short()
            );
            self.record();
            return Err(Halt::blocked(Reason::InDoubt, why));
        }
        if effect.status != EffectStatus::Held || last_seal != Some(write.seal) {
            let body = self.call.body();
            effect.head = Some(
                RequestHead { seal: Some(write.seal), ..self.call.head(effect.key, &body) }.into(),
            );
            (effect.status, effect.at, effect.note, effect.body) =
                (EffectStatus::Held, clock::now(), None, Some(body));
            self.record();
        }
        let until = approval.within.map_or(Timestamp::LAST, |within| self.entry.effect.at + within);
        if until <= clock::now() {
            return denied(&approval.lapse_message());
        }
        Err(Halt::End(Ending::Parked(vec![Delay {
            cause: DelayCause::Approval(write),
            until,
            ..self.delay
        }])))
    }
}
