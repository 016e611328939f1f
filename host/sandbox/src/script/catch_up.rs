//! Brings new code to where the old code stood, by answering it from the step's history.
//!
//! A read that the history lacks is made, and any other new ask waits until every recorded write
//! has been reached.

use std::collections::HashMap;

use stepwell_rules::base::Timestamp;
use stepwell_rules::effect::Request;
use stepwell_rules::run::{History, Past, PastAsk, PastOutcome, Reason, Ticket, signal_content};

use super::matching::Matching;
use super::protocol::{End, Message, News, Parts, Reply, Wanted, millis};
use super::round::Round;
use crate::{Gate, Halt};

/// How often timers may fire after the history's end, for code that sleeps where the old did not.
const EXTRA_TICKS: usize = 1000;

/// Where the new code stands.
struct Progress<'h> {
    matching: Matching<'h>,
    length: usize,
    /// The ask that takes over each open call.
    adopted: HashMap<Ticket, u64>,
    new_write: Option<String>,
    /// Why the script has failed, if it has.
    failure: Option<String>,
    has_timer: bool,
}

impl Progress<'_> {
    fn divergence(&self) -> Option<String> {
        let write = self.matching.unreached_write()?;
        Some(match (&self.new_write, &self.failure) {
            (_, Some(why)) => format!(
                "the new code fails before it has reached {write}, which is recorded: {why}"
            ),
            (Some(new), _) if new.ends_with(write) => {
                format!("the new code asks for {write} with other content than is recorded")
            }
            (Some(new), _) => format!(
                "the new code asks for {new} before it has reached {write}, which is recorded"
            ),
            (None, None) => format!("the new code does not reach {write}, which is recorded"),
        })
    }
}

impl<G: Gate> Round<'_, G> {
    /// Gives where the script stands at the end of its history.
    pub async fn catch_up(&mut self, history: &History) -> Result<Reply, Halt> {
        let (matching, length) = (Matching::new(history), history.past.len());
        let (adopted, new_write, failure, has_timer) = Default::default();
        let progress = &mut Progress { matching, length, adopted, new_write, failure, has_timer };
        self.held_lines = Some(Vec::new());
        let reply = self.start(history.began, history.seed).await?;
        self.answer_all(progress, reply).await?;
        while let Some(entry) = progress.matching.peek() {
            if let Past::Ask(PastAsk { outcome: PastOutcome::Answer(answer), .. }) = entry {
                self.tick(progress, answer.at).await?;
            }
            progress.matching.pass();
            match entry {
                Past::Clock(time) => drop(
                    self.tell(vec![News::Clock { at: millis(*time) }], Parts::default()).await?,
                ),
                Past::Tick(time) => self.tick(progress, *time).await?,
                Past::Ask(_) => {
                    let unchanged = Reply { has_timer: progress.has_timer, ..Reply::default() };
                    self.answer_all(progress, unchanged).await?;
                }
            }
        }
        for _ in 0..EXTRA_TICKS {
            if progress.has_timer && progress.matching.unreached_write().is_some() {
                self.tick(progress, self.launch.clock).await?;
            }
        }
        if let Some(how) = progress.divergence() {
            return Err(Halt::blocked(Reason::Diverged, how));
        }

        let cue = &self.launch.step.cue;
        let expired = cue.expired_leases.iter().map(|name| News::Expired { name });
        self.tell(expired.collect(), Parts::default()).await?;
        for (level, line) in self.held_lines.take().into_iter().flatten() {
            self.gate.log(level, &line);
        }
        let calls = history.past.iter().filter_map(|entry| match entry {
            Past::Ask(PastAsk { outcome: PastOutcome::Open(ticket), .. }) => {
                Some((progress.adopted.get(ticket).copied(), *ticket))
            }
            _ => None,
        });
        let next_ticket = cue.catch_up.as_ref().map_or(0, |catch_up| catch_up.next_ticket);
        self.send(Message::Adopt { calls: calls.collect(), next_ticket }, Parts::default()).await
    }

    async fn tick(&mut self, progress: &mut Progress<'_>, time: Timestamp) -> Result<(), Halt> {
        let reply = self.tell(vec![News::Tick { at: millis(time) }], Parts::default()).await?;
        self.answer_all(progress, reply).await
    }

    /// Answers the script until all that it waits for is further on in the history, or not in it.
    async fn answer_all(
        &mut self,
        progress: &mut Progress<'_>,
        mut reply: Reply,
    ) -> Result<(), Halt> {
        loop {
            if let Some(why) = reply.refusal {
                return Err(Halt::blocked(Reason::Error, why));
            }
            if let Some(End::Failure { message, .. }) = reply.end {
                progress.failure = Some(message);
            }
            progress.has_timer = reply.has_timer;
            reply.withdrawn.into_iter().for_each(|id| progress.matching.withdraw(id));
            let (mut news, mut parts) = (Vec::new(), Parts::default());
            for ask in reply.asks {
                let id = ask.id;
                if let Some(read) =
                    self.new_read(progress, id, ask.wanted(&reply.parts, &self.caps))
                {
                    let answers = self.perform(vec![read]).await?;
                    news.extend(
                        answers.iter().map(|it| News::Answer { id, answer: parts.answer(it) }),
                    );
                }
            }
            for (id, ask) in progress.matching.matched.drain(..) {
                // What has led up to something recorded was logged then.
                self.held_lines = Some(Vec::new());
                let answer = match &ask.outcome {
                    PastOutcome::Answer(answer) => parts.answer(answer),
                    PastOutcome::Signal(payload) => parts.result(&Ok(payload.clone())),
                    PastOutcome::Call(result) => parts.result(result),
                    PastOutcome::Open(ticket) => {
                        progress.adopted.insert(*ticket, id);
                        continue;
                    }
                    PastOutcome::Unknown => continue,
                };
                news.push(News::Answer { id, answer });
            }
            if news.is_empty() {
                return Ok(());
            }
            reply = self.tell(news, parts).await?;
        }
    }

    /// Looks for an ask in the history. Gives it back if it is to be made now, as a read is that
    /// stands between the script and the rest of its history.
    fn new_read(&self, progress: &mut Progress<'_>, id: u64, wanted: Wanted) -> Option<Request> {
        let Progress { matching, new_write, length, .. } = progress;
        let write = match wanted {
            Wanted::Signal(name) => {
                matching.find(id, signal_content(&name));
                return None;
            }
            Wanted::Call(call) if matching.find(id, call.content()) => return None,
            Wanted::Call(call) => format!("a new call of `{}`", call.tool),
            Wanted::Effect(request) => {
                match self.gate.plan().permits(&self.launch.task.grants).permit(request.clone()) {
                    Ok(call) if matching.find(id, call.fingerprint()) => return None,
                    Ok(call) if call.is_write() => format!("the new write `{}`", call.summary()),
                    _ => return matching.is_behind(*length).then_some(request),
                }
            }
        };
        new_write.get_or_insert(write);
        None
    }
}
