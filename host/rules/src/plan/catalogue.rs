//! What a plugin says that it can do.

use std::collections::BTreeMap;

use super::{Schema, Task};
use crate::base::Json;
use crate::base::{Digest, names};

/// The steps that one plugin exports.
pub struct Catalogue {
    /// The plugin's bytes.
    pub plugin: Digest,
    pub is_script: bool,
    pub exports: BTreeMap<String, Export>,
}

impl Catalogue {
    /// A step by its name. A function of an interface also goes by `INTERFACE.FUNCTION`.
    pub fn find(&self, name: &str) -> Option<(&String, &Export)> {
        self.exports.get_key_value(name).or_else(|| {
            let (interface, function) = name.rsplit_once('.')?;
            self.exports
                .get_key_value(function)
                .filter(|(_, export)| export.interface.as_deref() == Some(interface))
        })
    }

    /// The step that a task calls, if it is there and its schemas are valid.
    pub fn usable(&self, task: &Task) -> Result<&Export, String> {
        let Task { plugin, export: name, .. } = task;
        let Some((_, export)) = self.find(name) else {
            let help = names::suggest(name, self.exports.keys().map(String::as_str));
            if self.exports.values().any(|export| export.definition.is_some()) {
                return Err(format!("the server `{plugin}` has no tool `{name}`; {help}"));
            }
            return Err(format!("the plugin `{plugin}` has no step `{name}`; {help}"));
        };
        if let Some(why) = &export.obstacle {
            return Err(format!("{plugin}.{name} cannot be a step, because {why}"));
        }
        for (side, schema) in [("input", &export.input), ("output", &export.output)] {
            let invalid = |why| format!("the {side} schema of {plugin}.{name} is invalid: {why}");
            schema.vet().map_err(invalid)?;
        }
        Ok(export)
    }
}

/// One exported step.
#[derive(Default)]
pub struct Export {
    /// The interface that it is a plain function of.
    pub interface: Option<String>,
    /// Why it cannot be called with JSON.
    pub obstacle: Option<String>,
    pub summary: String,
    pub input: Schema,
    pub output: Schema,
    /// All that its MCP server says about it, if it has one.
    pub definition: Option<Json>,
}
