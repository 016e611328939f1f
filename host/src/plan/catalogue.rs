//! What a plugin says that it can do.

use std::collections::BTreeMap;

use super::{Schema, Task};
use crate::base::{Digest, names};

/// The steps that one plugin exports.
pub struct Catalogue {
    /// The plugin's bytes.
    pub plugin: Digest,
    pub exports: BTreeMap<String, Export>,
}

impl Catalogue {
    /// The step that a task calls, if it is there and its schemas are valid.
    pub fn usable(&self, task: &Task) -> Result<&Export, String> {
        let Task { plugin, export: name, .. } = task;
        let Some(export) = self.exports.get(name) else {
            let help = names::suggest(name, self.exports.keys().map(String::as_str));
            return Err(format!("the plugin `{plugin}` has no step `{name}`; {help}"));
        };
        for (side, schema) in [("input", &export.input), ("output", &export.output)] {
            let invalid = |why| format!("the {side} schema of {plugin}.{name} is invalid: {why}");
            schema.compile().map_err(invalid)?;
        }
        Ok(export)
    }
}

/// One exported step.
pub struct Export {
    pub summary: String,
    pub input: Schema,
    pub output: Schema,
}
