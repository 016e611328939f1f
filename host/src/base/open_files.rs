//! The limit on open files. Each run in flight takes some, and the usual soft limit is low only for
//! the sake of programs that use `select`.

use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::process::Command;

/// The most that macOS grants, where the hard limit is none.
const OPEN_MAX: u64 = 10_240;

/// Set if the limit has been raised.
static INHERITED: OnceLock<Rlimit> = OnceLock::new();

/// Raises the soft limit to the hard one.
pub fn raise_limit() {
    let inherited = getrlimit(Resource::Nofile);
    let most = inherited.maximum.unwrap_or(OPEN_MAX);
    if inherited.current.is_some_and(|current| current < most)
        && setrlimit(Resource::Nofile, Rlimit { current: Some(most), ..inherited }).is_ok()
    {
        INHERITED.get_or_init(|| inherited);
    }
}

/// Gives a command the limit that this process was started with.
#[allow(unsafe_code)]
pub fn restore_limit(command: &mut Command) {
    if let Some(&inherited) = INHERITED.get() {
        // SAFETY: between `fork` and `exec` this makes one system call, with no lock or allocation.
        unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, inherited)?)) };
    }
}
