//! Ctrl-Z. The process stops only once it has no effect in flight and no transaction open.

use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{mem, ptr};

use anyhow::Result;
use libc::{SIG_DFL, SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU};
use signal_hook::flag::register_usize;
use signal_hook::iterator::Handle;
use stepwell_engine::os::suspension::Suspension;

pub struct JobControl {
    /// The signal to stop by, or 0. The handlers set it, since it matters whether SIGCONT came
    /// later.
    wanted: Arc<AtomicUsize>,
    suspension: Suspension,
}

impl JobControl {
    /// `listener` wakes for each of these signals, and must then call [`advance`](Self::advance).
    pub fn catch(listener: &Handle, suspension: Suspension) -> Result<Self> {
        let wanted = Arc::<AtomicUsize>::default();
        register_usize(SIGCONT, wanted.clone(), 0)?;
        for signal in [SIGTSTP, SIGTTIN, SIGTTOU].into_iter().filter(|it| has_default_action(*it)) {
            register_usize(signal, wanted.clone(), signal as usize)?;
            listener.add_signal(signal)?;
        }
        Ok(Self { wanted, suspension })
    }

    /// Forgets a stop that has not happened yet.
    pub fn call_off(&self) {
        self.wanted.store(0, Ordering::SeqCst);
    }

    /// Stops the process if that is wanted and safe. Says whether a stop is still waiting for that.
    pub fn advance(&self, was_waiting: bool) -> bool {
        if self.wanted.load(Ordering::SeqCst) != 0 {
            // In this order, since an effect needs a transaction to end.
            let effects = self.suspension.effects.suspend();
            if effects > 0 && !was_waiting {
                tracing::info!("suspending once the writes in flight have ended");
            }
            if effects > 0 || self.suspension.transactions.suspend() > 0 {
                return true;
            }
            if let signal @ 1.. = self.wanted.swap(0, Ordering::SeqCst) {
                take_default_action(signal as c_int);
            }
        }
        self.suspension.transactions.resume();
        self.suspension.effects.resume();
        false
    }
}

/// Whether a signal is neither ignored nor handled.
#[allow(unsafe_code)]
pub fn has_default_action(signal: c_int) -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and this call only fills it in.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &raw mut action) == 0 && action.sa_sigaction == SIG_DFL
    }
}

/// Returns once the process is continued. Unlike SIGSTOP, this does not stop a process that has no
/// shell to continue it.
#[allow(unsafe_code)]
fn take_default_action(signal: c_int) {
    // SAFETY: all zeros are the default action, and the handler is put back just as it was. No
    // other thread changes the action of this signal.
    unsafe {
        let (default, mut handler): (libc::sigaction, libc::sigaction) = mem::zeroed();
        libc::sigaction(signal, &raw const default, &raw mut handler);
        libc::raise(signal);
        libc::sigaction(signal, &raw const handler, ptr::null_mut());
    }
}
