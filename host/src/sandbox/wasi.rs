//! WASI as a guest sees it: no environment, files or sockets, the round's own time and randomness,
//! and output that goes to the step's log.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use rand::RngExt;
use tokio::io::AsyncWrite;
use tokio::sync::mpsc::UnboundedSender;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};
use wasmtime_wasi::{HostMonotonicClock, HostWallClock, WasiCtx};

use super::guest::{Clock, Message, random_stream};
use crate::base::{Digest, caps};
use crate::run::Level;

const TICK: Duration = Duration::from_millis(1);

pub fn context(clock: &Clock, seed: Digest, messages: &UnboundedSender<Message>) -> WasiCtx {
    let stream = |wrap| {
        let lines = Lines { messages: messages.clone(), wrap, line: Vec::new(), written: 0 };
        LogStream(Arc::new(Mutex::new(lines)))
    };
    WasiCtx::builder()
        .stdout(stream(|line| Message::Log(Level::Info, line)))
        .stderr(stream(Message::Complaint))
        .wall_clock(clock.clone())
        .monotonic_clock(clock.clone())
        .secure_random(random_stream(seed, "wasi"))
        .insecure_random(random_stream(seed, "wasi-insecure"))
        .insecure_random_seed(random_stream(seed, "wasi-seed").random())
        .max_random_size(caps::RANDOM.0 as u64)
        .allow_tcp(false)
        .allow_udp(false)
        .allow_ip_name_lookup(false)
        .build()
}

impl HostWallClock for Clock {
    fn resolution(&self) -> Duration {
        TICK
    }

    fn now(&self) -> Duration {
        Self::now(self).since_epoch()
    }
}

impl HostMonotonicClock for Clock {
    fn resolution(&self) -> u64 {
        TICK.as_nanos() as u64
    }

    fn now(&self) -> u64 {
        Self::now(self).since_epoch().as_nanos() as u64
    }
}

/// Cuts a stream into log lines.
struct Lines {
    messages: UnboundedSender<Message>,
    wrap: fn(String) -> Message,
    line: Vec<u8>,
    written: usize,
}

impl Lines {
    fn write(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            // The log is full by now. This keeps more from piling up until the guest yields.
            if self.written > 2 * caps::LOG_BYTES {
                return;
            }
            self.written += piece.len();
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.line.len() >= caps::MESSAGE_BYTES {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        let line = String::from_utf8_lossy(self.line.trim_ascii_end()).into_owned();
        self.line.clear();
        self.written += caps::LOG_LINE_OVERHEAD;
        self.messages.send((self.wrap)(line)).ok();
    }
}

impl Drop for Lines {
    fn drop(&mut self) {
        if !self.line.is_empty() {
            self.end_line();
        }
    }
}

/// Always ready, so that what a guest sees of it never depends on timing.
#[derive(Clone)]
struct LogStream(Arc<Mutex<Lines>>);

impl IsTerminal for LogStream {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for LogStream {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

impl OutputStream for LogStream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.0.lock().write(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(caps::MESSAGE_BYTES)
    }
}

#[async_trait::async_trait]
impl Pollable for LogStream {
    async fn ready(&mut self) {}
}

impl AsyncWrite for LogStream {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.0.lock().write(bytes);
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
