//! Scripts: JavaScript on QuickJS, whose memory is the checkpoint.
//!
//! A script is pinned as one [`bundle`], which holds its engine too. The engine's source is in
//! `script/`, at the root of the repository.

mod build;
mod bundle;
mod catch_up;
mod heap;
mod instance;
mod matching;
mod protocol;
mod round;
mod warm;

use std::sync::Arc;

use stepwell_rules::base::caps::HostCaps;
use wasmtime::InstancePre;

pub use self::build::{Engines, SourceFiles};
pub use self::bundle::is_bundle;
use self::instance::Exchange;
pub use self::warm::WarmInstances;

/// A script that is ready to be instantiated.
pub struct Script {
    engine: InstancePre<Exchange>,
    /// The memory that each of its steps starts with.
    image: Vec<u8>,
    pub host_caps: Arc<HostCaps>,
}
