//! Brings new code to where the old code stood, by answering it from the step's history.
//!
//! Asks are matched by their content. A read that the history lacks is made, and any other ask
//! waits until every recorded write has been reached.

use std::collections::{BTreeSet, HashMap, VecDeque};

use stepwell_rules::base::Digest;
use stepwell_rules::run::{History, Past, PastAsk, PastOutcome, Reason, Ticket, signal_content};

use super::protocol::{End, Message, News, Parts, Reply, Wanted, millis};
use super::round::Round;
use crate::{Gate, Halt};

/// How often timers may fire after the history's end, for code that sleeps where the old did not.
const EXTRA_TICKS: usize = 1000;

#[derive(Default)]
struct Matching<'h> {
    /// How many asks with each content the rest of the history has, that nothing waits for yet.
    ahead: HashMap<Digest, usize>,
    /// The ids of the script's asks that wait for the history to come to them.
    waiting: HashMap<Digest, VecDeque<u64>>,
    /// The places of those that the history has passed, and the script has not asked for.
    passed: HashMap<Digest, VecDeque<(usize, &'h PastAsk)>>,
    /// Pairs whose answers the script is yet to get.
    matched: Vec<(u64, &'h PastAsk)>,
    unreached: BTreeSet<usize>,
    /// The content of each wait for a signal, which may time out.
    signals: HashMap<u64, Digest>,
    adopted: HashMap<Ticket, u64>,
    new_write: Option<String>,
    /// Why the script has failed, if it has.
    failure: Option<String>,
    has_timer: bool,
}

impl<'h> Matching<'h> {
    fn pass(&mut self, place: usize, ask: &'h PastAsk) {
        match self.waiting.get_mut(&ask.content).and_then(VecDeque::pop_front) {
            Some(id) => self.matched.push((id, ask)),
            None => {
                self.ahead.entry(ask.content).and_modify(|count| *count = count.saturating_sub(1));
                self.passed.entry(ask.content).or_default().push_back((place, ask));
                self.unreached.extend(ask.write.is_some().then_some(place));
            }
        }
    }

    /// Says whether the history has it.
    fn find(&mut self, id: u64, content: Digest) -> bool {
        if let Some((place, ask)) = self.passed.get_mut(&content).and_then(VecDeque::pop_front) {
            self.unreached.remove(&place);
            self.matched.push((id, ask));
        } else if let Some(count) = self.ahead.get_mut(&content).filter(|count| **count > 0) {
            *count -= 1;
            self.waiting.entry(content).or_default().push_back(id);
        } else {
            return false;
        }
        true
    }

    /// A signal goes to a later wait for it, once this one has been given up.
    fn withdraw(&mut self, id: u64) {
        if let Some(content) = self.signals.remove(&id)
            && let Some(waiting) = self.waiting.get_mut(&content)
            && let Some(place) = waiting.iter().position(|own| *own == id)
        {
            waiting.remove(place);
            *self.ahead.entry(content).or_default() += 1;
        }
    }
}

impl<G: Gate> Round<'_, G> {
    /// Gives where the script stands at the end of its history.
    pub async fn catch_up(&mut self, history: &History) -> Result<Reply, Halt> {
        let (mut matching, cue) = (Matching::default(), &self.launch.step.cue);
        let asks = || {
            history
                .past
                .iter()
                .filter_map(|past| if let Past::Ask(ask) = past { Some(ask) } else { None })
        };
        asks().for_each(|ask| *matching.ahead.entry(ask.content).or_default() += 1);

        self.is_catching_up = true;
        let reply = self.start(history.began, history.seed).await?;
        self.answer_all(&mut matching, reply).await?;
        for (place, past) in history.past.iter().enumerate() {
            let reply = match past {
                Past::Clock(time) => {
                    self.tell(vec![News::Clock { at: millis(*time) }], Parts::default()).await?
                }
                Past::Tick(time) => {
                    self.tell(vec![News::Tick { at: millis(*time) }], Parts::default()).await?
                }
                Past::Ask(ask) => {
                    matching.pass(place, ask);
                    Reply { has_timer: matching.has_timer, ..Reply::default() }
                }
            };
            self.answer_all(&mut matching, reply).await?;
        }
        for _ in 0..EXTRA_TICKS {
            if matching.unreached.is_empty() || !matching.has_timer {
                break;
            }
            let tick = News::Tick { at: millis(self.launch.clock) };
            let reply = self.tell(vec![tick], Parts::default()).await?;
            self.answer_all(&mut matching, reply).await?;
        }
        if let Some(Past::Ask(PastAsk { write: Some(write), .. })) =
            matching.unreached.first().map(|&at| &history.past[at])
        {
            let how = match (matching.new_write, matching.failure) {
                (_, Some(why)) => format!(
                    "the new code fails before it has reached {write}, which is recorded: {why}"
                ),
                (Some(new), _) => format!(
                    "the new code asks for {new} before it has reached {write}, which is recorded"
                ),
                (None, None) => format!("the new code does not reach {write}, which is recorded"),
            };
            return Err(Halt::blocked(Reason::Diverged, how));
        }

        let expired = cue.expired_leases.iter().map(|name| News::Expired { name });
        self.tell(expired.collect(), Parts::default()).await?;
        self.is_catching_up = false;
        let open = |ask: &PastAsk| match ask.outcome {
            PastOutcome::Open(ticket) => Some((matching.adopted.get(&ticket).copied(), ticket)),
            _ => None,
        };
        let next_ticket = cue.catch_up.map_or(0, |catch_up| catch_up.next_ticket);
        let adopt = Message::Adopt { calls: asks().filter_map(open).collect(), next_ticket };
        self.send(adopt, Parts::default()).await
    }

    /// Answers the script until all that it waits for is further on in the history, or not in it.
    async fn answer_all(
        &mut self,
        matching: &mut Matching<'_>,
        mut reply: Reply,
    ) -> Result<(), Halt> {
        loop {
            if let Some(why) = reply.refusal {
                return Err(Halt::blocked(Reason::Error, why));
            }
            if let Some(End::Failure { message, .. }) = reply.end {
                matching.failure = Some(message);
            }
            matching.has_timer = reply.has_timer;
            reply.withdrawn.into_iter().for_each(|id| matching.withdraw(id));
            let (mut news, mut parts) = (Vec::new(), Parts::default());
            for ask in reply.asks {
                match (ask.id, ask.wanted(&reply.parts, &self.caps)) {
                    (id, Wanted::Signal(name)) => {
                        matching.signals.insert(id, signal_content(&name));
                        matching.find(id, signal_content(&name));
                    }
                    (id, Wanted::Call(call)) if matching.find(id, call.content()) => {}
                    (_, Wanted::Call(call)) => {
                        matching.new_write.get_or_insert(format!("a new call of `{}`", call.tool));
                    }
                    (id, Wanted::Effect(request)) => {
                        let permitted = self
                            .gate
                            .plan()
                            .permits(&self.launch.task.grants)
                            .permit(request.clone());
                        match permitted {
                            Ok(call) if matching.find(id, call.fingerprint()) => {}
                            Ok(call) if call.is_write() => {
                                matching
                                    .new_write
                                    .get_or_insert(format!("the new write `{}`", call.summary()));
                            }
                            _ => {
                                let answers = self.perform(vec![request]).await?;
                                news.extend(
                                    answers
                                        .iter()
                                        .map(|it| News::Answer { id, answer: parts.answer(it) }),
                                );
                            }
                        }
                    }
                }
            }
            for (id, ask) in matching.matched.drain(..) {
                let answer = match &ask.outcome {
                    PastOutcome::Answer(answer) => parts.answer(answer),
                    PastOutcome::Signal(payload) => parts.result(&Ok(payload.clone())),
                    PastOutcome::Call(result) => parts.result(result),
                    PastOutcome::Open(ticket) => {
                        matching.adopted.insert(*ticket, id);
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
}
