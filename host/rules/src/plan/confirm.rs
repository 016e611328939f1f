//! `confirm`: a task that finds out whether a write in doubt has happened.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::task::{Extra, Placed, Surroundings, Task};
use crate::syntax::Template;
use crate::syntax::reference::{Reference, Root};
use crate::syntax::source::Flaw;
use crate::syntax::table::Node;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Confirm {
    pub task: Arc<Task>,
    /// How long the target is given to finish the write, and to show it.
    pub after: Duration,
}

impl Confirm {
    /// What `${effect}` has.
    pub(super) const FIELDS: [&str; 3] = ["key", "url", "json"];
    const AFTER: Duration = Duration::from_secs(30);

    /// `of` is what errors call its step or tool, whose references it can use too.
    pub(super) fn read(
        node: &Node<'_>,
        of: &str,
        extra: Extra,
        around: &Surroundings<'_>,
    ) -> Result<(Self, Placed), Flaw> {
        let (name, table) = (format!("the confirm of {of}"), node.table()?);
        table.allow(&name, &Surroundings::keys(&["after", "output"]))?;
        let placed = around.reading_task(name, &table, Extra { effect: true, ..extra })?;
        let is_gone = |it: &&Reference| {
            matches!(it.root, Root::Effect | Root::Call | Root::Item | Root::Index)
        };
        if let Some(reference) =
            placed.task.output.iter().flat_map(Template::references).find(is_gone)
        {
            return Err(
                node.flaw(format!("its `output` cannot use {reference}; pass that in `with`"))
            );
        }
        let after = table.optional("after", Node::duration)?.unwrap_or(Self::AFTER);
        Ok((Self { task: placed.task.clone(), after }, placed))
    }
}
