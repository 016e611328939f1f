//! The step's log, which `stepwell logs` prints.

use crate::bindings::stepwell::plugin::host::Level;
use crate::host;

/// Logs a detail that helps the step's author.
pub fn debug(message: impl AsRef<str>) {
    host::log(Level::Debug, message.as_ref());
}

/// Logs progress.
pub fn info(message: impl AsRef<str>) {
    host::log(Level::Info, message.as_ref());
}

/// Logs something that an operator should know about.
pub fn warn(message: impl AsRef<str>) {
    host::log(Level::Warn, message.as_ref());
}

/// Logs a fault. If the round then traps, this is shown as the cause.
pub fn error(message: impl AsRef<str>) {
    host::log(Level::Error, message.as_ref());
}
