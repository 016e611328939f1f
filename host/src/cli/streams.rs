//! Stdout and stderr. A process that executes runs writes them from threads of their own, so that a
//! reader who has stalled holds up no run and no signal.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{LazyLock, OnceLock, mpsc};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::fs::{Stat, fstat};
use rustix::io::Errno;
use stepwell_engine::os::threads;
use tokio::sync::watch;

use crate::mcp::AfterWrite;

/// So much of stderr is kept for a reader who has fallen behind. Nothing of stdout is dropped.
const BACKLOG_BYTES: usize = 1 << 20;
/// A reader who takes less than a piece in this time has stalled.
const PATIENCE: Duration = Duration::from_secs(2);
const PIECE_BYTES: usize = 16 << 10;
const POLL: Duration = Duration::from_micros(500);

/// By stream: its queue, and how many bytes are in that.
static QUEUES: OnceLock<[Queue; 2]> = OnceLock::new();
static UNWRITTEN: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
static DROPPED_LINES: AtomicUsize = AtomicUsize::new(0);
/// Why stdout takes no more. A failure of stderr has nowhere to be told, and stops nothing.
pub static STDOUT_FAILURE: LazyLock<watch::Sender<Option<Errno>>> =
    LazyLock::new(watch::Sender::default);

type Queue = mpsc::Sender<(Stream, Vec<u8>, Option<AfterWrite>)>;

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    pub fn write(self, bytes: Vec<u8>) {
        self.write_then(bytes, None);
    }

    pub fn write_then(self, bytes: Vec<u8>, after: Option<AfterWrite>) {
        match QUEUES.get() {
            None => self.write_here(&bytes, after, |_| {}),
            Some(_) if self == Self::Stderr && self.unwritten() > BACKLOG_BYTES => {
                DROPPED_LINES.fetch_add(memchr::memchr_iter(b'\n', &bytes).count(), SeqCst);
            }
            Some(queues) => {
                UNWRITTEN[self as usize].fetch_add(bytes.len(), SeqCst);
                queues[self as usize].send((self, bytes, after)).ok();
            }
        }
    }

    fn unwritten(self) -> usize {
        UNWRITTEN[self as usize].load(SeqCst)
    }

    /// Tells `is_done_with` of each piece, also of one that is lost.
    fn write_here(self, bytes: &[u8], after: Option<AfterWrite>, is_done_with: impl Fn(usize)) {
        for piece in bytes.chunks(PIECE_BYTES) {
            match self {
                Self::Stderr => drop(write_all(io::stderr(), piece)),
                Self::Stdout if STDOUT_FAILURE.borrow().is_some() => {}
                Self::Stdout => {
                    if let Err(errno) = write_all(io::stdout(), piece) {
                        STDOUT_FAILURE.send_replace(Some(errno));
                    }
                }
            }
            is_done_with(piece.len());
        }
        after.into_iter().filter(|_| STDOUT_FAILURE.borrow().is_none()).for_each(|after| after());
    }
}

fn write_all(file: impl AsFd, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        match rustix::io::write(&file, bytes) {
            Ok(written) => bytes = &bytes[written..],
            // Whoever shares the pipe or the terminal may have made it non-blocking.
            Err(Errno::INTR | Errno::AGAIN) => std::thread::sleep(10 * POLL),
            Err(errno) => return Err(errno),
        }
    }
    Ok(())
}

/// From here on, a write returns at once.
pub fn stop_blocking() -> Result<()> {
    if QUEUES.get().is_none() {
        let stdout = start_queue()?;
        // One reader must get the lines of both in the order in which they were written.
        let stderr = if have_one_reader() { stdout.clone() } else { start_queue()? };
        QUEUES.get_or_init(|| [stdout, stderr]);
    }
    Ok(())
}

fn have_one_reader() -> bool {
    let identity = |stat: Stat| (stat.st_dev, stat.st_ino);
    fstat(io::stdout()).map(identity) == fstat(io::stderr()).map(identity)
        || (io::stdout().is_terminal() && io::stderr().is_terminal())
}

fn start_queue() -> Result<Queue> {
    let (queue, queued): (Queue, _) = mpsc::channel();
    threads::start("output", move || {
        for (stream, bytes, after) in queued {
            if Stream::Stderr.unwritten() < BACKLOG_BYTES / 2
                && let lines @ 1.. = DROPPED_LINES.swap(0, SeqCst)
            {
                tracing::warn!("{lines} lines were dropped here, because nobody was reading them");
            }
            stream.write_here(&bytes, after, |length| {
                UNWRITTEN[stream as usize].fetch_sub(length, SeqCst);
            });
        }
    })?;
    Ok(queue)
}

/// Waits until all is written. A reader of stderr who has stalled is given up, and one of stdout
/// only if the process `must_end`.
pub fn flush(must_end: impl Fn() -> bool) {
    let (mut left, mut since) = (0, Instant::now());
    while let unwritten @ 1.. = Stream::Stdout.unwritten() + Stream::Stderr.unwritten() {
        if unwritten != std::mem::replace(&mut left, unwritten) {
            since = Instant::now();
        }
        if since.elapsed() > PATIENCE {
            if Stream::Stdout.unwritten() == 0 || STDOUT_FAILURE.borrow().is_some() {
                return;
            }
            if must_end() {
                STDOUT_FAILURE.send_replace(Some(Errno::AGAIN));
                return;
            }
        }
        std::thread::sleep(if since.elapsed() > PATIENCE { 100 * POLL } else { POLL });
    }
}
