//! From what an operator typed to a run.

use anyhow::{Result, bail};

use super::Control;
use crate::base::names;
use crate::run::{Run, RunId, Status};
use crate::store::{RunFilter, Selection};

/// How many of the latest runs a mistyped name is compared with.
const COMPARED: usize = 500;
/// Less of an id than this is more likely a mistyped name, and must not select a run by chance.
const SHORTEST_PART: usize = 4;

impl Control {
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
            [one, other, ..] => bail!(
                "`{typed}` fits more than one run, such as {} and {}; type more of the id",
                one.id,
                other.id
            ),
            [] | [_] => {
                let all = RunFilter::Matching(Selection::default());
                let handles: Vec<_> =
                    self.store.runs(all, COMPARED).await?.iter().map(Run::handle).collect();
                let help = match names::nearest(typed, handles.iter().map(String::as_str)) {
                    Some(near) => format!("did you mean `{near}`?"),
                    None => "`stepwell list` shows its runs".to_owned(),
                };
                bail!("there is no run `{typed}` in the store at {}; {help}", self.store.location())
            }
        }
    }
}
