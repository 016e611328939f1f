//! A process of the binary, and what it printed.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::fs::FileExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

pub use rustix::process::Signal;
use rustix::process::{Pid, WaitOptions, kill_process, waitpid};
use serde_json::Value;

use super::eventually;

/// A running process, which is killed when this is dropped.
pub struct Job {
    child: Child,
    stdout: File,
    stderr: File,
}

/// A process that has ended.
#[derive(Debug)]
pub struct Outcome {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Job {
    pub fn spawn(command: &mut Command) -> Self {
        let (stdout, stderr) = (tempfile::tempfile().unwrap(), tempfile::tempfile().unwrap());
        command
            .stdin(Stdio::null())
            .stdout(stdout.try_clone().unwrap())
            .stderr(stderr.try_clone().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends SIGSTOP, and waits until all threads have stopped.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
        waitpid(Some(Pid::from_child(&self.child)), WaitOptions::UNTRACED).unwrap();
    }

    /// The most memory that it has had resident, while it lives and where Linux says.
    pub fn peak_mib(&self) -> Option<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).ok()?;
        let kib = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
        Some(kib.parse::<f64>().ok()? / 1024.0)
    }

    /// The CPU time that it and its ended children have used, under the same conditions.
    pub fn cpu_time(&self) -> Option<Duration> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.pid())).ok()?;
        let ticks = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(4);
        Some(
            Duration::from_millis(10)
                * ticks.map(|it| it.parse::<u32>().ok()).sum::<Option<u32>>()?,
        )
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// What the process has written to stderr so far.
    pub fn notes(&self) -> String {
        let mut written = vec![0; self.stderr.metadata().unwrap().len() as usize];
        self.stderr.read_exact_at(&mut written, 0).unwrap();
        String::from_utf8_lossy(&written).into_owned()
    }

    /// Waits until the process has written `text` to stderr.
    #[track_caller]
    pub fn await_note(&self, text: &str) {
        eventually(&format!("stderr says `{text}`"), || self.notes().contains(text));
    }

    /// Waits until a server says where it is listening.
    #[track_caller]
    pub fn await_address(&self) -> String {
        const WORDS: &str = "listening on ";
        let address = || Some(self.notes().split_once(WORDS)?.1.split_once('\n')?.0.to_owned());
        eventually("the server listens", || address().is_some());
        address().unwrap()
    }

    /// `kill -9`.
    pub fn kill(mut self) -> Outcome {
        self.child.kill().unwrap();
        self.finish()
    }

    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        eventually("the process ends", || self.has_ended());
        let read = |mut file: &File| {
            let mut text = String::new();
            file.rewind().unwrap();
            file.read_to_string(&mut text).unwrap();
            text
        };
        let code = self.child.wait().unwrap().code();
        let outcome = Outcome { code, stdout: read(&self.stdout), stderr: read(&self.stderr) };
        assert!(!outcome.stderr.contains("' panicked at"), "the host panicked: {}", outcome.stderr);
        outcome
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}", self.all());
        self
    }

    /// Asserts that stdout or stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.all().contains(text), "`{text}` is not in:\n{}", self.all());
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error} in:\n{}", self.all()))
    }

    /// Stdout, as one JSON value on each line.
    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn all(&self) -> String {
        format!("{}{}", self.stderr, self.stdout)
    }
}
