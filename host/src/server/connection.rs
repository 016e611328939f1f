//! Connections, bounded in number and in how long each may keep the server waiting.

use std::io::{self, IoSlice};
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use stepwell_rules::base::caps::HostCaps;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{Sleep, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

use crate::mcp::AfterWrite;

/// What a connection holds of a request's head, and of answers that are not taken yet.
const BUFFER_BYTES: usize = 64 << 10;
/// How long the listener is left alone after an error, such as too many open files.
const RESPITE: Duration = Duration::from_millis(250);
/// How long a client that was refused may go on sending.
const LINGER: Duration = Duration::from_secs(2);

type Stream = Either<Box<TlsStream<TcpStream>>, TcpStream>;

/// Where a request came from.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

/// What is to be done once a connection has written all that it has been given so far.
#[derive(Clone, Default)]
pub struct AfterFlush(Arc<Mutex<Vec<AfterWrite>>>);

impl AfterFlush {
    pub fn add(&self, after: AfterWrite) {
        self.0.lock().push(after);
    }
}

/// Serves connections until `closing` changes. Those past the cap wait in the system's queue.
pub async fn accept(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    router: Router,
    caps: HostCaps,
    mut closing: watch::Receiver<()>,
) {
    let places = Arc::new(Semaphore::new(caps.api_connections.amount));
    loop {
        let next = async { (places.clone().acquire_owned().await, listener.accept().await) };
        let (place, accepted) = tokio::select! {
            next = next => next,
            _ = closing.changed() => return,
        };
        match accepted {
            Ok((stream, from)) => {
                let peer = Peer(from.ip().to_canonical());
                let (tls, router, closing) = (tls.clone(), router.clone(), closing.clone());
                let patience = caps.api_wait.duration();
                stream.set_nodelay(true).ok();
                tokio::spawn(async move {
                    let _place = place;
                    let stream = match tls {
                        Some(tls) => match timeout(patience, tls.accept(stream)).await {
                            Ok(Ok(stream)) => Either::Left(Box::new(stream)),
                            Ok(Err(_)) | Err(_) => return,
                        },
                        None => Either::Right(stream),
                    };
                    serve(stream, peer, router, patience, closing).await;
                });
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(RESPITE).await;
            }
        }
    }
}

/// A connection's errors are its client's, and are not logged.
async fn serve(
    mut stream: Stream,
    peer: Peer,
    router: Router,
    patience: Duration,
    mut closing: watch::Receiver<()>,
) {
    let router = TowerToHyperService::new(router);
    let after_flush = AfterFlush::default();
    let for_requests = after_flush.clone();
    let service = service_fn(move |mut request: http::Request<_>| {
        request.extensions_mut().insert(for_requests.clone());
        request.extensions_mut().insert(peer);
        router.call(request)
    });
    {
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(patience)
                .max_buf_size(BUFFER_BYTES)
                .serve_connection(
                    TokioIo::new(WithWriteTimeout {
                        stream: &mut stream,
                        patience,
                        stall: None,
                        after_flush
                    }),
                    service
                )
        );
        tokio::select! {
            served = &mut connection => if served.is_err() { return },
            _ = closing.changed() => {
                connection.as_mut().graceful_shutdown();
                connection.await.ok();
                return;
            }
        }
    }
    // Closing with a body unread would reset the connection, and the refusal would be lost.
    drop(closing);
    timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await.ok();
}

/// A stream on which a write fails once the peer has taken nothing for too long.
struct WithWriteTimeout<'a> {
    stream: &'a mut Stream,
    patience: Duration,
    stall: Option<Pin<Box<Sleep>>>,
    after_flush: AfterFlush,
}

impl WithWriteTimeout<'_> {
    fn unless_stalled<T>(
        &mut self,
        context: &mut Context<'_>,
        written: Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if written.is_ready() {
            self.stall = None;
            return written;
        }
        let patience = self.patience;
        ready!(self.stall.get_or_insert_with(|| Box::pin(sleep(patience))).as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for WithWriteTimeout<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for WithWriteTimeout<'_> {
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        self.unless_stalled(context, written)
    }

    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    /// Otherwise each connection would copy the events that all of them share.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = Pin::new(&mut self.stream).poll_flush(context);
        ready!(self.unless_stalled(context, flushed))?;
        self.after_flush.0.lock().drain(..).for_each(|after| after());
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let closed = Pin::new(&mut self.stream).poll_shutdown(context);
        self.unless_stalled(context, closed)
    }
}
