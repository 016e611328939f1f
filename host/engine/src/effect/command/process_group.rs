//! A process group that dies with the worker, even by `kill -9`.
//!
//! Its leader is a helper that does nothing but wait for the worker to go, and then kills it.

use std::io;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_current_process_group, kill_process_group};
use stepwell_sandbox::helper::{self, Helper};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use crate::os::threads::blocking_here;
use tokio::signal::unix::signal;

pub const JOB: &str = "group-leader";

/// Killed when this is dropped. Its leader is reaped only after that, so its id cannot be reused.
pub struct Group {
    id: Pid,
    _leader: Child,
}

impl Group {
    pub(in crate::effect) async fn new(helper: &Helper) -> io::Result<Self> {
        let mut leader = blocking_here(|| helper.command(JOB).stdout(Stdio::piped()).spawn())?;
        if let Some(mut is_ready) = leader.stdout.take() {
            is_ready.read_u8().await?;
        }
        let id = leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Ok(Self {
            id: id.ok_or_else(|| io::Error::other("the leader of its group has no id"))?,
            _leader: leader,
        })
    }

    /// Starts a command as one of its members.
    pub(in crate::effect) fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        blocking_here(|| command.process_group(self.id.as_raw_pid()).spawn())
    }

    pub(in crate::effect) fn kill(&self) {
        kill_process_group(self.id, Signal::KILL).ok();
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The main function of the leader.
pub fn serve() -> ! {
    // Started by hand, it would be in somebody else's group.
    if rustix::process::getpgrp() == rustix::process::getpid() && ignore_usual_signals().is_ok() {
        println!();
        helper::await_parent();
        kill_current_process_group(Signal::KILL).ok();
    }
    std::process::exit(1)
}

/// A script often signals its own group as it cleans up. A signal that was caught once stays so.
fn ignore_usual_signals() -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let _inside = runtime.enter();
    let usual = [
        Signal::HUP,
        Signal::INT,
        Signal::QUIT,
        Signal::TERM,
        Signal::USR1,
        Signal::USR2,
        Signal::ALARM,
    ];
    usual.iter().try_for_each(|usual| signal(usual.as_raw().into()).map(drop))
}
