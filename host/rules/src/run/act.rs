//! The history of what operators did.

use schemars::JsonSchema;
use serde::Serialize;

use crate::base::Timestamp;
use crate::words;

words! {
    /// Which command an act was.
    Verb {
        Run = "run",
        Pause = "pause",
        Cancel = "cancel",
        Resume = "resume",
        Resolve = "resolve",
        Approve = "approve",
        Deny = "deny",
        Skip = "skip",
        Signal = "signal",
        Undo = "undo",
        Lane = "lane",
        Prune = "prune",
        Schedule = "schedule",
        Once = "once", Token = "token",
        Depose = "depose",
    }
}

/// Something that an operator did to a run.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Act {
    #[serde(serialize_with = "Timestamp::as_text")]
    pub at: Timestamp,
    pub actor: String,
    #[serde(skip)]
    pub verb: Verb,
    /// The command, with the flags that matter.
    pub action: String,
    pub reason: Option<String>,
}
