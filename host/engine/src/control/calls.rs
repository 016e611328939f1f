//! Runs that are one call of a tool, for a client that may not hear the answer and ask again.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use stepwell_rules::base::{Digest, Json};
use stepwell_rules::plan::Plan;
use stepwell_rules::run::{Goal, Objection, RunId, Status, Verb, WorkerId};

use super::{Started, Stepwell, stop_request};
use crate::load::Admitted;
use crate::store::{EffectFilter, KeyHolder, KeyTerm, KeyedRun};
use crate::{LoadedPlan, Worker};

/// Marks a client's own cancel in the history.
const BY_CLIENT: &str = "(by its client)";

/// A client's cancel must never cut a write short.
const CANCEL_BUDGET: Duration = Duration::from_secs(7 * 24 * 3600);

/// A call's key is freed just after its result has gone out, and the client's next call may get here
/// first. So the result of a call that has ended is handed out again only after these waits.
const WAITS_FOR_DELIVERY: [u64; 5] = [1, 4, 15, 50, 180];

/// What makes a call the same call when it comes again.
#[derive(Clone, Copy)]
pub struct CallKey {
    key: Digest,
    request: Digest,
    is_clients_own: bool,
}

impl CallKey {
    /// `caller` sets clients apart, and `given` is the key that the client has sent, if it has.
    pub fn new(calling: &Plan, input: &Json, caller: &str, given: Option<&str>) -> Self {
        // Vars decide where a tool's effects go.
        let vars = Json::object(calling.vars.iter().map(|(name, value)| (name, value.part())))
            .canonical_text();
        let tool = calling.steps.first().map_or("", |call| &call.id);
        let request = Digest::of_parts([tool.as_bytes(), input.canonical_text().as_bytes()]);
        let own = given.map_or([&b"request"[..], &request.0], |key| [b"key", key.as_bytes()]);
        let scope = ["call", &calling.name, &vars, caller].map(str::as_bytes);
        let key = Digest::of_parts(scope.into_iter().chain(own));
        Self { key, request, is_clients_own: given.is_some() }
    }

    /// A client's own key is kept for as long as Stepwell expects a target to keep one.
    fn term(&self) -> KeyTerm {
        KeyTerm::AfterEnd(Duration::from_secs(if self.is_clients_own { 24 * 3600 } else { 3600 }))
    }
}

impl Stepwell {
    /// Creates a run that is one call of a tool, or gives the run that has its `key`. `calling` is
    /// what `Plan::calling` has made of `plan`.
    pub async fn start_call(
        &self,
        plan: &LoadedPlan,
        calling: &Arc<Plan>,
        input: &Json,
        key: Option<CallKey>,
        owner: Option<&WorkerId>,
    ) -> Result<Started> {
        let labels = calling.labels_for(input).map_err(Objection::Invalid)?;
        let wanted = Admitted { name: None, input: input.clone(), labels };
        let Some(key) = key else {
            return self
                .create(calling, plan, &[wanted], owner)
                .await?
                .pop()
                .context("no run has started");
        };
        let mut waits =
            WAITS_FOR_DELIVERY.into_iter().take(if key.is_clients_own { 0 } else { usize::MAX });
        loop {
            let run = self.new_run(&wanted, owner)?;
            let started = Started::created(&run);
            let keyed =
                KeyedRun { key: key.key, term: key.term(), request: Some(key.request), run };
            let Some(KeyHolder { run, handle, request }) =
                self.store.create_under_key(calling.clone(), plan.plugins.clone(), keyed).await?
            else {
                return Ok(started);
            };
            ensure!(
                request == Some(key.request),
                Objection::Invalid(format!(
                    "this key is that of run {handle}, which is another call; give each call its own key"
                ))
            );
            let Some((id, status)) = run else {
                self.free_if_keyless(key, handle.clone()).await?;
                bail!(Objection::Unknown(format!(
                    "this call was run {handle}, which has ended and been pruned, so its result is gone"
                )));
            };
            if status == Status::Cancelled && self.was_withdrawn(id).await? {
                self.store.free_key(key.key, handle).await?;
            } else if let Some(millis) = status.has_ended().then(|| waits.next()).flatten() {
                tokio::time::sleep(Duration::from_millis(millis)).await;
            } else {
                return Ok(Started::found(id));
            }
        }
    }

    /// Executes a run that was just handed to `worker`, until it stops or sleeps. From then on it is
    /// for any worker that [serves](Worker::serve).
    pub async fn execute_handed(&self, worker: &Worker, run: Started) -> Result<()> {
        match run.owned_at {
            Some(epoch) => worker.execute(run.id, epoch, None).await,
            None => Ok(()),
        }
    }

    /// Notes that the client has been told how a call has ended. The same arguments then make a new
    /// one, unless they come under a key of the client's own.
    pub async fn end_call(&self, key: CallKey, id: RunId) -> Result<()> {
        self.free_if_keyless(key, id.handle(None)).await
    }

    async fn free_if_keyless(&self, key: CallKey, handle: String) -> Result<()> {
        if key.is_clients_own { Ok(()) } else { self.store.free_key(key.key, handle).await }
    }

    /// Cancels a call for its client. Nothing more is sent, and what has been sent ends.
    pub async fn withdraw_call(&self, id: RunId) -> Result<()> {
        self.request_stop(id, stop_request(Goal::Cancel, Some(CANCEL_BUDGET), true), BY_CLIENT)
            .await
    }

    /// Whether its client has cancelled a call before it wrote, so that nothing is left of it.
    pub async fn was_withdrawn(&self, id: RunId) -> Result<bool> {
        let acts = self.store.acts(Some(id), 10).await?;
        let cancels: Vec<_> =
            acts.iter().filter(|listed| listed.item.verb == Verb::Cancel).collect();
        let is_by_client = !cancels.is_empty()
            && cancels.iter().all(|listed| listed.item.action.ends_with(BY_CLIENT));
        Ok(is_by_client && !self.has_written(id).await?)
    }

    /// Whether a run has, or may have, changed the world.
    pub async fn has_written(&self, id: RunId) -> Result<bool> {
        let writes = EffectFilter { run: Some(id), writes_only: true, ..EffectFilter::default() };
        Ok(self
            .store
            .effects(writes, usize::MAX)
            .await?
            .iter()
            .any(|listed| listed.item.effect.may_have_landed()))
    }
}
