//! The `wasi:http` requests that a guest has begun.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use stepwell_rules::effect::Request;
use wasmtime::Result;
use wasmtime_wasi_http::p2::bindings::http::types::{ErrorCode, Method, Scheme};
use wasmtime_wasi_http::p2::types::HostOutgoingRequest;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpHooks};

use super::streams::{Outlet, Spool};

#[derive(Default)]
pub struct Http {
    pub(super) context: WasiHttpCtx,
    pub(super) hooks: Hooks,
    /// By the handle of the request, until that is handed over.
    pub(super) uploads: HashMap<u32, Upload>,
    /// Where each unfinished body is written, by its handle.
    pub(super) bodies: HashMap<u32, Outlet<Spool>>,
    pub(super) upload_bytes: Arc<AtomicUsize>,
    /// Requests that are handed over but not complete, oldest first.
    pub(super) waiting: Vec<Exchange>,
    pub(super) head_bytes: usize,
    /// Why the latest request got no answer, if it did not.
    pub last_refusal: Option<String>,
}

impl Http {
    /// Whether a request was handed over, and its body never finished.
    pub fn has_unsent(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub(super) fn take_complete(&mut self) -> Option<Exchange> {
        let is_complete =
            |exchange: &mut Exchange| exchange.upload.as_ref().is_none_or(Upload::is_complete);
        self.waiting.extract_if(.., is_complete).next()
    }

    pub(super) fn upload_to(&mut self, spool: &Outlet<Spool>) -> Option<&mut Upload> {
        let handed_over = self.waiting.iter_mut().flat_map(|exchange| &mut exchange.upload);
        handed_over.chain(self.uploads.values_mut()).find(|upload| upload.spool.is_same(spool))
    }
}

pub(super) struct Upload {
    pub spool: Outlet<Spool>,
    /// Its `Content-Length`.
    pub length: Option<usize>,
    pub is_finished: bool,
}

impl Upload {
    pub(super) fn new(request: &HostOutgoingRequest, spool: Outlet<Spool>) -> Self {
        let declared = request
            .headers
            .get("content-length")
            .and_then(|length| length.to_str().ok()?.parse().ok());
        Self { spool, length: declared, is_finished: false }
    }

    pub(super) fn has_content(&self) -> bool {
        self.length.unwrap_or(self.spool.sink().len()) > 0
    }

    /// Some clients wait for the answer without finishing a body whose length is known.
    pub(super) fn is_complete(&self) -> bool {
        self.is_finished || self.length == Some(self.spool.sink().len())
    }

    /// A body that is not as long as it was said to be must not go out as if it were whole.
    pub(super) fn finish(&mut self) -> Result<(), ErrorCode> {
        let written = self.spool.sink().len();
        self.is_finished = self.length.is_none_or(|length| length == written);
        self.is_finished.then_some(()).ok_or(ErrorCode::HttpRequestBodySize(Some(written as u64)))
    }
}

pub(super) struct Exchange {
    /// The handle of its future response.
    pub future: u32,
    pub request: HostOutgoingRequest,
    pub upload: Option<Upload>,
}

impl Exchange {
    pub(super) fn into_request(self) -> Request {
        let HostOutgoingRequest { method, scheme, authority, path_with_query, headers, .. } =
            self.request;
        let scheme = match &scheme {
            Some(Scheme::Http) => "http",
            Some(Scheme::Https) | None => "https",
            Some(Scheme::Other(scheme)) => scheme,
        };
        let (authority, path) =
            (authority.unwrap_or_default(), path_with_query.unwrap_or_default());
        let slash = if path.starts_with('/') { "" } else { "/" };
        // The host frames the request itself.
        let headers = headers.iter().filter(|(name, _)| *name != "content-length");
        Request::Http {
            method: name_of(&method).to_owned(),
            url: format!("{scheme}://{authority}{slash}{path}"),
            headers: headers
                .map(|(name, value)| {
                    (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
                })
                .collect(),
            body: self.upload.map(|upload| upload.spool.sink().take()).unwrap_or_default().into(),
        }
    }
}

#[derive(Default)]
pub(super) struct Hooks;

impl WasiHttpHooks for Hooks {
    /// Only the `handle` that is replaced above would call this.
    fn send_request(
        &mut self,
        _: http::Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Task<()>,
    ) -> Task<(http::Response<WasiBody>, Task<()>)> {
        Box::new(async { Err(Error::HttpRequestDenied) })
    }
}

fn name_of(method: &Method) -> &str {
    match method {
        Method::Get => "GET",
        Method::Head => "HEAD",
        Method::Post => "POST",
        Method::Put => "PUT",
        Method::Delete => "DELETE",
        Method::Connect => "CONNECT",
        Method::Options => "OPTIONS",
        Method::Trace => "TRACE",
        Method::Patch => "PATCH",
        Method::Other(name) => name,
    }
}

type Task<T> = Box<dyn std::future::Future<Output = Result<T, Error>> + Send>;
