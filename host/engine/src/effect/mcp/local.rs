//! A server that is a process of this machine, on its stdin and stdout.

use std::io::{self, ErrorKind};
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::ClientJsonRpcMessage;
use stepwell_rules::effect::{ErrorCode, Refusal};
use stepwell_sandbox::helper::Helper;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::link::{Fault, Inbox, Notice, take_text, unreachable};
use crate::effect::process_group::Group;
use crate::json_rpc::{Line, Lines, id_in_fragment};

/// So much of the end of its stderr is kept, to say why it has ended.
const STDERR_BYTES: usize = 600;

/// How long its pipes are read once it has ended, and it is waited for once they have.
const LINGER: Duration = Duration::from_millis(500);

/// The server dies, with all that it has started, when this is dropped or this process ends.
pub struct Process {
    stdin: tokio::sync::Mutex<ChildStdin>,
    inbox: Arc<Inbox>,
    stderr: Arc<Mutex<Vec<u8>>>,
    _watcher: AbortOnDropHandle<()>,
}

impl Process {
    pub async fn start(
        mut command: Command,
        helper: &Helper,
        inbox: Arc<Inbox>,
    ) -> Result<Self, Refusal> {
        let started = async {
            let group = Group::new(helper).await?;
            let mut child = group.spawn(&mut command)?;
            let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
            let ((stdin, stdout), pipe) =
                pipes.ok_or_else(|| io::Error::other("it has no pipes"))?;
            let stderr = Arc::default();
            let watched =
                watch(child, group, stdout, keep_end(pipe, Arc::clone(&stderr)), inbox.clone());
            io::Result::Ok(Self {
                stdin: stdin.into(),
                inbox,
                stderr,
                _watcher: AbortOnDropHandle::new(tokio::spawn(watched)),
            })
        };
        started.await.map_err(|error| {
            Refusal::new(ErrorCode::Failed, format!("the server cannot be started: {error}"))
                .caused_by(&error)
        })
    }

    pub async fn send(&self, message: &ClientJsonRpcMessage) -> Result<(), Fault> {
        let mut stdin = self.stdin.lock().await;
        let line = take_text(message)? + "\n";
        let Err(error) = stdin.write_all(line.as_bytes()).await else { return Ok(()) };
        self.inbox.is_retired.store(true, Relaxed);
        Err(match error.kind() {
            ErrorKind::BrokenPipe => {
                unreachable(format!("the server has closed its stdin{}", self.last_words()))
            }
            _ => Fault::Lost(format!("the server cannot be written to: {error}")),
        })
    }

    /// The last that it has written to stderr, to end a sentence with.
    pub fn last_words(&self) -> String {
        let kept = self.stderr.lock();
        // A line that is cut may hold half of a secret, which nothing would recognise.
        let start = if kept.len() < STDERR_BYTES { Some(0) } else { memchr::memchr(b'\n', &kept) };
        match String::from_utf8_lossy(start.map_or(&[], |start| &kept[start..])).trim() {
            "" => String::new(),
            text => format!("; its stderr ends: {text}"),
        }
    }
}

async fn watch(
    mut child: Child,
    group: Group,
    stdout: ChildStdout,
    read_stderr: impl Future<Output = ()> + Send + 'static,
    inbox: Arc<Inbox>,
) {
    let read_stderr = AbortOnDropHandle::new(tokio::spawn(read_stderr));
    let exited = async {
        child.wait().await.ok();
        inbox.is_retired.store(true, Relaxed);
        sleep(LINGER).await;
    };
    tokio::select! {
        () = read_messages(stdout, &inbox) => inbox.is_retired.store(true, Relaxed),
        () = exited => {}
    }
    let status = timeout(LINGER, child.wait()).await.ok().and_then(Result::ok);
    drop(group);
    timeout(LINGER, read_stderr).await.ok();
    let ended = |status: ExitStatus| format!("the server has ended with {status}");
    inbox.end(status.map_or("the server has closed its stdout".to_owned(), ended)).await;
}

async fn read_messages(stdout: ChildStdout, inbox: &Inbox) {
    let mut lines = Lines::new(stdout);
    while let Some(Line { text, is_too_long }) = lines.next(|| inbox.longest_message()).await {
        // What a server prints without a line end comes before its next message.
        let message = text.find("{\"").map_or(&*text, |start| &text[start..]);
        match id_of_fragment(message, is_too_long) {
            Some(id) => inbox.take_too_long(id).await,
            None if is_too_long => inbox.warn(Notice::Noise),
            None if message.is_empty() => {}
            None => drop(inbox.take(message).await),
        }
    }
}

fn id_of_fragment(message: &str, is_too_long: bool) -> Option<rmcp::model::RequestId> {
    serde_json::from_str(is_too_long.then(|| id_in_fragment(message))??).ok()
}

async fn keep_end(mut pipe: ChildStderr, kept: Arc<Mutex<Vec<u8>>>) {
    let mut chunk = vec![0; 64 << 10];
    while let Ok(read @ 1..) = pipe.read(&mut chunk).await {
        let mut kept = kept.lock();
        kept.extend_from_slice(&chunk[read.saturating_sub(STDERR_BYTES)..read]);
        let excess = kept.len().saturating_sub(STDERR_BYTES);
        kept.drain(..excess);
    }
}
