//! What each step of a run is there for, and whose child it is.
//!
//! A path is only a name, from which keys are made: `ID`, `ID/undo`, `ID/INDEX` for an item,
//! `PATH/check.NAME.SWEEP`, `PATH/confirm.NUMBER`, and `PATH/ROUND.INDEX` for a call.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::made::CallsMade;
use super::{Asked, EffectId, Ticket};
use crate::base::Json;
use crate::words;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// The plan's step whose id is its path.
    #[default]
    Planned,
    /// Takes back the plan's step with this id.
    Undo { of: String },
    Check {
        name: String,
        /// Counts the times that its parent's checks were run, from 0.
        sweep: u32,
    },
    /// Finds out whether one of its parent's writes has happened.
    Confirm {
        /// The id of the step, or the name of the tool.
        of: String,
        is_of_tool: bool,
        write: EffectId,
        grant: String,
        /// Why the write must not go again, whatever is found.
        against_resend: Option<String>,
    },
    /// A call of a tool. It has no parent if it is a whole run.
    Call {
        tool: String,
        #[serde(default)]
        ticket: Ticket,
        /// What its caller gave, if the tool's `output` refers to that.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        given: Option<Json>,
        /// Set if its caller is a script.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        asked: Option<Asked>,
        /// Set if it runs a model's code.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        made: Option<Box<CallsMade>>,
    },
    /// One item of the step with the id `of`, or the undo of one.
    Item {
        of: String,
        index: u32,
        /// Where it stands in its parent's input.
        span: Range<usize>,
        is_undo: bool,
    },
}

impl Role {
    /// Whether it only reads, on behalf of its parent, as a `confirm` does too.
    pub fn is_check(&self) -> bool {
        matches!(self, Self::Check { .. } | Self::Confirm { .. })
    }

    pub fn is_call(&self) -> bool {
        matches!(self, Self::Call { .. })
    }

    pub fn is_item(&self) -> bool {
        matches!(self, Self::Item { .. })
    }

    pub fn is_undo(&self) -> bool {
        matches!(self, Self::Undo { .. } | Self::Item { is_undo: true, .. })
    }

    pub(super) fn calls_made(&mut self) -> Option<&mut CallsMade> {
        if let Self::Call { made, .. } = self { made.as_deref_mut() } else { None }
    }

    /// The name of the tool that it is a call of.
    pub fn tool(&self) -> Option<&str> {
        if let Self::Call { tool, .. } = self { Some(tool) } else { None }
    }
}

/// The step that has started another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Parent {
    pub number: u32,
    pub handover: Handover,
}

words! {
    /// What becomes of a child's trouble.
    Handover {
        /// It stops the run.
        Nothing = "nothing",
        /// It stops the run once its parent's other children have ended.
        AtEnd = "at-end",
        /// A failure goes to the parent, and a block stops the run.
        Failures = "failures",
        /// All of it goes to the parent.
        Everything = "everything",
    }
}

impl Handover {
    pub(super) fn of_items(keep_going: bool) -> Self {
        if keep_going { Self::AtEnd } else { Self::Nothing }
    }
}

/// The path of the call with this index among those of a round.
pub fn call_path(caller: &str, round: u32, index: u32, restarts: u32) -> String {
    after_restarts(format!("{caller}/{round}.{index}"), restarts)
}

/// Marks the path of a child whose parent was restarted, so that it gets a new key.
pub(super) fn after_restarts(path: String, restarts: u32) -> String {
    if restarts == 0 { path } else { format!("{path}.{restarts}") }
}
