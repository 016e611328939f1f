//! What a plugin says that it can do.

use std::collections::BTreeMap;

use super::Schema;
use crate::base::Digest;

/// The steps that one plugin exports.
pub struct Catalogue {
    /// The plugin's bytes.
    pub plugin: Digest,
    pub exports: BTreeMap<String, Export>,
}

/// One exported step.
pub struct Export {
    pub summary: String,
    pub input: Schema,
    pub output: Schema,
}
