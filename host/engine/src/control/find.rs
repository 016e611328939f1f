//! From what an operator typed to a run or a lane.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail};
use stepwell_rules::base::names;
use stepwell_rules::run::{Objection, Run, RunId, Status, Verb};
use stepwell_sandbox::clock;

use super::Stepwell;
use crate::store::{Detail, RunFilter, Selection};

/// How many of the latest runs a mistyped name is compared with.
const COMPARED: usize = 500;
/// Less of an id than this is more likely a mistyped name, and must not select a run by chance.
const SHORTEST_PART: usize = 4;

impl Stepwell {
    /// The selected runs that have one of the `eligible` statuses, oldest first.
    pub(super) async fn select(
        &self,
        mut selection: Selection,
        eligible: &[Status],
    ) -> Result<Vec<Run>> {
        selection
            .statuses
            .get_or_insert_with(|| eligible.to_vec())
            .retain(|status| eligible.contains(status));
        let mut runs = self.store.runs(RunFilter::Matching(selection), usize::MAX).await?;
        runs.reverse();
        Ok(runs)
    }

    /// The names in a selection that nothing in the store has, each with the near ones.
    pub async fn unknown_names(
        &self,
        Selection { plan, paused_by, labels, .. }: Selection,
    ) -> Result<Vec<String>> {
        let mut complaints = Vec::new();
        if let Some(plan) = plan {
            let own = Selection { plan: Some(plan.clone()), ..Selection::default() };
            if self.store.runs(RunFilter::Matching(own), 1).await?.is_empty() {
                let plans: BTreeSet<_> =
                    self.latest().await?.into_iter().map(|run| run.plan_name).collect();
                let help = names::suggest(&plan, plans.iter().map(String::as_str));
                complaints.push(format!("no run is of a plan `{plan}`; {help}"));
            }
        }
        for (key, value) in labels {
            let complaint = format!("no run has the label {key}={value}");
            let own = Selection { labels: vec![(key, value)], ..Selection::default() };
            complaints.extend(
                self.store.runs(RunFilter::Matching(own), 1).await?.is_empty().then_some(complaint),
            );
        }
        if let Some(who) = paused_by {
            let acts = self.store.acts(None, COMPARED).await?;
            let pauses = acts.iter().map(|act| &act.item).filter(|act| act.verb == Verb::Pause);
            let actors = pauses.filter_map(|act| match who.contains('@') {
                true => Some(act.actor.as_str()),
                false => act.actor.split('@').next(),
            });
            let actors: BTreeSet<_> = actors.collect();
            if !actors.contains(who.as_str()) {
                let help = names::suggest(&who, actors);
                complaints
                    .push(format!("`{who}` has paused no run lately; of those who have, {help}"));
            }
        }
        Ok(complaints)
    }

    /// The runs that a mistyped name is compared with.
    pub(super) async fn latest(&self) -> Result<Vec<Run>> {
        self.store.runs(RunFilter::Matching(Selection::default()), COMPARED).await
    }

    /// The same as [`find`](Self::find), for a run that need not be named.
    pub async fn find_optional(&self, typed: Option<&str>) -> Result<Option<RunId>> {
        match typed {
            Some(typed) => self.find(typed).await.map(Some),
            None => Ok(None),
        }
    }

    /// Finds a run by its name, its id, or the unique start or end of its id.
    pub async fn find(&self, typed: &str) -> Result<RunId> {
        if let Some(run) = self.store.runs(RunFilter::Named(typed.to_owned()), 1).await?.pop() {
            return Ok(run.id);
        }
        let found = match typed {
            "" => Vec::new(),
            _ => self.store.runs(RunFilter::IdPart(typed.to_ascii_lowercase()), 2).await?,
        };
        match &found[..] {
            [run] if typed.len() >= SHORTEST_PART => Ok(run.id),
            [one, other, ..] => bail!(Objection::Invalid(format!(
                "`{typed}` fits more than one run, such as {} and {}; type more of the id",
                one.id, other.id
            ))),
            [] | [_] => {
                let handles: Vec<_> = self.latest().await?.iter().map(Run::handle).collect();
                let help = match names::nearest(typed, handles.iter().map(String::as_str)) {
                    Some(near) => format!("did you mean `{near}`?"),
                    None => "`stepwell list` shows its runs".to_owned(),
                };
                let store = self.store.location();
                bail!(Objection::Unknown(format!(
                    "there is no run `{typed}` in the store at {store}; {help}"
                )))
            }
        }
    }

    /// Fails unless a run has this lane or, with no run, the store knows it. If `may_be_new`, a
    /// name that looks like nothing else passes too, and gives `false`.
    pub async fn find_lane(
        &self,
        name: &str,
        run: Option<RunId>,
        may_be_new: bool,
    ) -> Result<bool> {
        let (known, place): (BTreeSet<String>, _) = match run {
            Some(id) => {
                let Detail { plan, paused_lanes, .. } = self.store.detail(id, 0).await?;
                let paused = paused_lanes.into_iter().map(|(lane, _)| lane);
                (plan.lanes().map(str::to_owned).chain(paused).collect(), "the run's plan")
            }
            None => (self.store.lanes(clock::now()).await?.into_keys().collect(), "the store"),
        };
        if known.contains(name) {
            return Ok(true);
        }
        let (known, may_be_new) =
            (|| known.iter().map(String::as_str), may_be_new && run.is_none());
        let mut meant = self.lanes_meant_by(name).await?;
        meant.retain(|lane| known().any(|known| known == lane));
        meant.extend(names::nearest(name, known()).filter(|_| meant.is_empty()).map(str::to_owned));
        let help = match meant.first() {
            Some(lane) if meant.len() == 1 => format!("did you mean `{lane}`?"),
            Some(_) => format!(
                "name one at a time: {}.",
                names::suggest("", meant.iter().map(String::as_str))
            ),
            None if may_be_new && !name.contains('*') => return Ok(false),
            None => format!("{}.", names::suggest(name, known())),
        };
        let way = if may_be_new { " If not, add --new (in the API, `new`)" } else { "" };
        bail!(Objection::Unknown(format!("there is no lane `{name}` in {place}; {help}{way}")))
    }

    /// People type a step's id or a plan's name for a lane, or put the plan before a lane's own name.
    async fn lanes_meant_by(&self, name: &str) -> Result<BTreeSet<String>> {
        let newest: HashMap<_, _> =
            self.latest().await?.into_iter().rev().map(|run| (run.plan_name, run.id)).collect();
        let mut lanes = BTreeSet::new();
        for id in newest.into_values() {
            let plan = self.store.detail(id, 0).await?.plan;
            let meant = plan.steps.iter().filter(|step| {
                step.id == name
                    || [&step.id, &step.lane]
                        .iter()
                        .any(|own| name == format!("{}/{own}", plan.name))
                    || plan.name == name.trim_end_matches(['/', '*'])
            });
            lanes.extend(meant.map(|step| step.lane.clone()));
        }
        Ok(lanes)
    }
}
