//! What WASI keeps for one guest.

use bytes::Bytes;
use wasmtime_wasi::WasiCtx;

use super::requests::Http;
use super::streams::{Outlet, Spool};

#[derive(Default)]
pub struct Wasi {
    /// Made on first use, since most guests never touch WASI.
    pub(super) context: Option<WasiCtx>,
    /// A program's stdin and stdout.
    pub pipes: Option<(Bytes, Outlet<Spool>)>,
    pub http: Http,
}
