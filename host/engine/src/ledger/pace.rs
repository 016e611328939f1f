//! When a call may go: its backoff, its grant's `rate`, and the holds of `Retry-After`.

use std::time::Duration;

use stepwell_rules::base::units::Span;
use stepwell_rules::base::{Digest, Timestamp};
use stepwell_rules::effect::{Admission, Answer, Delivery, Head};
use stepwell_rules::run::{Change, Delay, DelayCause, Ending, Level};
use stepwell_sandbox::{Halt, clock};

use super::send::EffectSender;
use crate::store::{RateRequest, SendRequest, SendVerdict};

/// A `Retry-After` is rounded up, and one of exactly the limit is still within it.
const ROUNDING: Duration = Duration::from_millis(5);

impl<'a> EffectSender<'a, '_> {
    pub(super) fn delivery(&self) -> Option<&'a Delivery> {
        self.run.plan.grants.get(&self.call.grant)?.delivery()
    }

    /// One host of a wildcard does not speak for the others.
    fn hold_key(&self, delivery: &Delivery) -> Digest {
        let shared = delivery.shared_as(&self.run.plan.name, &self.call.grant);
        self.call
            .one_host_of_many()
            .map_or(shared, |host| Digest::of_parts([&shared.0, host.as_bytes()]))
    }

    pub(super) fn put_off(&mut self, until: Timestamp, cause: DelayCause) {
        if until > self.delay.until {
            (self.delay.until, self.delay.cause) = (until, cause);
        }
    }

    /// Returns once nothing keeps the call back or `latest` has come, or else parks the round.
    pub(super) async fn wait_until_due(&mut self, latest: Timestamp) -> Result<(), Halt> {
        loop {
            if let Some(delivery) = self.delivery() {
                let held_until = self.run.store.held_until(self.hold_key(delivery)).await?;
                // Those whose turn a hold has outlasted would all come back at once.
                self.delay.has_turn &= held_until <= self.delay.until;
                self.put_off(held_until, DelayCause::Rate);
            }
            let (delay, now) =
                (Delay { until: self.delay.until.min(latest), ..self.delay }, clock::now());
            match delay.cause {
                _ if delay.until <= now => return Ok(()),
                _ if delay.is_worth_parking(now) => {
                    return Err(Halt::End(Ending::Parked(vec![delay])));
                }
                DelayCause::Backoff => self.deadlines.back_off(delay.until - now).await?,
                DelayCause::Rate | DelayCause::Approval(_) => {
                    self.deadlines.stand_by(delay.until - now).await?
                }
            }
        }
    }

    /// What to ask the grant's rate and its meter, if anything. A call that has been `late` before
    /// gets more time.
    pub(super) async fn send_request(
        &mut self,
        late: u32,
    ) -> Result<Option<Box<SendRequest>>, Halt> {
        let (rate, meter) = (self.rate_request(late), self.reservation().await?);
        Ok((rate.is_some() || meter.is_some()).then(|| Box::new(SendRequest { rate, meter })))
    }

    /// Gives the time by which the send must start, or else puts the call off.
    pub(super) fn heed_verdict(&mut self, verdict: SendVerdict) -> Result<Option<Timestamp>, Halt> {
        let (may_go, SendVerdict { admission, allowance }) = (verdict.may_go(), verdict);
        self.delay.has_turn = matches!(admission, Some(Admission::Turn(_)));
        let latest = match admission {
            None => Timestamp::LAST,
            Some(Admission::Until(latest)) => latest,
            Some(Admission::Turn(time)) => {
                self.put_off(time, DelayCause::Rate);
                return Ok(None);
            }
        };
        allowance.map_or(Ok(()), |allowance| self.heed_meter(allowance))?;
        Ok(may_go.then_some(latest))
    }

    fn rate_request(&self, late: u32) -> Option<RateRequest> {
        let (delivery, rate) = self.delivery().and_then(|it| Some((it, it.rate?)))?;
        Some(RateRequest {
            key: delivery.shared_as(&self.run.plan.name, &self.call.grant),
            rate,
            has_turn: self.delay.has_turn || late > 0,
            leeway: rate.leeway() * (1 << late.min(10)),
        })
    }

    /// Holds the whole grant if an answer is a 429 with a `Retry-After`. Says whether this call is
    /// to wait that out, and else its step gets the answer.
    pub(super) fn heed_throttling(&mut self, answer: &Answer) -> bool {
        let is_throttled =
            matches!(answer.head, Head::Http { status: 429, .. }) && !answer.head.is_replayed();
        let Some((delivery, asked)) =
            self.delivery().filter(|_| is_throttled).zip(answer.retry_after())
        else {
            return false;
        };
        let (key, limit) = (self.hold_key(delivery), delivery.retry_after_limit);
        if limit.is_zero() {
            return false;
        }
        let until = asked.min(answer.at + limit);
        self.run.store.note_hold(key, until);
        self.pending.add([Change::Hold { key, until }], 0);

        // A target that keeps saying "now" is not asked as fast as it can answer.
        let until = asked.max(answer.at + Delay::backoff(self.delay.tries + 2));
        if until > *self.delay.throttled_since.get_or_insert(answer.at) + limit + ROUNDING {
            return false;
        }
        self.delay.tries += 1;
        self.put_off(until, DelayCause::Rate);
        let wait = Span(until - answer.at);
        let line =
            format!("{} was answered 429, and goes again in {wait}", self.entry.effect.summary);
        self.pending.log(Level::Info, &line);
        true
    }
}
