//! A step, as the plan describes it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::task::Task;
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
    pub undo: Option<UndoPlan>,
}

/// How to take a step back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UndoPlan {
    /// Not the step's own, which may be paused because of what is to be undone.
    pub lane: String,
    pub task: Arc<Task>,
}
