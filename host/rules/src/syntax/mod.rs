//! The text of a plan: TOML with places for errors, `${…}` references, templates and vars.

pub(crate) mod reference;
pub(crate) mod source;
pub(crate) mod table;
pub(crate) mod template;
mod url;
pub(crate) mod vars;

pub use self::reference::Scope;
pub use self::source::{PlanError, Source};
pub use self::template::{Rendered, Template};
