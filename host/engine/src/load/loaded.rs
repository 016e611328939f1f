//! A plan that is ready to run, and the inputs that it has admitted.

use std::sync::Arc;

use bytes::Bytes;
use stepwell_rules::base::{Digest, Json};
use stepwell_rules::plan::{Checked, Plan};
use stepwell_rules::run::Objection;

/// A checked plan, with the plugins that it is pinned to.
pub struct LoadedPlan {
    pub(crate) checked: Checked,
    pub(crate) plugins: Vec<(Digest, Bytes)>,
    /// What its author may not have meant.
    pub warnings: Vec<String>,
}

/// A run that is asked for, whose input the plan has admitted.
pub struct Admitted {
    pub(crate) name: Option<String>,
    pub(crate) input: Json,
}

impl LoadedPlan {
    /// What the plan says.
    pub fn plan(&self) -> &Arc<Plan> {
        &self.checked.plan
    }

    /// Fails if a run with this input is sure to give some step an input that it refuses.
    pub fn admit(&self, input: Json, name: Option<String>) -> Result<Admitted, Objection> {
        self.checked.admit(&input).map_err(|error| Objection::Invalid(error.to_string()))?;
        Ok(Admitted { name, input })
    }
}
