//! `signal` and `skip`. Like a decision, each is a message, so it works on a run in flight too.

use std::time::Duration;

use anyhow::Result;
use stepwell_rules::base::names;
use stepwell_rules::run::{
    Act, Actor, Change, Message, Objection, Run, RunId, Signal, Snapshot, Step, StepStatus, Verb,
};

use super::{Stepwell, Verdict};
use crate::store::Poller;

/// How long a command waits for a live worker to read its message. It stays posted after that.
const PATIENCE: Duration = Duration::from_secs(5);

/// A message, with its entry in the history.
type Draft = (Message, Act);

impl Stepwell {
    /// Queues a signal. Gives `false` if one with this `signal_id` was queued before.
    pub async fn signal(
        &self,
        id: RunId,
        signal: Signal,
        signal_id: Option<String>,
    ) -> Result<Verdict<bool>> {
        let caps = &self.loader.settings.caps;
        if let Err(why) = names::check_label(&signal.name) {
            return Ok(Err(Objection::Invalid(why)));
        }
        let bytes = signal.payload.as_str().len();
        caps.payload.check("the payload", bytes)?;
        let flag = signal_id.as_ref().map(|id| format!(" --id {id}")).unwrap_or_default();
        loop {
            let run = self.store.run(id).await?;
            let backlog = self.store.backlog(id, signal_id.clone()).await?;
            if backlog.has_id {
                return Ok(Ok(false));
            }
            if let Err(forbidden) = takes_messages(&run) {
                return Ok(Err(forbidden));
            }
            caps.signals.check("the number of the run's queued signals", backlog.messages + 1)?;
            caps.signal_bytes.check("the run's queued signals", backlog.bytes + bytes)?;

            let post =
                Change::Post { message: Message::Signal(signal.clone()), id: signal_id.clone() };
            let act = self.act(Verb::Signal, &format!("{}{flag}", signal.name));
            if self.try_post(&run, vec![post, Change::Act(act)]).await? {
                return Ok(Ok(true));
            }
        }
    }

    /// Drops a step that is not executing.
    pub async fn skip(&self, id: RunId, path: &str) -> Result<Verdict<()>> {
        let is_attended = self.store.has_live_owner(&self.store.run(id).await?).await?;
        let draft = |snapshot: &Snapshot, step: Option<&Step>| {
            // The steps after it go on, as they would after an approval.
            Actor::parse(&self.actor).may_approve(path, snapshot.approvers(path, step), None)?;
            let mut calls = step.into_iter().flat_map(|step| snapshot.descendants(step.number));
            let is_running = |step: &&Step| step.status == StepStatus::Running && is_attended;
            match (step.filter(is_running).or_else(|| calls.find(is_running)), step) {
                (Some(Step { path, .. }), _) => Err(Objection::Forbidden(format!(
                    "step {path} is running; pause the run or its lane first"
                ))),
                (_, Some(step)) if step.is_over() => {
                    Err(Objection::Forbidden(format!("step {path} is {} already", step.status)))
                }
                _ => Ok((Message::Skip { path: path.to_owned() }, self.act(Verb::Skip, path))),
            }
        };
        let verdict =
            self.write_to(id, path, draft, |step| step.status == StepStatus::Skipped).await?;
        self.remove_staged_files().await;
        Ok(verdict)
    }

    /// Posts a message about a step, has it read, and asks the step whether it `took_hold`.
    pub(super) async fn write_to(
        &self,
        id: RunId,
        path: &str,
        mut draft: impl FnMut(&Snapshot, Option<&Step>) -> Verdict<Draft>,
        took_hold: impl Fn(&Step) -> bool,
    ) -> Result<Verdict<()>> {
        let (message, step) = loop {
            let snapshot = self.store.snapshot(id).await?;
            let (run, step) = match snapshot.step_at(path) {
                Ok(step) => (&snapshot.run, step),
                Err(objection) => return Ok(Err(objection)),
            };
            let (message, act) = match takes_messages(run).and_then(|()| draft(&snapshot, step)) {
                Ok(draft) => draft,
                Err(forbidden) => return Ok(Err(forbidden)),
            };
            let changes = vec![Change::Post { message, id: None }, Change::Act(act)];
            if self.try_post(run, changes).await? {
                break (run.mail + 1, step.map(|step| step.number));
            }
        };
        if !self.have_read(id, message).await? {
            tracing::warn!(
                "the run's worker does not answer; this is stored, and counts before its next round"
            );
            return Ok(Ok(()));
        }
        // A call may be retired by now, and then only its number finds it.
        let step = match step {
            Some(number) => self.store.steps(id, number, 1).await?.pop(),
            None => self.store.snapshot(id).await?.step_at(path).ok().flatten().cloned(),
        };
        Ok(if step.as_ref().is_some_and(took_hold) { Ok(()) } else { Err(overtaken(path)) })
    }

    /// Waits until a run's worker has read a message, or reads it here if there is none.
    async fn have_read(&self, id: RunId, number: u64) -> Result<bool> {
        let poller = Poller::start();
        loop {
            let run = self.store.run(id).await?;
            if run.mail_read >= number || run.status.is_final() {
                return Ok(true);
            } else if !self.store.has_live_owner(&run).await? {
                self.try_commit(&run, self.release_in_place_of_worker(&run, None).await?).await?;
            } else if poller.elapsed() < PATIENCE {
                poller.wait().await;
            } else {
                return Ok(false);
            }
        }
    }
}

fn takes_messages(run: &Run) -> Verdict<()> {
    match run.status.is_final() {
        true => Err(Objection::Forbidden(format!(
            "run {} is {}, which is final",
            run.handle(),
            run.status
        ))),
        false => Ok(()),
    }
}

pub(super) fn overtaken(path: &str) -> Objection {
    Objection::Forbidden(format!("step {path} had moved on before this took hold"))
}
