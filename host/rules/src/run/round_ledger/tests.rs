//! Which entries bind a step, take after take.

use bytes::Bytes;

use super::*;
use crate::effect::{Head, Request};
use crate::plan::testing::plan;
use crate::run::{Resolution, StepStatus};

const NOW: Timestamp = Timestamp(1);

/// A round's stored entries, with a stand-in for the sender.
#[derive(Default)]
struct Ledger(BTreeMap<(u32, u32), Effect>);

impl Ledger {
    fn open(&self, take: u32) -> RoundLedger {
        let step = Step { take, ..Step::new(0, "main".to_owned(), String::new()) };
        RoundLedger::open(&step, Digest::of("key"), self.0.values().cloned().collect())
    }

    /// Makes calls like `POST a 503`, where the status is what a send would be answered and 0 is
    /// no answer. Says for each whether it was `replayed`, `sent`, or found in `doubt`.
    fn attempt(&mut self, take: u32, calls: &[&str]) -> Vec<&'static str> {
        let mut ledger_of_round = self.open(take);
        let attempt = |line: &&str| {
            let [method, path, status] = line.split(' ').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            let Entry { mut effect, consequences, .. } =
                match ledger_of_round.look_up(&call(method, path), NOW) {
                    Lookup::Recorded(_) => return "replayed",
                    Lookup::Diverged(_) => return "diverged",
                    Lookup::Perform(entry) => *entry,
                };
            for change in consequences {
                if let Change::Continued(id) = change {
                    self.0.get_mut(&(id.ordinal, id.generation)).unwrap().continued = true;
                }
            }
            let verdict = if effect.is_unsettled() { "doubt" } else { "sent" };
            let status: u16 = status.parse().unwrap();
            let answer = Answer {
                head: Head::Http { status, headers: Vec::new() },
                body: Bytes::new(),
                at: NOW,
            };
            match status {
                0 => effect.doubt("lost"),
                200 if effect.write => effect.settle(answer, Impact::Certain),
                503 if effect.write => effect.settle(answer, Impact::Possible),
                _ => effect.settle(answer, Impact::None),
            }
            self.0.insert((effect.id.ordinal, effect.id.generation), effect.clone());
            ledger_of_round.note(effect);
            verdict
        };
        calls.iter().map(attempt).collect()
    }
}

fn call(method: &str, path: &str) -> Call {
    let plan = plan("grants.api = { http = 'https://a.test', methods = ['GET', 'POST'] }");
    let url = format!("http://api.grant/{path}");
    let request =
        Request::Http { method: method.to_owned(), url, headers: Vec::new(), body: Bytes::new() };
    plan.permits(&["api".to_owned()]).permit(request).unwrap()
}

#[test]
fn a_crash_keeps_everything_and_a_retry_keeps_up_to_the_last_write_that_may_have_landed() {
    let calls = ["GET a 200", "POST b 200", "GET c 200", "POST d 401"];
    let mut ledger = Ledger::default();
    assert_eq!(ledger.attempt(0, &calls), ["sent"; 4]);
    assert_eq!(ledger.attempt(0, &calls), ["replayed"; 4]);
    assert_eq!(ledger.attempt(1, &calls[..3]), ["replayed", "replayed", "sent"]);
    assert_eq!(
        ledger.attempt(1, &calls),
        ["replayed", "replayed", "replayed", "sent"],
        "a crash in the retry"
    );
}

#[test]
fn only_a_kept_entry_can_be_diverged_from() {
    let mut ledger = Ledger::default();
    ledger.attempt(0, &["GET a 200", "POST b 401"]);
    assert_eq!(ledger.attempt(0, &["GET other 200"]), ["diverged"]);
    assert!(ledger.open(0).close().is_err() && ledger.open(1).close().is_ok());
    assert_eq!(ledger.attempt(1, &["GET other 200", "POST other 401"]), ["sent"; 2]);
    assert_eq!(ledger.attempt(2, &["GET other 200", "POST b 200"]), ["sent"; 2]);
    let key = |generation| ledger.0[&(1, generation)].key;
    assert!(key(0) != key(1) && key(1) != key(2), "no key is used for other bytes");
}

#[test]
fn a_5xx_is_reopened_once_by_a_retry_and_only_if_it_is_the_last_write() {
    let calls = ["POST a 503", "GET b 200"];
    let mut ledger = Ledger::default();
    ledger.attempt(0, &calls);
    assert_eq!(ledger.attempt(0, &calls), ["replayed"; 2]);
    assert_eq!(ledger.attempt(1, &calls), ["doubt", "sent"]);
    assert_eq!(ledger.attempt(1, &calls), ["replayed"; 2]);

    let calls = ["POST a 503", "POST b 401"];
    let mut ledger = Ledger::default();
    ledger.attempt(0, &calls);
    assert_eq!(ledger.attempt(1, &calls), ["replayed", "sent"]);
}

#[test]
fn an_interruption_does_not_reopen_a_5xx_that_the_retry_has_passed() {
    let mut ledger = Ledger::default();
    ledger.attempt(0, &["POST a 503", "POST b 401"]);
    let calls = ["POST a 503", "GET c 200"];
    assert_eq!(ledger.attempt(1, &calls), ["replayed", "sent"]);
    assert_eq!(ledger.attempt(1, &calls), ["replayed"; 2]);
}

#[test]
fn the_same_request_after_a_5xx_continues_it_also_on_a_later_attempt() {
    let calls = ["POST a 503", "POST b 200", "POST a 200", "POST a 200"];
    let mut ledger = Ledger::default();
    ledger.attempt(0, &calls[..2]);
    assert_eq!(ledger.attempt(0, &calls[..3]), ["replayed", "replayed", "doubt"]);
    assert_eq!(ledger.attempt(1, &calls), ["replayed", "replayed", "replayed", "sent"]);
    let key = |ordinal| ledger.0[&(ordinal, 0)].key;
    assert!(key(0) == key(2) && key(2) != key(3));
}

#[test]
fn an_operators_word_holds_the_reads_before_it_in_place() {
    for (resolution, expected) in [(Resolution::Fail, "replayed"), (Resolution::Resend, "sent")] {
        let calls = ["GET a 200", "POST b 0"];
        let mut ledger = Ledger::default();
        ledger.attempt(0, &calls);
        let blocked =
            Step { status: StepStatus::Blocked, ..Step::new(0, String::new(), String::new()) };
        ledger.0.get_mut(&(1, 0)).unwrap().resolve(
            resolution,
            blocked.take_on_resume(),
            &plan(""),
            NOW,
        );
        assert_eq!(ledger.attempt(1, &calls), ["replayed", expected]);
    }
}
