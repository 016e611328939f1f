//! A process group that dies with the worker, even by `kill -9`.
//!
//! Its leader is a helper that does nothing but wait for the worker to go, and then kills it.

use std::io;

use rustix::process::{Pid, Signal, kill_current_process_group, kill_process_group};
use tokio::process::Child;

use crate::base::helper;

pub const JOB: &str = "warden";

/// Killed when this is dropped. Its leader is reaped only after that, so its id cannot be reused.
pub struct Group {
    id: Pid,
    _leader: Child,
}

impl Group {
    pub(super) fn new() -> io::Result<Self> {
        let leader = helper::command(JOB)?.spawn()?;
        let id = leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Ok(Self {
            id: id.ok_or_else(|| io::Error::other("its warden has no id"))?,
            _leader: leader,
        })
    }

    pub(super) fn id(&self) -> i32 {
        self.id.as_raw_pid()
    }

    pub(super) fn kill(&self) {
        kill_process_group(self.id, Signal::KILL).ok();
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The leader's whole life.
pub fn serve() -> ! {
    // Started by hand, it would be in somebody else's group.
    if rustix::process::getpgrp() == rustix::process::getpid() {
        helper::await_parent();
        kill_current_process_group(Signal::KILL).ok();
    }
    std::process::exit(1)
}
