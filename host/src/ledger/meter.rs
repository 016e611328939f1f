//! A grant's `meter`: nothing is sent once a cap is reached, and every answer is counted.

use super::Halt;
use super::courier::Courier;
use crate::base::{Timestamp, text};
use crate::plan::Meter;
use crate::run::{Answer, Change, Exhausted, Head, Level, Reason, Trouble};

impl<'a> Courier<'a, '_> {
    fn meter(&self) -> Option<&'a Meter> {
        self.link.plan.grants.get(&self.call.grant)?.meter()
    }

    /// What a call costs is known only from its answer, so those in flight may pass a cap.
    pub(super) async fn test_meter(&self) -> Result<(), Halt> {
        let Some(&Meter { per_run, per_day, .. }) = self.meter() else { return Ok(()) };
        let (grant, readings) =
            (&self.call.grant, self.link.store.meters(self.link.run, Timestamp::now()).await?);
        let used = readings.get(grant).copied().unwrap_or_default();
        for (key, cap, used) in [("per-run", per_run, used.run), ("per-day", per_day, used.day)] {
            if let Some(cap) = cap.filter(|cap| used >= *cap) {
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

    /// Counts an answer with the next commit, and says whether it cost anything.
    pub(super) fn count(&mut self, Answer { head, body, at }: &Answer) -> bool {
        let (meter, (report, is_success)) = match (self.meter(), head) {
            (Some(meter), Head::Http { status, .. }) => {
                (meter, (&body[..], (200..300).contains(status)))
            }
            (Some(meter), &Head::Exit { status, stdout_bytes }) => {
                (meter, (&body[..stdout_bytes.min(body.len())], status == 0))
            }
            _ => return false,
        };
        let (grant, amount) = (self.call.grant.clone(), meter.amount_in(report));
        match amount {
            Some(amount) => self.journal.add([Change::Metered { grant, amount, at: *at }], 0),
            // A misspelt field would otherwise lift the cap, and nobody would know.
            None if is_success => {
                let fields = meter.fields.join("` or `");
                let warning = format!(
                    "the meter of the grant `{grant}` has counted nothing: the answer has no number at `{fields}`"
                );
                let (run, step) = (self.link.run, self.journal.step());
                tracing::warn!(%run, step, "{}", text::escape(&warning));
                self.journal.log(Level::Warn, &warning);
            }
            None => {}
        }
        amount.is_some()
    }
}
