//! The handle on a store, and what all of its verbs share.

use std::sync::Arc;

use anyhow::Result;
use stepwell_rules::base::Digest;
use stepwell_rules::run::{Act, Change, Drain, Machine, Objection, Run, RunId, StopRequest, Verb};
use stepwell_sandbox::clock;
use uuid::Uuid;

use super::start::random_seed;
use crate::effect::Files;
use crate::store::{self, Commit, IfAbsent, Store};
use crate::trace::span_named_by;
use crate::{Loader, Location, Settings};

/// A store, with all that can be done to its runs. It is cheap to clone.
///
/// Its verbs talk to the store alone, so they work whichever process executes a run, or none.
#[derive(Clone)]
pub struct Stepwell {
    pub(crate) store: Store,
    pub(crate) loader: Loader,
    pub(crate) files: Arc<Files>,
    pub(super) actor: String,
    pub(super) reason: Option<String>,
    pub(super) traceparent: Option<String>,
    /// Gives the id and the seed of each new run. A simulation must have the same ones every time.
    pub(crate) draw: Arc<dyn Fn() -> Result<(RunId, Digest)> + Send + Sync>,
}

/// What comes of an act, unless the store fails. An objection is an answer, and no fault.
pub type Verdict<T> = Result<T, Objection>;

impl Stepwell {
    /// Opens a store, and creates it if it is not there.
    pub async fn open(location: Location, settings: Settings) -> Result<Self> {
        Self::open_with(location, IfAbsent::Create, Loader::new(settings)).await
    }

    /// The same, for a program that loads its plan before it touches a store.
    pub async fn open_with(
        location: Location,
        if_absent: IfAbsent,
        loader: Loader,
    ) -> Result<Self> {
        Ok(Self::on(store::open(location, if_absent, loader.settings.clone()).await?, loader))
    }

    /// An empty store that syncs nothing, and is gone with its last handle.
    pub fn scratch(loader: Loader) -> Result<Self> {
        Ok(Self::on(store::scratch()?, loader))
    }

    pub(crate) fn on(store: Store, loader: Loader) -> Self {
        let files = Files::new(store.location(), &loader.settings).into();
        let draw = Arc::new(|| Ok((RunId(Uuid::now_v7()), random_seed()?)));
        Self {
            store,
            loader,
            files,
            actor: "library".to_owned(),
            reason: None,
            traceparent: None,
            draw,
        }
    }

    /// Names who acts through this handle, for the history of runs.
    #[must_use]
    pub fn acting_as(self, actor: impl Into<String>) -> Self {
        Self { actor: actor.into(), ..self }
    }

    /// Says why they act, for the history of runs.
    #[must_use]
    pub fn because(self, reason: Option<String>) -> Self {
        Self { reason, ..self }
    }

    /// Makes the span that a W3C `traceparent` names the parent of the runs that this handle starts.
    /// One that is malformed is ignored, as the standard asks.
    #[must_use]
    pub fn under_span(self, traceparent: Option<&str>) -> Self {
        /// That of version 0. What a later version adds is of no use here.
        const LENGTH: usize = 55;
        let valid = traceparent.filter(|text| span_named_by(text).is_some());
        let valid = valid.and_then(|text| text.trim().get(..LENGTH));
        Self { traceparent: valid.map(str::to_owned).or(self.traceparent), ..self }
    }

    /// Keeps this handle to some plans. It then finds, lists and selects only their runs, effects,
    /// acts, schedules and `once` values. Lanes and workers belong to all plans, and are not limited.
    #[must_use]
    pub fn limited_to(self, plans: Option<Vec<String>>) -> Self {
        Self { store: self.store.limited_to(plans), ..self }
    }

    /// Has notifications link to the console at a URL.
    #[must_use]
    pub fn linking_to(self, console_url: &str) -> Self {
        Self { store: self.store.linking_to(console_url), ..self }
    }

    /// The plans that it is limited to, if it is.
    pub fn plans(&self) -> Option<&[String]> {
        self.store.plans()
    }

    /// Whether a plan is within that limit.
    pub fn reaches(&self, plan: &str) -> bool {
        self.store.reaches(plan)
    }

    /// Where the store is.
    pub fn location(&self) -> &Location {
        self.store.location()
    }

    /// Loads plans, from files or from text.
    pub fn loader(&self) -> &Loader {
        &self.loader
    }

    /// `details` are the command's arguments.
    pub(crate) fn act(&self, verb: Verb, details: &str) -> Act {
        let (actor, reason) = (self.actor.clone(), self.reason.clone());
        let action = format!("{verb} {details}").trim_end().to_owned();
        Act { at: clock::now(), actor, verb, action, reason }
    }

    /// Commits changes that were decided on `run`, unless anything but its mail has changed since.
    pub(super) async fn try_commit(&self, run: &Run, changes: Vec<Change>) -> Result<bool> {
        Ok(self.store.commit(Commit::decided_on(run, changes)).await?.applied)
    }

    /// Posts a message that was drafted for `run`, unless its owner, request or mail has changed
    /// since.
    pub(super) async fn try_post(&self, run: &Run, changes: Vec<Change>) -> Result<bool> {
        Ok(self.store.commit(Commit::posted_to(run, changes)).await?.applied)
    }

    /// What a run's worker would commit to let go of it, by the same rules: with a lost round
    /// counted, the mail read and a stop carried out, but with no round started.
    pub(super) async fn release_in_place_of_worker(
        &self,
        run: &Run,
        stop: Option<StopRequest>,
    ) -> Result<Vec<Change>> {
        let (snapshot, now) = (self.store.snapshot(run.id).await?, clock::now());
        // One that is left over from another process has no budget here.
        let left_over = snapshot.run.request.map(|request| request.starting_at(clock::steady()));
        let drain = stop.or(left_over).map(|request| Drain::new(request, clock::steady()));
        let mut machine = Machine::new(snapshot, now);
        stop.into_iter().for_each(|request| machine.stop(request.goal));
        Ok(machine.into_released(now, drain.and_then(|drain| drain.report(clock::steady()))))
    }
}
