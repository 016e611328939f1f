//! A socket to one address of a host.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{self, TcpStream, UnixStream};

use crate::store::address::{Address, Host};

#[derive(Clone)]
pub enum Endpoint {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl Endpoint {
    pub async fn all_of(host: &Host) -> io::Result<Vec<Self>> {
        Ok(match (host.socket(), host.ip) {
            (Some(path), _) => vec![Self::Unix(path)],
            (None, Some(ip)) => vec![Self::Tcp((ip, host.port).into())],
            (None, None) => {
                net::lookup_host((&*host.name, host.port)).await?.map(Self::Tcp).collect()
            }
        })
    }

    pub fn ip(&self) -> Option<IpAddr> {
        match self {
            Self::Tcp(address) => Some(address.ip()),
            Self::Unix(_) => None,
        }
    }
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

pub struct Socket {
    stream: Box<dyn Stream>,
    pub local_port: Option<u16>,
    pub traffic: Traffic,
}

/// Tells a transfer that is slow from one that stands still.
#[derive(Clone, Default)]
pub struct Traffic(Arc<AtomicBool>);

impl Traffic {
    /// Whether bytes have moved since this was last asked.
    pub fn has_moved(&self) -> bool {
        self.0.swap(false, Ordering::Relaxed)
    }

    fn note<T>(&self, polled: Poll<T>) -> Poll<T> {
        self.0.fetch_or(polled.is_ready(), Ordering::Relaxed);
        polled
    }
}

impl Socket {
    pub async fn open(endpoint: &Endpoint, address: &Address) -> io::Result<Self> {
        let (stream, local_port): (Box<dyn Stream>, _) = match endpoint {
            Endpoint::Unix(path) => (Box::new(UnixStream::connect(path).await?), None),
            Endpoint::Tcp(remote) => {
                let stream = TcpStream::connect(remote).await?;
                stream.set_nodelay(true)?;
                let options = SockRef::from(&stream);
                address
                    .keepalive
                    .iter()
                    .try_for_each(|probes| options.set_tcp_keepalive(probes))?;
                #[cfg(target_os = "linux")]
                options.set_tcp_user_timeout(Some(address.tcp_user_timeout))?;
                let port = stream.local_addr()?.port();
                (Box::new(stream), Some(port))
            }
        };
        Ok(Self { stream, local_port, traffic: Traffic::default() })
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { stream, traffic, .. } = self.get_mut();
        traffic.note(Pin::new(stream).poll_read(cx, buffer))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, traffic, .. } = self.get_mut();
        traffic.note(Pin::new(stream).poll_write(cx, bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
