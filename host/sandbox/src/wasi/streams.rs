//! Streams that a guest writes to. They are always ready, so it can learn nothing of timing.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll};
use std::{io, mem};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use stepwell_rules::base::caps::{self, Cap, OverCap};
use tokio::io::AsyncWrite;
use tokio::sync::mpsc::UnboundedSender;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamError, StreamResult};

use crate::guest_call::GuestCall;

/// What a guest is invited to write at once. Python drops the rest of a short write, so this is
/// more than any cap allows.
const OFFERED_BYTES: usize = 512 << 20;
static ZEROES: [u8; 4096] = [0; _];

/// Where written bytes go. An error ends the attempt.
pub trait Sink: Send + 'static {
    fn write(&mut self, bytes: &[u8]) -> Result<(), OverCap>;
}

/// Cuts a stream into log lines.
pub struct Lines {
    messages: UnboundedSender<GuestCall>,
    wrap: fn(String) -> GuestCall,
    line: Vec<u8>,
    /// Enough to fill the log. More would only pile up until the guest gives way.
    room: usize,
}

impl Lines {
    pub fn new(
        messages: UnboundedSender<GuestCall>,
        wrap: fn(String) -> GuestCall,
        log: Cap,
    ) -> Self {
        Self { messages, wrap, line: Vec::new(), room: 2 * log.amount }
    }

    fn end_line(&mut self) {
        let line = String::from_utf8_lossy(mem::take(&mut self.line).trim_ascii_end()).into_owned();
        self.room = self.room.saturating_sub(line.len() + caps::LOG_LINE_OVERHEAD);
        self.messages.send((self.wrap)(line)).ok();
    }
}

impl Sink for Lines {
    fn write(&mut self, bytes: &[u8]) -> Result<(), OverCap> {
        let lines = bytes.split_inclusive(|&byte| byte == b'\n');
        for piece in lines.flat_map(|line| line.chunks(caps::MESSAGE_BYTES)) {
            if self.room == 0 {
                break;
            }
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.line.len() >= caps::MESSAGE_BYTES {
                self.end_line();
            }
        }
        Ok(())
    }
}

impl Drop for Lines {
    fn drop(&mut self) {
        if !self.line.is_empty() {
            self.end_line();
        }
    }
}

/// Keeps a stream whole. Spools that share a total share their cap.
pub struct Spool {
    bytes: Vec<u8>,
    total: Arc<AtomicUsize>,
    cap: Cap,
    what: &'static str,
}

impl Spool {
    pub fn new(what: &'static str, cap: Cap, total: Arc<AtomicUsize>) -> Self {
        Self { bytes: Vec::new(), total, cap, what }
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn take(&mut self) -> Vec<u8> {
        self.total.fetch_sub(self.bytes.len(), Ordering::Relaxed);
        mem::take(&mut self.bytes)
    }
}

impl Sink for Spool {
    fn write(&mut self, bytes: &[u8]) -> Result<(), OverCap> {
        self.cap
            .check(self.what, self.total.fetch_add(bytes.len(), Ordering::Relaxed) + bytes.len())?;
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        self.take();
    }
}

/// A sink, as WASI wants it.
pub struct Outlet<S>(Arc<Mutex<S>>);

impl<S> Outlet<S> {
    pub fn new(sink: S) -> Self {
        Self(Arc::new(Mutex::new(sink)))
    }

    pub fn sink(&self) -> MutexGuard<'_, S> {
        self.0.lock()
    }

    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<S> Clone for Outlet<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S> IsTerminal for Outlet<S> {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl<S: Sink> StdoutStream for Outlet<S> {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(self.clone())
    }
}

impl<S: Sink> OutputStream for Outlet<S> {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.sink().write(&bytes).map_err(|over| StreamError::Trap(over.into()))
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(OFFERED_BYTES)
    }

    fn write_zeroes(&mut self, count: usize) -> StreamResult<()> {
        if count > OFFERED_BYTES {
            return Err(StreamError::trap("that is more zeroes than `check-write` allows"));
        }
        let mut chunks =
            (0..count).step_by(ZEROES.len()).map(|written| ZEROES.len().min(count - written));
        chunks.try_for_each(|length| self.write(Bytes::from_static(&ZEROES[..length])))
    }
}

#[async_trait::async_trait]
impl<S: Sink> Pollable for Outlet<S> {
    async fn ready(&mut self) {}
}

impl<S: Sink> AsyncWrite for Outlet<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Poll::Ready(self.sink().write(bytes).map(|()| bytes.len()).map_err(io::Error::other))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
