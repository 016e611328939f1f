//! Takes one effect to the outside: intent, send, outcome, and what follows when in doubt.

use std::mem;
use std::time::Duration;

use stepwell_rules::base::{Timestamp, text};
use stepwell_rules::effect::{
    Answer, Call, ErrorCode, Head, Impact, Recovery, Refusal, RequestHead,
};
use stepwell_rules::run::{
    Change, Decision, Delay, DelayCause, Effect, EffectStatus, Ending, Entry, Level, Reason,
    Trouble,
};
use stepwell_sandbox::{Halt, clock};

use super::meter::Reserved;
use super::pending::PendingChanges;
use super::{Deadlines, OwnedRun, proof};
use crate::effect::{Channel, Sent, Unopened};
use crate::store::{SendRequest, SendVerdict};

/// How often a read is sent in a row before the step is told that its target is unreachable.
const READ_SENDS: u32 = 3;

/// The same for one that may cost money, as a call of a model does.
const COSTLY_SENDS: u32 = 2;

/// A send that is lost after this long was being worked on.
const SLOW: Duration = Duration::from_secs(10);
/// How often in a row a send waits for what the machine has run out of, which takes about 10 s.
const SHORT_TRIES: u32 = 8;

pub struct EffectSender<'a, 'j> {
    pub run: &'a OwnedRun,
    pub deadlines: &'a Deadlines,
    pub pending: &'a mut PendingChanges<'j>,
    pub call: &'a Call,
    /// Those on the held writes of its round.
    pub decisions: &'a [Decision],
    pub entry: Entry,
    pub delay: Delay,
    /// Set from just before a metered send until it is counted.
    pub reserved: Option<Reserved>,
}

/// How one try at an effect went.
enum Try {
    Settled(Answer),
    /// Its fate is still unknown. Another try may help.
    Unsettled,
    /// Its fate is still unknown, and another try would not help.
    Stuck,
    /// It has not taken effect, and is to go when it may.
    Later,
    /// It has missed the time for which its rate had admitted it.
    Late,
    /// Nothing was sent, for want of something that other sends may soon give back.
    Short(Trouble),
}

impl EffectSender<'_, '_> {
    /// Gets the effect an answer.
    pub async fn send(&mut self) -> Result<Answer, Halt> {
        if self.entry.is_new {
            self.run.effect_budget.take()?;
        }
        let result = self.send_until_settled().await;
        if self.entry.is_new {
            self.run.effect_budget.give_back();
        }
        // A timeout that leaves a write in doubt is reported as that, since it is what an
        // operator must deal with.
        let effect = &self.entry.effect;
        match result {
            Err(Halt::End(Ending::Retry(_))) if effect.write && effect.is_unsettled() => {
                let ending = if self.call.recovery() == Recovery::Ask {
                    Ending::Stopped
                } else {
                    Ending::Retry
                };
                Err(Halt::End(ending(in_doubt(effect))))
            }
            result => result,
        }
    }

    async fn send_until_settled(&mut self) -> Result<Answer, Halt> {
        if let Some(denial) = self.check_approval()? {
            return self.settle(denial.answer(clock::now()), Impact::None).await;
        }
        let (mut lost, mut shortages, mut late) = (0, 0, 0);
        loop {
            let last_chance = self.last_chance();
            self.wait_until_due(last_chance.unwrap_or(Timestamp::LAST)).await?;
            self.deadlines.until_cut(async {}).await?;
            if last_chance.is_some_and(|time| time <= clock::now()) {
                self.record();
                let mut trouble = in_doubt(&self.entry.effect);
                if self.call.recovery() != Recovery::Ask {
                    trouble.message += "; its key is past the grant's `key-lifetime`";
                }
                return Err(trouble.into());
            }
            let began = clock::steady();
            match self.try_once(late).await? {
                Try::Settled(answer) => return Ok(answer),
                Try::Stuck => return Err(in_doubt(&self.entry.effect).into()),
                Try::Later => {}
                Try::Late => late += 1,
                Try::Short(trouble) if shortages == SHORT_TRIES => {
                    return Err(Halt::End(Ending::Retry(trouble)));
                }
                Try::Short(_) => {
                    shortages += 1;
                    self.deadlines.back_off(Delay::backoff(shortages)).await?;
                }
                Try::Unsettled if self.entry.effect.write => self.back_off_resend()?,
                Try::Unsettled => {
                    lost += 1;
                    if let Some(refusal) = self.give_up(lost, clock::steady() - began) {
                        return self.settle(refusal.answer(clock::now()), Impact::None).await;
                    }
                    self.pending.log(Level::Warn, &self.what_happened());
                    self.deadlines.back_off(Delay::backoff(lost)).await?;
                }
            }
        }
    }

    /// What the step is told once `lost` sends of a read have had no answer, the last for `waited`.
    fn give_up(&self, lost: u32, waited: Duration) -> Option<Refusal> {
        let may_cost = self.call.needs_intent() || self.meter().is_some();
        let is_slow = self.delivery().is_some_and(|delivery| waited >= delivery.timeout.min(SLOW));
        match (may_cost, lost) {
            // The target has done the work each time, and a retry would pay for the same again.
            (true, COSTLY_SENDS..) if is_slow => Some(Refusal::new(
                ErrorCode::Failed,
                format!(
                    "{}; it was sent {lost} times, and each may cost, so raise the `timeout` of `{}` or ask for less",
                    self.what_happened(),
                    self.call.grant
                ),
            )),
            (true, COSTLY_SENDS..) | (false, READ_SENDS..) => {
                Some(Refusal::new(ErrorCode::Unreachable, self.what_happened()))
            }
            _ => None,
        }
    }

    fn what_happened(&self) -> String {
        let Effect { summary, note, .. } = &self.entry.effect;
        format!("{summary}: {}", note.as_deref().unwrap_or_default())
    }

    /// Puts the next send of a write in doubt off. Once it has been in doubt for as long as the
    /// round's timeout, that uses a retry.
    fn back_off_resend(&mut self) -> Result<(), Halt> {
        let (what, now) = (self.what_happened(), clock::now());
        self.pending.log(Level::Warn, &what);
        self.delay.tries += 1;
        if self.delay.tries == READ_SENDS {
            let (run, step, what) = (self.run.id, self.pending.step(), text::escape(&what));
            tracing::warn!(%run, step, "still sending a write again under its key: {what}");
        }
        let asked = self.entry.effect.not_before.unwrap_or_default();
        self.put_off(asked.max(now + Delay::backoff(self.delay.tries)), DelayCause::Backoff);
        let ends_at = *self.delay.in_doubt_since.get_or_insert(now) + self.deadlines.timeout();
        match self.delay.until.min(self.last_chance().unwrap_or(Timestamp::LAST)) < ends_at {
            true => Ok(()),
            false => Err(Halt::End(Ending::Retry(in_doubt(&self.entry.effect)))),
        }
    }

    /// From when on only an operator can settle the effect, if that time will come.
    fn last_chance(&self) -> Option<Timestamp> {
        let effect = &self.entry.effect;
        match self.call.recovery() {
            _ if !effect.is_unsettled() => None,
            Recovery::Redo | Recovery::Examine => None,
            Recovery::Resend(lifetime) => Some(effect.at + lifetime),
            Recovery::Ask => Some(Timestamp(0)),
        }
    }

    async fn try_once(&mut self, late: u32) -> Result<Try, Halt> {
        // Opening can create a file. One in doubt has been opened before, and may need no write.
        if !self.entry.effect.is_unsettled() {
            self.test_leases()?;
        }

        let opening = self.run.outside.open(self.call, &self.entry.effect);
        let mut channel = match self.deadlines.until_cut(opening).await? {
            Ok(channel) => channel,
            Err(Unopened::Secret(why)) => return Err(Halt::blocked(Reason::MissingSecret, why)),
            Err(Unopened::Refused(refusal)) => return self.not_sent(refusal).await,
        };
        if self.call.recovery() == Recovery::Examine {
            self.examine_file(channel.as_mut()).await?;
            match &self.entry.effect {
                Effect { answer: Some(answer), .. } => return Ok(Try::Settled(answer.clone())),
                effect if effect.is_unsettled() => return Ok(Try::Stuck),
                _ => self.deadlines.until_cut(async {}).await?,
            }
        }
        self.test_leases()?;
        self.note_staged_file().await?;
        let witness = match self.deadlines.until_dropped(channel.prepare()).await? {
            Ok(witness) => witness,
            Err(refusal) => return self.not_sent(refusal).await,
        };

        let (send, intent) =
            (self.send_request(late).await?, self.intent(channel.target(), witness));
        let verdict = self.commit_intent(&intent, send).await?;
        let Some(latest) = self.heed_verdict(verdict)? else { return Ok(Try::Later) };
        let before = mem::replace(&mut self.entry.effect, intent);
        // The answer to a commit may be old by the time that a thawed worker reads it.
        self.run.confirm().await?;
        // If the commit has used up the time, sending now would only put the effect in doubt.
        let time_left = self.deadlines.check_time_left();
        if time_left.is_err() || clock::now() > latest {
            self.entry.effect = before;
            self.record();
            self.count_nothing();
            return time_left.map(|()| Try::Late);
        }

        // The channel lives until the outcome is committed, because it holds the file's lock.
        match self.deadlines.until_dropped(channel.send()).await {
            Ok(Sent::Answered { head, body, impact }) => {
                let answer = Answer { head, body, at: clock::now() };
                let was_in_doubt = before.write && before.is_unsettled();
                let goes_again = impact == Impact::None
                    && (self.heed_throttling(&answer) || self.renews_credentials(&mut *channel));
                self.count_answer(&answer);
                match goes_again {
                    true => self.turned_away(&answer, was_in_doubt).await,
                    false => self.answered(answer, impact, was_in_doubt).await,
                }
            }
            Ok(Sent::Never(refusal)) => {
                self.count_nothing();
                self.entry.effect = before;
                self.not_sent(refusal).await
            }
            Ok(Sent::Lost(why)) => {
                self.count_lost();
                self.doubt(why).await?;
                Ok(if self.call.recovery() == Recovery::Examine {
                    Try::Stuck
                } else {
                    Try::Unsettled
                })
            }
            Err(halt) => {
                self.count_lost();
                self.entry.effect.doubt(match halt {
                    Halt::End(Ending::Interrupted) => {
                        "no answer came within the budget of the stop"
                    }
                    _ => "no answer came within the round's timeout",
                });
                self.record();
                Err(halt)
            }
        }
    }

    /// Settles what the channel's file can prove: this effect if it is unsettled, and the appends
    /// of any run, whose evidence one more append would spoil.
    async fn examine_file(&mut self, channel: &mut dyn Channel) -> Result<(), Halt> {
        if proof::examine_own(self.run, self.deadlines, channel, &mut self.entry.effect).await? {
            self.store_effect().await?;
        }
        proof::examine_others(self.run, self.deadlines, channel, self.pending).await
    }

    /// The effect as it stands while it may be on its way.
    fn intent(&self, target: Option<String>, witness: Option<String>) -> Effect {
        let mut effect = self.entry.effect.clone();
        if !effect.is_unsettled() {
            effect.at = clock::now();
        }
        // Its grant may have been amended since it was first recorded.
        if let Some(head) = effect.head.as_ref().filter(|_| !self.entry.is_new) {
            let as_sent = self.call.head(effect.key, &self.call.body());
            effect.head = Some(RequestHead { seal: head.seal, ..as_sent }.into());
        }
        (effect.status, effect.impact, effect.note) =
            (EffectStatus::Started, Impact::Possible, None);
        (effect.target, effect.witness) = (target, witness);
        effect.sends += 1;
        effect.sender = effect.write.then(|| self.run.worker.clone());
        effect
    }

    /// Makes the intent durable, unless the grant's rate or meter keeps the send back. The commit
    /// applies only under the run's epoch, so a worker that has lost the run stops here.
    async fn commit_intent(
        &mut self,
        intent: &Effect,
        send: Option<Box<SendRequest>>,
    ) -> Result<SendVerdict, Halt> {
        if !self.call.needs_intent() {
            return Ok(self.run.ask_to_read(send).await?);
        }
        let Entry { is_new, consequences, .. } = &mut self.entry;
        let changes = consequences.iter().cloned().chain([Change::Effect(intent.clone())]);
        let verdict = self.pending.commit_intent(changes, u64::from(*is_new), send).await?;
        if verdict.may_go() {
            (*is_new, *consequences) = (false, Vec::new());
        }
        Ok(verdict)
    }

    /// Stores where a file will be staged, so that it can be removed whatever becomes of the run.
    async fn note_staged_file(&mut self) -> Result<(), Halt> {
        let staged = self.run.outside.staged_witness(self.call, self.entry.effect.key).await;
        if staged.is_none() || staged == self.entry.effect.witness {
            return Ok(());
        }
        self.entry.effect.witness = staged;
        self.store_effect().await
    }

    fn test_leases(&self) -> Result<(), Trouble> {
        if self.entry.effect.write { self.run.leases.lock().test(clock::now()) } else { Ok(()) }
    }

    fn renews_credentials(&mut self, channel: &mut dyn Channel) -> bool {
        let renews = channel.wants_new_credentials(self.delay.renewals);
        self.delay.renewals += u32::from(renews);
        renews
    }

    /// Records a send that was refused for a cause which the host deals with, so that the step never
    /// hears of it.
    async fn turned_away(&mut self, answer: &Answer, was_in_doubt: bool) -> Result<Try, Halt> {
        let (effect, status) = (&mut self.entry.effect, answer.head.brief());
        if was_in_doubt {
            effect.doubt(format!("it was sent again, and that was answered {status}"));
        } else {
            effect.void();
            effect.note = Some(format!("it was answered {status}, and is to be sent again"));
        }
        self.delay.in_doubt_since = None;
        self.record();
        self.pending.commit_outcome(self.deadlines).await?;
        Ok(Try::Later)
    }

    async fn answered(
        &mut self,
        answer: Answer,
        impact: Impact,
        was_in_doubt: bool,
    ) -> Result<Try, Halt> {
        let says_later = matches!(answer.head, Head::Http { status: 408 | 409 | 425 | 429, .. });
        let is_refusal = impact == Impact::None || (says_later && impact == Impact::Possible);
        // A refusal of this send says nothing about the earlier one, unless it is that one's.
        if !was_in_doubt || !is_refusal || answer.head.is_replayed() {
            return self.settle(answer, impact).await.map(Try::Settled);
        }
        self.entry.effect.not_before = answer.retry_after();

        self.doubt(format!("it was sent again, and that was answered {}", answer.head.brief()))
            .await?;
        let may_pass = says_later || matches!(answer.head, Head::Http { status: 500.., .. });
        Ok(if may_pass { Try::Unsettled } else { Try::Stuck })
    }

    async fn not_sent(&mut self, refusal: Refusal) -> Result<Try, Halt> {
        if let Some(shortage) = refusal.shortage {
            // This takes back an intent. Without its file's lock, the stored entry may be newer
            // than ours.
            if !(self.call.recovery() == Recovery::Examine && self.entry.effect.is_unsettled()) {
                self.store_effect().await?;
            }
            return Ok(Try::Short(Trouble::new(
                Reason::Shortage,
                format!("{shortage} ({})", refusal.message),
            )));
        }
        let effect = &self.entry.effect;
        if !(effect.write && effect.is_unsettled()) {
            return self.settle(refusal.answer(clock::now()), Impact::None).await.map(Try::Settled);
        }
        if self.call.recovery() == Recovery::Examine {
            // Not stored: without the file's lock, the stored entry may be newer than ours.
            self.entry.effect.doubt(format!("the file cannot be examined: {}", refusal.message));
            return Ok(Try::Stuck);
        }
        self.doubt(format!("it could not be sent again: {}", refusal.message)).await?;
        Ok(Try::Unsettled)
    }

    async fn settle(&mut self, answer: Answer, impact: Impact) -> Result<Answer, Halt> {
        let impact = if self.entry.effect.write { impact } else { Impact::None };
        self.entry.effect.settle(answer.clone(), impact);
        self.record();

        match self.call.recovery() {
            _ if self.meter().is_some() => self.pending.commit_outcome(self.deadlines).await?,
            // The world does not show what became of these, as a file does.
            Recovery::Ask | Recovery::Resend(_) => {
                self.pending.commit_outcome(self.deadlines).await?
            }
            Recovery::Examine | Recovery::Redo if self.call.needs_intent() => {
                self.pending.commit().await?
            }
            Recovery::Examine | Recovery::Redo => {}
        }
        Ok(answer)
    }

    async fn doubt(&mut self, why: String) -> Result<(), Halt> {
        self.entry.effect.doubt(why);
        self.store_effect().await
    }

    /// Records the effect: now if it needs an intent, and otherwise with the next commit.
    async fn store_effect(&mut self) -> Result<(), Halt> {
        self.record();
        if self.call.needs_intent() {
            self.pending.commit().await?;
        }
        Ok(())
    }

    pub(super) fn record(&mut self) {
        let Entry { effect, is_new, consequences, .. } = &mut self.entry;
        let changes = consequences.drain(..).chain([Change::Effect(effect.clone())]);
        self.pending.add(changes, u64::from(mem::take(is_new)));
    }
}

fn in_doubt(effect: &Effect) -> Trouble {
    let note = effect.note.as_deref().unwrap_or(Effect::WORKER_LOST);
    Trouble::new(Reason::InDoubt, format!("write {} is in doubt: {note}", effect.key.short()))
}
