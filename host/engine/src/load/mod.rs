//! Plans and plugins, before any run.

mod inspect;
mod lint;
mod loaded;
mod loader;
mod script;

pub use self::inspect::Inspection;
pub use self::loaded::{Admitted, LoadedPlan};
pub use self::loader::Loader;
pub(crate) use self::script::folder_of;
