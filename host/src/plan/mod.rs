//! Plans: text and a catalogue of steps become a checked [`Plan`].
//!
//! [`Draft::parse`] reads the text. The caller loads the plugins that it names, and
//! [`Draft::link`] checks the steps against them. [`Checked::admit`] then tests each input.

mod catalogue;
mod check;
mod draft;
mod grant;
mod graph;
mod limits;
mod reference;
mod schema;
mod source;
mod step;
mod table;
mod template;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod vars;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::catalogue::{Catalogue, Export};
pub use self::check::Checked;
pub use self::draft::Draft;
pub use self::grant::{DirGrant, Grant, HttpGrant, Repeat, is_reserved_header, parse_grant_url};
pub use self::graph::dependents;
pub use self::limits::{Budget, Limits};
pub use self::reference::Scope;
pub use self::schema::Schema;
pub use self::source::Source;
pub use self::step::StepPlan;
use crate::base::Digest;

/// The plugin that is built in.
pub const STD: &str = "std";

/// A checked plan, with its vars filled in and its paths made absolute.
///
/// Each run keeps its plan as the JSON of this type, so its shape is part of the store's format.
#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    pub budget: Budget,
    /// The bytes that each plugin is pinned to.
    pub plugins: BTreeMap<String, Digest>,
    pub grants: BTreeMap<String, Grant>,
    pub steps: Vec<StepPlan>,
}

impl Plan {
    /// The lane of one of this plan's steps.
    pub fn lane(&self, step: &StepPlan) -> String {
        format!("{}/{}", self.name, step.id)
    }
}
