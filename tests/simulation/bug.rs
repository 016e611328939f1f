//! The promises, and for each a bug that breaks it. An observer that misses one is no observer.
//!
//! No bug is in the engine's code. Each alters what passes between the engine and its store, its
//! plan, its target or its operator.

use stepwell_rules::base::Digest;
use stepwell_rules::run::{Change, EffectStatus, Standing};

use super::scenario::{HOLD, HOLD_BRIEFLY};
use crate::store::Commit;
use crate::store::simulated::Rewrites;

macro_rules! promises {
    ($($(#[$doc:meta])* $promise:ident, broken by $($bug:ident from $seed:literal),+;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Promise { $($(#[$doc])* $promise,)+ }

        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Bug { $($($bug,)+)+ }

        /// Each with the seed from which on it is looked for. That only saves time.
        pub const BUGS: &[(Bug, Promise, u64)] = &[$($((Bug::$bug, Promise::$promise, $seed)),+),+];
    };
}

promises! {
    /// No request and no command takes effect twice, unless an operator has let it.
    NoDuplicate, broken by ResendsUnasked from 26, ForgetsHeapDeltas from 56, ConfirmsNothing from 6;
    /// An append lands once, and needs no operator for that.
    AppendOnce, broken by OverlooksAppends from 116;
    /// A key carries one body.
    OneBodyPerKey, broken by ReusesKeys from 3;
    /// A step cannot tell its attempts apart.
    SameAttempts, broken by ForgetsTheClock from 4;
    /// A run lists every write of its that took effect.
    WritesListed, broken by LosesIntents from 5;
    /// A write that a step was told has succeeded took effect.
    SuccessIsTrue, broken by AnswersUnsent from 3, ConfirmsAll from 14;
    /// A step that is done stays as it is, and no round is lost.
    DoneStaysDone, broken by AltersOutputs from 1;
    FinalIsFinal, broken by RevivesRuns from 0;
    /// Each signal is heard once, or is still queued.
    SignalsOnce, broken by KeepsSignals from 9;
    /// Nothing is sent without approval, or after a denial.
    Approval, broken by SkipsApproval from 4;
    /// Nothing is sent once a run or a lane was reported as stopped.
    StoppedIsQuiet, broken by IgnoresLanePauses from 17;
    StopInTime, broken by OverstaysBudgets from 7;
    /// Every run comes to its end once the faults have.
    Progress, broken by LosesTimers from 9;
    LaneLimit, broken by IgnoresLaneLimits from 4;
    /// A step's checks have run since it was last stopped.
    Checks, broken by SkipsChecks from 0;
    /// No write starts under a lease that has expired.
    Leases, broken by WaivesLeases from 21;
    /// One step or call writes for each `once` value, for as long as that is taken.
    Once, broken by FreesKeys from 10;
    /// An undo takes back each step and item that has sent anything.
    Undo, broken by SkipsUndos from 0;
    /// Of operators who decide the same thing at once, one is told that it holds.
    OneVerdict, broken by IgnoresRevisions from 10;
    Parallel, broken by IgnoresParallel from 14;
    /// The output of `each` has that of every item, in order.
    ItemOrder, broken by ReversesItems from 4;
    Rate, broken by IgnoresRates from 10;
    /// Nothing goes under a grant while a `Retry-After` holds it.
    RetryAfter, broken by IgnoresRetryAfter from 37;
    /// A tick starts one run.
    OneRunPerTick, broken by RepeatsTicks from 12;
    /// A client's call takes effect once, however often it asks.
    CallOnce, broken by ForgetsCalls from 22;
    /// The same call is made anew once the client has heard the end of the last.
    CallIsMade, broken by KeepsCalls from 2;
    /// A step with a `confirm` asks an operator only after that has had its turn.
    ConfirmsFirst, broken by SkipsConfirms from 0;
    /// A grant with `approve` carries only bytes that an operator has approved.
    HeldWrites, broken by HoldsNothing from 4;
    /// Whatever needs a person is told, and the end of a run is told once.
    Told, broken by LosesNotifications from 3, RepeatsNotifications from 3;
}

impl Bug {
    /// What the engine reads in place of parts of the plan.
    pub fn in_plan(self) -> Rewrites {
        match self {
            Self::ResendsUnasked => &[("repeat = 'ask'", "repeat = 'keyed'")],
            Self::SkipsApproval => &[("\napprove = true", "\napprove = false")],
            Self::HoldsNothing => &[(HOLD, ""), (HOLD_BRIEFLY, "")],
            Self::SkipsConfirms => &[("\nconfirm = ", "\n# ")],
            Self::SkipsChecks => &[("['look']", "[]")],
            Self::SkipsUndos => &[("\nundo = ", "\n# ")],
            Self::IgnoresParallel => &[("parallel = ", "parallel = 1")],
            Self::IgnoresRates => &[("rate = '", "rate = '9")],
            Self::IgnoresRetryAfter => &[("retry-after-limit = '2s'", "retry-after-limit = '0s'")],
            _ => &[],
        }
    }

    pub fn in_sql(self) -> Rewrites {
        match self {
            Self::FreesKeys => {
                &[("SET result = $4, expires_at = $5", "SET result = $4, expires_at = 0")]
            }
            Self::ReversesItems => &[("ORDER BY number LIMIT $4", "ORDER BY number DESC LIMIT $4")],
            Self::RepeatsTicks => &[
                ("taken_at = $4, expires_at = $5", "expires_at = 0"),
                ("next_at = $3, is_owing", "is_owing"),
            ],
            _ => &[],
        }
    }

    pub fn in_commit(self, commit: &mut Commit) {
        commit.changes.retain(|change| match (self, change) {
            (Self::LosesIntents, Change::Effect(effect)) => effect.status != EffectStatus::Started,
            (Self::KeepsSignals, Change::Consume(_))
            | (Self::LosesNotifications, Change::Notify(_)) => false,
            _ => true,
        });
        let mut repeated = Vec::new();
        for change in &mut commit.changes {
            match (self, &mut *change) {
                (Self::ForgetsTheClock, Change::Begin { step, .. } | Change::Step(step)) => {
                    step.clock.iter_mut().for_each(|clock| clock.0 += 1)
                }
                // What is left is the script's hash and the memory's size, with no runs.
                (Self::ForgetsHeapDeltas, Change::Delta { index: 1.., bytes, .. }) => {
                    *bytes = [&bytes[..36], &[0; 5]].concat().into()
                }
                (Self::LosesTimers, Change::Transfer(Standing { due_at, awaits: Some(_), .. })) => {
                    *due_at = None
                }
                (Self::IgnoresLanePauses | Self::IgnoresLaneLimits, Change::Begin { step, .. }) => {
                    *change = Change::Step(step.clone())
                }
                (Self::RepeatsNotifications, Change::Notify(notification)) => {
                    let mut again = notification.clone();
                    again.seed = Digest::of(again.seed.0);
                    repeated.push(Change::Notify(again));
                }
                _ => {}
            }
        }
        commit.changes.append(&mut repeated);
    }
}
