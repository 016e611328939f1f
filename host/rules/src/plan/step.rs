//! A step, as the plan describes it.

use std::ops::Not;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::task::Task;
use super::{Approval, Confirm, LabelTemplates};
use crate::base::{Digest, Json, text};
use crate::syntax::Template;

/// A step, as the plan describes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepPlan {
    pub id: String,
    pub lane: String,
    pub task: Arc<Task>,
    pub when: Option<Template>,
    /// The positions of the steps that must end first, references included. Sorted and unique.
    pub needs: Vec<usize>,
    /// The checks that must pass, by name and in order.
    pub requires: Vec<String>,
    pub approve: bool,
    #[serde(default, skip_serializing_if = "Approval::is_unrestricted")]
    pub approval: Approval,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confirm: Option<Confirm>,
    pub undo: Option<UndoPlan>,
    /// With this, all else but `needs` describes each of its items.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub each: Option<Each>,
    /// Its failure is its output, and does not stop the run.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub optional: bool,
    /// Steps for which this has the same value are one step, across the plan's runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub once: Option<Template>,
    /// How long such a value stays taken, if not for ever.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub once_for: Option<Duration>,
    #[serde(default, skip_serializing_if = "LabelTemplates::is_empty")]
    pub labels: LabelTemplates,
    /// In the plan of an undo, the id of the step that it takes back.
    #[serde(skip)]
    pub undoes: Option<String>,
}

impl StepPlan {
    /// A step that runs its task, with nothing before or after it.
    pub(super) fn new(id: String, lane: String, task: Arc<Task>) -> Self {
        Self {
            id,
            lane,
            task,
            when: None,
            needs: Vec::new(),
            requires: Vec::new(),
            approve: false,
            approval: Approval::default(),
            confirm: None,
            undo: None,
            each: None,
            optional: false,
            once: None,
            once_for: None,
            labels: LabelTemplates::default(),
            undoes: None,
        }
    }

    /// All that it fills in, for itself or else for each item.
    pub(super) fn templates(&self) -> impl Iterator<Item = &Template> {
        let own = self.task.templates().chain(&self.when).chain(&self.once);
        own.chain(self.labels.templates()).chain(self.confirm_templates())
    }

    pub(super) fn confirm_templates(&self) -> impl Iterator<Item = &Template> {
        self.confirm.iter().flat_map(|confirm| confirm.task.templates())
    }
}

/// How a step runs once for each item of an array.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Each {
    pub array: Template,
    /// How many items may be under way.
    pub parallel: u32,
    /// Whether the other items go on when one has stopped.
    pub keep_going: bool,
}

impl Each {
    pub(super) const PARALLEL: u32 = 8;

    /// For an undo, which is given its array.
    pub(super) fn one_by_one() -> Self {
        Self { array: Template::Array(Vec::new()), parallel: 1, keep_going: false }
    }
}

/// How to take a step back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UndoPlan {
    /// Not the step's own, which may be paused because of what is to be undone.
    pub lane: String,
    pub task: Arc<Task>,
}

/// The path of the step that takes back the one at `path`.
pub fn undo_path(path: &str) -> String {
    format!("{path}/undo")
}

/// What `once` has come to, for one step or one call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OnceValue {
    pub key: Digest,
    /// The value as JSON, for operators. A long one is cut.
    #[serde(default)]
    pub text: Option<String>,
    /// How long it stays taken once its step has ended, if not for ever.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lasts: Option<Duration>,
}

impl OnceValue {
    const TEXT_BYTES: usize = 500;

    /// `scope` sets it apart from the same value of another plan, tool or step.
    pub(crate) fn new(scope: &[&str], value: &Json, lasts: Option<Duration>) -> Self {
        let canonical = value.canonical_text();
        let key = Digest::of_parts(scope.iter().chain([&&*canonical]).map(|part| part.as_bytes()));
        Self { key, text: Some(text::clip(&canonical, Self::TEXT_BYTES).into_owned()), lasts }
    }
}
