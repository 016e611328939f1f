//! Helpers: child processes for work that must not endanger the host.
//!
//! A helper's stdin stays open for as long as its parent wants it. So it learns of its parent's
//! death, however that came about.

mod allocator;
mod exit;
mod queue;

use std::io::{self, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Output, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use stepwell_rules::base::caps::{Cap, HostCaps, OverCap};
use stepwell_rules::base::shortage::Shortage;
use stepwell_rules::base::text;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::runtime::{Handle, RuntimeFlavor};

pub use self::allocator::HelperAllocator;
use self::exit::Exit;
pub(crate) use self::queue::Queue;

/// The first argument of a helper. The second names its job.
pub const FLAG: &str = "--helper";

/// The program that does the work which must not endanger the host: compiling a plugin, checking a
/// value against a slow schema, and ending a command's processes when the host dies.
#[derive(Clone, Debug)]
pub struct Helper(PathBuf);

impl Helper {
    /// A `stepwell` binary of this very version, or a program that calls `run_helper_if_asked`.
    pub fn at(program: impl Into<PathBuf>) -> Self {
        Self(program.into())
    }

    /// A helper that gets no secret, and no signal from the terminal.
    #[doc(hidden)]
    pub fn command(&self, job: &str) -> Command {
        let is_passed_on =
            |name: &str| ["RAYON_", "LD_"].iter().any(|start| name.starts_with(start));
        let variables =
            std::env::vars_os().filter(|(name, _)| is_passed_on(&name.to_string_lossy()));
        let mut command = Command::new(&self.0);
        command
            .arg0("stepwell")
            .args([FLAG, job])
            .env_clear()
            .envs(variables)
            .process_group(0)
            .kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }
}

/// In the helper: the caps of its parent, which are its third argument.
pub(crate) fn parents_caps() -> HostCaps {
    let caps = std::env::args_os().nth(3).unwrap_or_default();
    serde_json::from_slice(caps.as_encoded_bytes()).unwrap_or(HostCaps::DEFAULT)
}

/// A kind of work, and its limits.
pub(crate) struct Job {
    /// The helper's second argument.
    pub name: &'static str,
    /// What an error calls it.
    pub what: &'static str,
    pub time: Cap,
    pub memory: Cap,
    pub caps: HostCaps,
}

/// Why a job has no good result.
#[derive(Debug, thiserror::Error)]
pub(crate) enum HelperError {
    /// What the job itself said about its input.
    #[error("{0}")]
    Objection(String),
    #[error(transparent)]
    OverCap(#[from] OverCap),
    #[error("{0} crashed: {1}")]
    Crash(&'static str, String),
    #[error(transparent)]
    Shortage(Shortage),
    #[error("a helper process cannot be run: {0}")]
    Unavailable(io::Error),
}

impl From<io::Error> for HelperError {
    fn from(error: io::Error) -> Self {
        Shortage::behind(&error).map_or(Self::Unavailable(error), Self::Shortage)
    }
}

impl Job {
    /// In the parent: hands a helper its inputs, and gives its result. Dropping this kills it.
    pub async fn run(&self, helper: &Helper, inputs: &[&[u8]]) -> Result<Vec<u8>, HelperError> {
        let caps = serde_json::to_string(&self.caps).map_err(io::Error::other)?;
        let mut command = helper.command(self.name);
        command.arg(caps).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = crate::blocking::blocking_here(|| command.spawn())?;
        let mut lifeline = child.stdin.take().ok_or_else(|| io::Error::other("it has no stdin"))?;
        let work = async {
            // If it has died, how it did says more than the broken pipe.
            for input in inputs {
                lifeline.write_all(&(input.len() as u64).to_le_bytes()).await.ok();
                lifeline.write_all(input).await.ok();
            }
            child.wait_with_output().await
        };
        tokio::select! {
            output = work => self.result_of(output?),
            () = sleep_in_real_time(self.time.duration()) => Err(self.time.passed_by(self.what).into()),
        }
    }

    fn result_of(&self, Output { status, stdout, stderr }: Output) -> Result<Vec<u8>, HelperError> {
        let said = text::clip(String::from_utf8_lossy(&stderr).trim(), 600).into_owned();
        let is = |exit: Exit| status.code() == Some(exit as i32);
        let is_below_cap =
            |limit| getrlimit(limit).current.is_some_and(|most| most < self.memory.amount as u64);
        Err(if is(Exit::Done) {
            return Ok(stdout);
        } else if is(Exit::Objects) {
            HelperError::Objection(said)
        } else if is(Exit::OutOfThreads) {
            HelperError::Shortage(Shortage::Threads)
        } else if is(Exit::OutOfMemory) {
            match is_below_cap(Resource::Data) || is_below_cap(Resource::As) {
                true => HelperError::Shortage(Shortage::Memory),
                false => self.memory.passed_by(self.what).into(),
            }
        } else if status.signal() == Some(Signal::KILL.as_raw()) {
            // That is how the kernel takes memory back.
            HelperError::Shortage(Shortage::Memory)
        } else {
            HelperError::Crash(self.what, if said.is_empty() { status.to_string() } else { said })
        })
    }

    /// In the helper: does the job on the parent's inputs, within the limits, and exits.
    pub fn serve<const N: usize>(
        self,
        work: impl FnOnce([Vec<u8>; N]) -> Result<Vec<u8>, String>,
    ) -> ! {
        allocator::exit_when_out_of_memory();
        let inputs =
            std::array::from_fn(|_| read_input().unwrap_or_else(|_| Exit::ParentGone.now()));
        // A thread that is still starting when the limit comes could die of it, and abort.
        let (starting, started) = mpsc::channel::<()>();
        let lifeline = std::thread::Builder::new().spawn(move || {
            drop(starting);
            await_parent();
            Exit::ParentGone.now()
        });
        started.recv().ok();
        if lifeline.is_err() {
            Exit::OutOfThreads.now();
        }
        for (resource, most) in [(Resource::Data, self.memory.amount as u64), (Resource::Core, 0)] {
            let most = Some(getrlimit(resource).current.map_or(most, |current| current.min(most)));
            setrlimit(resource, Rlimit { current: most, maximum: most }).ok();
        }
        let told = match work(inputs) {
            Ok(result) => io::stdout()
                .write_all(&result)
                .and_then(|()| io::stdout().flush())
                .map(|()| Exit::Done),
            Err(objection) => io::stderr().write_all(objection.as_bytes()).map(|()| Exit::Objects),
        };
        told.unwrap_or(Exit::ParentGone).now()
    }
}

/// A helper takes real time, also under a drill's virtual clock.
async fn sleep_in_real_time(duration: Duration) {
    if Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread {
        // Such a runtime has no virtual clock, and so needs no thread that the machine may refuse.
        return tokio::time::sleep(duration).await;
    }
    // A blocking task holds the clock still.
    let (_sleeping, dropped) = mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || dropped.recv_timeout(duration)).await.ok();
}

fn read_input() -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    io::stdin().read_exact(&mut length)?;
    let mut input = vec![0; u64::from_le_bytes(length) as usize];
    io::stdin().read_exact(&mut input).map(|()| input)
}

/// In the helper: waits until the parent has died or let go of it.
pub fn await_parent() {
    io::copy(&mut io::stdin(), &mut io::sink()).ok();
}
