//! Lanes, across runs.

use super::*;

const LANE: &str = AWKWARD;

fn step(status: StepStatus) -> Step {
    Step { status, clock: Some(NOW), ..Step::new(0, "main".to_owned(), LANE.to_owned()) }
}

impl Fixture {
    async fn owned<const N: usize>(&self, owner: &dyn Registration) -> [RunId; N] {
        let mut runs = Vec::new();
        for _ in 0..N {
            runs.push(
                self.create(
                    &uuid::Uuid::now_v7().to_string(),
                    Standing::queued(Some(owner.id().clone()), NOW),
                )
                .await,
            );
        }
        runs.try_into().unwrap()
    }

    async fn order(&self, run: Option<RunId>, change: LaneChange) {
        self.store
            .order_lane(LaneOrder { lane: LANE.to_owned(), run, change, act: act() })
            .await
            .unwrap();
    }

    /// Whether the run's step is let in.
    async fn begins(&self, run: RunId) -> bool {
        let begin = Change::Begin { step: step(StepStatus::Running), is_first: true };
        self.commit(run, Guard::Epoch(FIRST_EPOCH), vec![begin]).await.unwrap().held.is_empty()
    }

    async fn messages(&self, run: RunId) -> Vec<Message> {
        self.store.mail(run, 0).await.unwrap().into_iter().map(|(_, message)| message).collect()
    }
}

#[tokio::test]
async fn a_limit_holds_steps_and_room_goes_to_the_oldest_run() {
    let fixture = Fixture::new().await;
    let me = fixture.store.register().await.unwrap();
    let [first, second, third] = fixture.owned(&*me).await;
    fixture.order(None, LaneChange::Limit(Some(1))).await;
    assert!(
        fixture.begins(first).await
            && !fixture.begins(third).await
            && !fixture.begins(second).await
    );
    assert!(fixture.begins(first).await, "it keeps its place from one round to the next");
    let held = fixture.store.snapshot(second).await.unwrap().steps.remove(0);
    assert_eq!((held.status, held.wait, held.clock), (StepStatus::Waiting, Some(Wait::Lane), None));

    fixture.apply(first, vec![Change::Step(step(StepStatus::Done))]).await;
    assert_eq!(fixture.messages(second).await, [Message::LaneOpen { step: 0 }]);
    assert_eq!(fixture.messages(third).await, []);
    let lane = fixture.store.lanes(NOW).await.unwrap().remove(LANE).unwrap();
    assert_eq!((lane.limit, lane.running, lane.waiting), (Some(1), 0, 2));
}

#[tokio::test]
async fn a_dead_workers_round_takes_no_room() {
    let fixture = Fixture::new().await;
    let (me, doomed) =
        (fixture.store.register().await.unwrap(), fixture.store.register().await.unwrap());
    let ([lost], [waiting]) = (fixture.owned(&*doomed).await, fixture.owned(&*me).await);
    fixture.order(None, LaneChange::Limit(Some(1))).await;
    assert!(fixture.begins(lost).await && !fixture.begins(waiting).await);
    fixture.store.unstall_lanes().await.unwrap();
    assert_eq!(fixture.messages(waiting).await, []);

    drop(doomed);
    fixture.store.unstall_lanes().await.unwrap();
    assert_eq!(fixture.messages(waiting).await, [Message::LaneOpen { step: 0 }]);
    assert!(fixture.begins(waiting).await);
}

#[tokio::test]
async fn a_pause_for_one_run_and_a_pause_for_all_are_lifted_apart() {
    let fixture = Fixture::new().await;
    let me = fixture.store.register().await.unwrap();
    let [one, other] = fixture.owned(&*me).await;
    let request = StopRequest::new(Goal::Pause, NOW, StopRequest::DEFAULT_BUDGET, false);
    fixture.order(Some(one), LaneChange::Pause(request)).await;
    assert!(!fixture.begins(one).await && fixture.begins(other).await);

    fixture.order(None, LaneChange::Pause(request)).await;
    assert!(!fixture.begins(other).await);
    fixture.order(None, LaneChange::Resume).await;
    let messages = fixture.messages(other).await;
    let [Message::LanePaused { step: 0, request: told }, Message::LaneOpen { step: 0 }] =
        messages[..]
    else {
        panic!("{messages:?}")
    };
    assert_eq!(spans(told), spans(request));
    assert_eq!(fixture.messages(one).await, []);
    fixture.order(Some(one), LaneChange::Resume).await;
    assert_eq!(fixture.messages(one).await, [Message::LaneOpen { step: 0 }]);
}
