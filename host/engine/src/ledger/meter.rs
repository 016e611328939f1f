//! A grant's `meter`. Each send counts for an estimate from before it leaves, and its answer
//! corrects that. So a send that is lost counts, also if its worker is lost with it.

use std::time::Duration;

use stepwell_rules::base::{Digest, text};
use stepwell_rules::effect::{Allowance, Answer, ErrorCode, Head, Meter};
use stepwell_rules::run::{Change, DelayCause, Exhausted, Level, Reason, Trouble};
use stepwell_sandbox::{Halt, clock};

use super::send::EffectSender;
use crate::store::Reservation;

/// For the commits around a send.
const MARGIN: Duration = Duration::from_secs(30);

/// What a send counts for, until its answer says.
pub struct Reserved {
    key: Digest,
    amount: f64,
}

impl<'a> EffectSender<'a, '_> {
    pub(super) fn meter(&self) -> Option<&'a Meter> {
        self.run.plan.grants.get(&self.call.grant)?.meter()
    }

    /// What to ask the grant's meter, if anything.
    pub(super) async fn reservation(&mut self) -> Result<Option<Reservation>, Halt> {
        let (effect, grant) = (&self.entry.effect, self.call.grant.clone());
        // A write in doubt must be settled whatever it costs, and has been counted.
        let Some((meter, delivery)) =
            self.meter().zip(self.delivery()).filter(|_| !(effect.write && effect.is_unsettled()))
        else {
            return Ok(None);
        };
        // What this attempt has counted so far must bear on the verdict.
        self.pending.commit().await?;
        let (key, until) = (effect.key, clock::now() + delivery.timeout + MARGIN);
        Ok(Some(Reservation { key, grant, meter: meter.clone(), until }))
    }

    /// Notes what the send counts for, or puts it off, or fails it at a cap.
    pub(super) fn heed_meter(&mut self, allowance: Allowance) -> Result<(), Halt> {
        let (key, grant) = (self.entry.effect.key, &self.call.grant);
        match allowance {
            Allowance::Reserved(amount) => self.reserved = Some(Reserved { key, amount }),
            Allowance::Undecided => {
                self.delay.meter_waits += 1;
                self.put_off(
                    clock::now() + Duration::from_millis(10 << self.delay.meter_waits.min(8)),
                    DelayCause::Rate,
                );
            }
            Allowance::Spent { key, used, cap } => {
                let message = format!(
                    "the meter of the grant `{grant}` is at {used}, and its cap is {key} = {cap}"
                );
                return Err(Trouble::new(Reason::Budget, message)
                    .because(&Exhausted::Meter(key.to_owned()))
                    .into());
            }
        }
        Ok(())
    }

    /// Counts nothing for a send that has not left, or that was turned away.
    pub(super) fn count_nothing(&mut self) {
        self.count(None, false);
    }

    pub(super) fn count_lost(&mut self) {
        self.count(None, true);
    }

    pub(super) fn count_answer(&mut self, answer: &Answer) {
        let Some(meter) = self.meter() else { return };
        let (report, is_success) = answer.metered_part().unwrap_or_default();
        let reported = meter.amount_in(report);
        if let Some(Reserved { amount, .. }) =
            self.reserved.as_ref().filter(|_| is_success && reported.is_none())
        {
            let (grant, fields) = (&self.call.grant, meter.fields.join("` or `"));
            let warning = format!(
                "the meter of the grant `{grant}` counts {amount} by estimate: the answer has no number at `{fields}`"
            );
            let (run, step) = (self.run.id, self.pending.step());
            tracing::warn!(%run, step, "{}", text::escape(&warning));
            self.pending.log(Level::Warn, &warning);
        }
        // A proxy that has timed out says nothing about the work behind it.
        let has_worked = matches!(
            answer.head,
            Head::Http { status: 408 | 504 | 524, .. }
                | Head::Error { code: ErrorCode::Unreadable, .. }
        );
        self.count(reported, is_success || has_worked);
    }

    /// With the next commit.
    fn count(&mut self, reported: Option<f64>, keeps_estimate: bool) {
        let reserved = self.reserved.take();
        if reserved.is_some() || reported.is_some() {
            let estimate =
                reserved.as_ref().filter(|_| keeps_estimate).map(|reserved| reserved.amount);
            let metered = Change::Metered {
                grant: self.call.grant.clone(),
                amount: reported.or(estimate).unwrap_or(0.0),
                is_reported: reported.is_some(),
                reservation: reserved.map(|reserved| reserved.key),
                at: clock::now(),
            };
            self.pending.add([metered], 0);
        }
    }
}
