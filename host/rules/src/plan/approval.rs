//! What goes beside an `approve`: who may give the approval, and by when.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::names;
use crate::base::units::Span;
use crate::effect::Grant;
use crate::syntax::source::Flaw;
use crate::syntax::table::{Node, Table};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    /// If there are none, anyone may approve.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvers: Vec<String>,
    /// After this long without an answer, it counts as denied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<Duration>,
}

impl Approval {
    pub(super) const KEYS: [&str; 3] = ["approve", "approvers", "approve-within"];

    /// Reads the keys of a step, a tool or a server. `is_held` says whether that waits for approval.
    pub(super) fn read(table: &Table<'_>, is_held: bool) -> Result<Self, Flaw> {
        if let Some(node) =
            table.get("approvers").or(table.get("approve-within")).filter(|_| !is_held)
        {
            return Err(node.flaw("nothing here waits for approval; add `approve = true`"));
        }
        let approvers = table.optional("approvers", read_approvers)?.unwrap_or_default();
        Ok(Self { approvers, within: table.optional("approve-within", Node::timeout)? })
    }

    /// There is one if the grant holds its writes.
    pub(super) fn of_grant(table: &Table<'_>, grant: &Grant) -> Result<Option<Self>, Flaw> {
        let is_held = table.optional("approve", Node::boolean)?.unwrap_or(false);
        if let Some(node) = table.get("approve").filter(|_| is_held && !grant.can_write()) {
            return Err(node.flaw(
                "this grant only reads, and only writes are held; remove this, or approve the step",
            ));
        }
        Self::read(table, is_held).map(|approval| is_held.then_some(approval))
    }

    pub(crate) fn is_unrestricted(&self) -> bool {
        *self == Self::default()
    }

    /// The message of a denial for which nobody has asked.
    pub fn lapse_message(&self) -> String {
        format!(
            "denied, since nobody has answered within {}",
            Span(self.within.unwrap_or_default())
        )
    }
}

fn read_approvers(node: &Node<'_>) -> Result<Vec<String>, Flaw> {
    let approvers = node.list(|node| {
        let name = node.string()?;
        names::check_person(name).map(|()| name.to_owned()).map_err(|why| node.flaw(why))
    })?;
    match approvers.is_empty() {
        true => Err(node.flaw("nobody could approve this; name someone, or leave `approvers` out")),
        false => Ok(approvers),
    }
}
