//! `approvers`: who may give an approval.

use crate::base::names;
use crate::syntax::source::Flaw;
use crate::syntax::table::Table;

/// Reads the key of a step, a tool or a server. `is_held` says whether that waits for approval.
pub(super) fn read(table: &Table<'_>, is_held: bool) -> Result<Vec<String>, Flaw> {
    let Some(node) = table.get("approvers") else { return Ok(Vec::new()) };
    let approvers = node.list(|node| {
        let name = node.string()?;
        names::check_person(name).map(|()| name.to_owned()).map_err(|why| node.flaw(why))
    })?;
    if approvers.is_empty() {
        Err(node.flaw("nobody could approve this; name someone, or leave `approvers` out"))
    } else if !is_held {
        Err(node.flaw("nothing here waits for approval; add `approve = true`"))
    } else {
        Ok(approvers)
    }
}
