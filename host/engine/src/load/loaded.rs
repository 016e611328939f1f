//! A plan that is ready to run, and the inputs that it has admitted.

use std::sync::Arc;

use anyhow::Context;
use bytes::Bytes;
use stepwell_rules::base::{Digest, Json, names};
use stepwell_rules::plan::Catalogue;
use stepwell_rules::plan::{Checked, Labels, Plan, Task, check_label_pair};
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
    pub(crate) labels: Labels,
}

impl LoadedPlan {
    /// What the plan says.
    pub fn plan(&self) -> &Arc<Plan> {
        &self.checked.plan
    }

    /// What the plugin or the server with this name offers. A server that could not be listed has none.
    pub fn catalogue(&self, name: &str) -> Option<&Catalogue> {
        self.checked.catalogue(name)
    }

    /// All that a server says about the tool that a task is, unless the task gives another output.
    pub fn definition(&self, task: &Task) -> Option<&Json> {
        self.catalogue(&task.plugin)
            .filter(|_| task.output.is_none())?
            .exports
            .get(&task.export)?
            .definition
            .as_ref()
    }

    /// The same as [`admit`](Self::admit), for an input and a name that nothing has checked yet.
    pub fn admit_within_caps(&self, input: &Json, name: Option<&str>) -> anyhow::Result<Admitted> {
        let caps = &self.plan().caps;
        let input = Json::parse_within(input.as_str(), caps.input, caps.json_depth)
            .context("`input` is refused")?;
        name.map(names::check_label).transpose().map_err(Objection::Invalid)?;
        Ok(self.admit(input, name.map(str::to_owned))?)
    }

    /// Fails if a run with this input is sure to give some step an input that it refuses.
    pub fn admit(&self, input: Json, name: Option<String>) -> Result<Admitted, Objection> {
        self.checked.admit(&input).map_err(|error| Objection::Invalid(error.to_string()))?;
        let labels = self.plan().labels_for(&input).map_err(Objection::Invalid)?;
        Ok(Admitted { name, input, labels })
    }
}

impl Admitted {
    /// Adds labels, in place of those of the plan that have the same keys.
    pub fn labelled(mut self, labels: &[(String, String)]) -> Result<Self, Objection> {
        for (key, value) in labels {
            check_label_pair(key, value).map_err(Objection::Invalid)?;
            self.labels.insert(key.clone(), value.clone());
        }
        Ok(self)
    }
}
