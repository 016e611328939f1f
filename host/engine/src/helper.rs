//! Lets the program that embeds the engine serve as its helper too.

use std::env;

use stepwell_sandbox::helper::{FLAG, Helper};

use crate::effect::process_group;

/// Call this first in `main`. If the engine has started this process as a helper, it does that job
/// and exits. Otherwise it gives this program as the helper for [`Settings`](crate::Settings).
pub fn run_helper_if_asked() -> Helper {
    let argument = |index| env::args_os().nth(index).unwrap_or_default();
    if argument(1) == FLAG {
        match argument(2).to_str() {
            Some(stepwell_sandbox::COMPILE_JOB) => stepwell_sandbox::serve_compile_job(),
            Some(stepwell_sandbox::SCHEMA_JOB) => stepwell_sandbox::serve_schema_job(),
            Some(process_group::JOB) => process_group::serve(),
            _ => {}
        }
    }
    match cfg!(target_os = "linux") {
        // The link still leads to this program after an upgrade has replaced its file.
        true => Helper::at("/proc/self/exe"),
        false => Helper::at(env::current_exe().unwrap_or_default()),
    }
}
