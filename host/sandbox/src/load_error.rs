//! Why a plugin could not be loaded.

use stepwell_rules::base::shortage::Shortage;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// Its bytes could not be had, or this machine could not compile anything.
    #[error(transparent)]
    Unavailable(anyhow::Error),
    /// Like the next, this follows the file's name in a sentence.
    #[error("cannot be loaded for now: {0}")]
    Shortage(Shortage),
    /// Its bytes are no plugin. The text follows the file's name in a sentence.
    #[error("{0}")]
    Invalid(String),
}

impl From<String> for LoadError {
    fn from(flaw: String) -> Self {
        Self::Invalid(flaw)
    }
}
