//! Signals that would end the process, as requests to drain.

use std::ffi::c_int;
use std::io;
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use libc::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::{Handle, Signals};
use stepwell_engine::operator::stop_request;
use stepwell_engine::os::suspension::{self, Suspension};
use stepwell_engine::os::threads;
use stepwell_rules::run::{Goal, StopRequest};
use tokio::sync::watch;

use super::job_control::{JobControl, has_default_action};
use super::out;

/// Signals this close together are one. `timeout` signals the process and then its group, and a
/// wrapper passes on what the terminal has sent to both.
const AT_ONCE: Duration = Duration::from_millis(100);

static LISTENER: OnceLock<Handle> = OnceLock::new();
/// How many interrupts have come.
static COUNT: LazyLock<watch::Sender<u32>> = LazyLock::new(watch::Sender::default);

/// Starts the thread that takes all signals, so that they are timed however busy the runtime is.
pub fn listen(suspension: Suspension) -> Result<()> {
    let signals = Signals::new([SIGCONT]).context("cannot listen for signals")?;
    let job_control = JobControl::catch(LISTENER.get_or_init(|| signals.handle()), suspension)?;
    threads::start("signals", move || take(signals, &job_control)).map(drop)
}

fn take(mut signals: Signals, job_control: &JobControl) {
    let (mut first, mut is_stopping) = (None::<Instant>, false);
    loop {
        for signal in if is_stopping { signals.pending() } else { signals.wait() } {
            // Only a person or a supervisor asks for haste. A hang-up comes twice by itself.
            let counts = match first {
                None => fatal_signals().any(|fatal| fatal == signal),
                Some(at) => [SIGINT, SIGTERM, SIGQUIT].contains(&signal) && at.elapsed() > AT_ONCE,
            };
            if counts {
                first.get_or_insert_with(Instant::now);
                job_control.call_off();
                COUNT.send_modify(|count| *count += 1);
            }
        }
        is_stopping = job_control.advance(is_stopping);
        if is_stopping {
            std::thread::sleep(suspension::POLL);
        }
    }
}

/// All that end a process by default, but for those that tell of a fault in it.
fn fatal_signals() -> impl Iterator<Item = c_int> {
    use libc::{SIGALRM, SIGPROF, SIGUSR1, SIGUSR2, SIGVTALRM, SIGXCPU};
    let all = [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2].into_iter();
    let all = all.chain([SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU]);
    #[cfg(target_os = "linux")]
    let all = all.chain([libc::SIGIO, libc::SIGPWR]).chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
    all
}

/// A pipe closes however its parent ends, which no signal tells of.
pub fn interrupt_when_stdin_closes() -> Result<()> {
    let watch = || {
        io::copy(&mut io::stdin(), &mut io::sink()).ok();
        COUNT.send_if_modified(|count| std::mem::replace(count, (*count).max(1)) == 0);
    };
    threads::start("stdin", watch).map(drop)
}

/// Whether the process has been asked to end.
pub fn has_come() -> bool {
    *COUNT.borrow() > 0
}

/// The signals that ask this process to end.
pub struct Interrupts {
    seen: u32,
}

/// A signal, as a request to stop.
pub struct Interrupt {
    pub request: StopRequest,
    /// Whether it is a second one, which means `--now`.
    pub is_urgent: bool,
}

impl Interrupts {
    /// From here on no such signal ends the process, and no reader of its output can hold it up.
    pub fn catch() -> Result<Self> {
        out::stop_blocking()?;
        let listener = LISTENER.get().context("nothing listens for signals")?;
        // With a handler for SIGXFSZ, a write past `ulimit -f` fails as on a full disk.
        for signal in fatal_signals().chain([SIGXFSZ]) {
            // What `nohup` ignores stays ignored. A shell ignores SIGINT for a background job
            // unasked.
            if [SIGINT, SIGTERM].contains(&signal) || has_default_action(signal) {
                listener.add_signal(signal)?;
            }
        }
        Ok(Self { seen: 0 })
    }

    pub async fn next(&mut self, goal: Goal) -> Interrupt {
        COUNT.subscribe().wait_for(|count| *count > self.seen).await.ok();
        self.seen = *COUNT.borrow();
        let is_urgent = self.seen > 1;
        Interrupt { request: stop_request(goal, None, is_urgent), is_urgent }
    }
}

/// For work that has to clean up after itself: tells whether a signal has come.
pub fn watch() -> Result<impl Fn() -> bool> {
    Interrupts::catch().map(|_| has_come)
}
