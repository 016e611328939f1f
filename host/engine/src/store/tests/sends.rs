//! Intents that a rate or a meter has a say in.

use stepwell_rules::effect::{Admission, Allowance, Meter, Rate};
use stepwell_sandbox::clock;

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

fn one_an_hour() -> Option<RateRequest> {
    let rate = Rate { sends: 1, window: HOUR };
    Some(RateRequest { key: Digest::of("api"), rate, has_turn: false, leeway: rate.leeway() })
}

/// Any one call may use up the cap.
fn reservation(ordinal: u32) -> Option<Reservation> {
    let meter = Meter { fields: vec![], per_run: Some(5.0), per_day: None, estimate: Some(5.0) };
    let key = effect(0, ordinal, EffectStatus::Started).key;
    Some(Reservation { key, grant: "api".to_owned(), meter, until: clock::now() + HOUR })
}

impl Fixture {
    async fn intend(&self, run: RunId, epoch: u64, ordinal: u32, send: SendRequest) -> Receipt {
        let intent = vec![Change::Effect(effect(0, ordinal, EffectStatus::Started))];
        let (spent, send) = (Totals { effects: 1, ..Totals::default() }, Some(send.into()));
        let commit = Commit { spent, send, ..Commit::new(run, Guard::Epoch(epoch), intent) };
        self.store.commit(commit).await.unwrap()
    }

    /// The ordinals in the ledger, and how many effects the run counts.
    async fn intents(&self, run: RunId) -> (Vec<u32>, u64) {
        let ledger = self.store.ledger(run, 0, 0).await.unwrap();
        let ordinals = ledger.iter().map(|effect| effect.id.ordinal).collect();
        (ordinals, self.store.run(run).await.unwrap().totals.effects)
    }

    async fn metered(&self, run: RunId) -> f64 {
        self.store.meters(run, clock::now()).await.unwrap().values().map(|it| it.run).sum()
    }
}

#[tokio::test]
async fn an_intent_that_its_rate_puts_off_is_not_stored_and_counts_for_no_meter() {
    let fixture = Fixture::new().await;
    let (run, other) = (fixture.paused("r").await, fixture.paused("other").await);
    let send = |ordinal| SendRequest { rate: one_an_hour(), meter: reservation(ordinal) };
    assert!(fixture.intend(run, FIRST_EPOCH, 0, send(0)).await.applied);
    assert_eq!((fixture.intents(run).await, fixture.metered(run).await), ((vec![0], 1), 5.0));

    let Receipt { applied, verdict, .. } = fixture.intend(other, FIRST_EPOCH, 1, send(1)).await;
    assert!(!applied && matches!(verdict.admission, Some(Admission::Turn(_))));
    assert_eq!((fixture.intents(other).await, fixture.metered(other).await), ((vec![], 0), 0.0));
}

#[tokio::test]
async fn an_intent_that_its_meter_puts_off_is_not_stored() {
    let fixture = Fixture::new().await;
    let run = fixture.paused("r").await;
    let send = |ordinal| SendRequest { rate: None, meter: reservation(ordinal) };
    assert!(fixture.intend(run, FIRST_EPOCH, 0, send(0)).await.applied);

    let Receipt { applied, verdict, .. } = fixture.intend(run, FIRST_EPOCH, 1, send(1)).await;
    assert_eq!((applied, verdict.allowance), (false, Some(Allowance::Undecided)));
    assert_eq!((fixture.intents(run).await, fixture.metered(run).await), ((vec![0], 1), 5.0));
}

#[tokio::test]
async fn a_worker_that_has_lost_its_run_takes_no_room() {
    let fixture = Fixture::new().await;
    let run = fixture.paused("r").await;
    fixture.apply(run, vec![Change::Transfer(Standing::queued(None, NOW))]).await;
    let send = |ordinal| SendRequest { rate: one_an_hour(), meter: reservation(ordinal) };
    assert!(!fixture.intend(run, FIRST_EPOCH, 0, send(0)).await.applied);
    assert!(fixture.intend(run, FIRST_EPOCH + 1, 1, send(1)).await.applied);
    assert_eq!((fixture.intents(run).await, fixture.metered(run).await), ((vec![1], 1), 5.0));
}
