//! Helpers: this same program in a child process, for work that must not endanger the host.
//!
//! A helper's stdin stays open for as long as its parent wants it. So it learns of its parent's
//! death, however that came about.

use std::io::{self, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::mpsc;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::caps::{Cap, OverCap};
use super::text;

/// The first argument of a helper. The second names its job.
pub const FLAG: &str = "--helper";
/// The exit code of a helper that has done its job, and whose stderr has an objection.
const OBJECTS: i32 = 3;

/// A helper that gets no secret, and no signal from the terminal.
pub fn command(job: &str) -> io::Result<Command> {
    // The link still leads to this program after an upgrade has replaced its file.
    let program =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let is_passed_on =
        |name: &str| ["STEPWELL_CAP_", "RAYON_", "LD_"].iter().any(|start| name.starts_with(start));
    let variables = std::env::vars_os().filter(|(name, _)| is_passed_on(&name.to_string_lossy()));
    let mut command = Command::new(program);
    command
        .arg0("stepwell")
        .args([FLAG, job])
        .env_clear()
        .envs(variables)
        .process_group(0)
        .kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    Ok(command)
}

/// The limits of a job, and what an error calls it.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub what: &'static str,
    pub time: Cap,
    pub memory: Cap,
}

/// Why a job has no good result.
#[derive(Debug, thiserror::Error)]
pub enum Setback {
    /// What the job itself said about its input.
    #[error("{0}")]
    Objection(String),
    #[error(transparent)]
    OverCap(#[from] OverCap),
    #[error("{0} crashed: {1}")]
    Crash(&'static str, String),
    #[error("a helper process cannot be run: {0}")]
    Unavailable(#[from] io::Error),
}

impl Bounds {
    /// In the parent: hands a helper its inputs, and waits for it. Dropping this kills it.
    pub async fn run(self, mut command: Command, inputs: &[&[u8]]) -> Result<(), Setback> {
        let mut child = command.stderr(Stdio::piped()).spawn()?;
        let mut lifeline = child.stdin.take().ok_or_else(|| io::Error::other("it has no stdin"))?;
        let work = async {
            // If it has died, how it did says more than the broken pipe.
            for input in inputs {
                lifeline.write_all(&(input.len() as u64).to_le_bytes()).await.ok();
                lifeline.write_all(input).await.ok();
            }
            child.wait_with_output().await
        };
        // A helper takes real time. A blocking task measures that, and holds a virtual clock still.
        let (_running, ended) = mpsc::channel::<()>();
        let timer = tokio::task::spawn_blocking(move || ended.recv_timeout(self.time.duration()));
        let output = tokio::select! {
            output = work => output?,
            _ = timer => return Err(self.time.passed_by(self.what).into()),
        };
        let said = String::from_utf8_lossy(&output.stderr);
        let said = text::clip(said.trim(), 600).into_owned();
        let lacks_memory = [
            "memory allocation",
            "Cannot allocate memory",
            "out of memory",
            "temporarily unavailable",
        ];
        match output.status.code() {
            Some(0) => Ok(()),
            _ if lacks_memory.iter().any(|sign| said.contains(sign)) => {
                Err(self.memory.passed_by(self.what).into())
            }
            Some(OBJECTS) => Err(Setback::Objection(said)),
            _ if said.is_empty() => Err(Setback::Crash(
                self.what,
                format!("signal {}", output.status.signal().unwrap_or(0)),
            )),
            _ => Err(Setback::Crash(self.what, said)),
        }
    }

    /// In the helper: does the job on the parent's inputs, within the bounds, and exits.
    pub fn serve<const N: usize>(self, job: impl FnOnce([Vec<u8>; N]) -> Result<(), String>) -> ! {
        for (resource, most) in [(Resource::Data, self.memory.amount as u64), (Resource::Core, 0)] {
            let most = Some(getrlimit(resource).current.map_or(most, |current| current.min(most)));
            setrlimit(resource, Rlimit { current: most, maximum: most }).ok();
        }
        let inputs =
            std::array::from_fn(|_| read_input().unwrap_or_else(|_| std::process::exit(1)));
        std::thread::spawn(|| {
            await_parent();
            std::process::exit(1)
        });
        let objection = job(inputs).err();
        objection.iter().for_each(|objection| eprintln!("{objection}"));
        std::process::exit(if objection.is_some() { OBJECTS } else { 0 })
    }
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
