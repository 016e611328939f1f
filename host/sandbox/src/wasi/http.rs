//! `wasi:http`, through the ledger.
//!
//! A request is sent in the call that completes it, and the guest is held until the whole answer is
//! there. So requests have a fixed order, and none can be abandoned halfway.

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use stepwell_rules::effect::{self, Answer, Head};
use wasmtime::component::{LinkerInstance, Resource};
use wasmtime::{Result, StoreContextMut};
use wasmtime_wasi::p2::DynOutputStream;
use wasmtime_wasi::runtime::spawn;
use wasmtime_wasi_http::p2::bindings::http::types::{
    self, ErrorCode, HostFutureIncomingResponse as _, Method,
};
use wasmtime_wasi_http::p2::body::HostOutgoingBody;
use wasmtime_wasi_http::p2::types::{HostFutureIncomingResponse as Future, HostOutgoingRequest};
use wasmtime_wasi_http::{
    Error, FieldMap, RequestOptions, WasiBody, WasiHttpCtxView, WasiHttpView,
};

use super::requests::{Exchange, Http, Upload};
use super::streams::{Outlet, Spool};
use crate::guest::Guest;

type Store<'a> = StoreContextMut<'a, Guest>;

pub fn replace_handler(handler: &mut LinkerInstance<'_, Guest>) -> Result<()> {
    type Parameters = (Resource<HostOutgoingRequest>, Option<Resource<RequestOptions>>);
    handler.func_wrap_async("handle", |mut store: Store<'_>, (request, options): Parameters| {
        Box::new(async move {
            let guest = store.data_mut();
            // Timeouts are the grant's to set.
            options.map(|options| guest.handles.delete(options)).transpose()?;
            let future = guest.handles.push(Future::Pending(spawn(std::future::pending())))?;
            let (http, upload) = (&mut guest.wasi.http, request.rep());
            let request = guest.handles.delete(request)?;
            // Handles are reused, so an entry may be left from one that the guest has dropped.
            // A GET is not held up for a body that it shows no use for.
            let is_read = matches!(request.method, Method::Get | Method::Head);
            let upload = http
                .uploads
                .remove(&upload)
                .filter(|upload| request.body.is_some() && (!is_read || upload.has_content()));
            http.waiting.retain(|exchange| exchange.future != future.rep());
            http.waiting.push(Exchange { future: future.rep(), request, upload });
            guest.send_finished_requests().await?;
            Ok((Ok::<_, ErrorCode>(future),))
        })
    })
}

pub fn replace_types(types: &mut LinkerInstance<'_, Guest>) -> Result<()> {
    types.func_wrap(
        "[method]outgoing-request.body",
        |mut store: Store<'_>, (request,): (Resource<HostOutgoingRequest>,)| {
            let (guest, handle) = (store.data_mut(), request.rep());
            let body = types::HostOutgoingRequest::body(&mut guest.http(), request)?;
            if let (Ok(body), http) = (&body, &mut guest.wasi.http) {
                let spool = Outlet::new(Spool::new(
                    "the request's body",
                    guest.caps.request_body,
                    http.upload_bytes.clone(),
                ));
                http.bodies.insert(body.rep(), spool.clone());
                let request = guest.handles.get(&Resource::new_borrow(handle))?;
                http.uploads.insert(handle, Upload::new(request, spool));
            }
            Ok((body,))
        },
    )?;
    types.func_wrap(
        "[method]outgoing-body.write",
        |mut store: Store<'_>, (body,): (Resource<HostOutgoingBody>,)| {
            let guest = store.data_mut();
            let is_first = guest.handles.get_mut(&body)?.take_output_stream().is_some();
            let Some(spool) = guest.wasi.http.bodies.get(&body.rep()).filter(|_| is_first) else {
                return Ok((Err(()),));
            };
            Ok((Ok(guest
                .handles
                .push_child::<DynOutputStream, _>(Box::new(spool.clone()), &body)?),))
        },
    )?;
    type Finish = (Resource<HostOutgoingBody>, Option<Resource<FieldMap>>);
    types.func_wrap_async(
        "[static]outgoing-body.finish",
        |mut store: Store<'_>, (body, trailers): Finish| {
            Box::new(async move {
                let guest = store.data_mut();
                let has_trailers = trailers
                    .map(|trailers| guest.handles.delete(trailers))
                    .transpose()?
                    .is_some_and(|fields| !fields.is_empty());
                let (http, handle) = (&mut guest.wasi.http, body.rep());
                guest.handles.delete(body)?;
                let spool = http.bodies.remove(&handle);
                if has_trailers {
                    return Ok((Err(ErrorCode::InternalError(Some(
                        "trailers are not supported".to_owned(),
                    ))),));
                }
                let finished = spool.and_then(|spool| http.upload_to(&spool).map(Upload::finish));
                guest.send_finished_requests().await?;
                Ok((finished.unwrap_or(Ok(())),))
            })
        },
    )?;
    types.func_wrap_async(
        "[method]future-incoming-response.get",
        |mut store: Store<'_>, (future,): (Resource<Future>,)| {
            Box::new(async move {
                store.data_mut().send_finished_requests().await?;
                Ok((store.data_mut().http().get(future)?,))
            })
        },
    )
}

impl Guest {
    pub(super) async fn send_finished_requests(&mut self) -> Result<()> {
        while let Some(exchange) = self.wasi.http.take_complete() {
            let future = Resource::<Future>::new_borrow(exchange.future);
            // A guest that has dropped the future has given the request up.
            if self.handles.get(&future).is_ok() {
                let answer = self.ask(exchange.into_request()).await?;
                self.wasi.http.last_refusal = match &answer.head {
                    Head::Error { message, .. } => Some(message.clone()),
                    _ => None,
                };
                *self.handles.get_mut(&future)? =
                    Future::Ready(response_of(answer).map(|response| (response, spawn(async {}))));
            }
        }
        Ok(())
    }

    /// For a guest that waits with nothing else to do. Says whether there were any.
    pub(super) fn fail_unfinished_requests(&mut self) -> bool {
        let had_any = !self.wasi.http.waiting.is_empty();
        for Exchange { future, .. } in self.wasi.http.waiting.drain(..) {
            self.wasi.http.last_refusal = Some("its body was never finished".to_owned());
            if let Ok(future) = self.handles.get_mut(&Resource::<Future>::new_borrow(future)) {
                *future = Future::Ready(Err(Error::HttpRequestBodySize(None)));
            }
        }
        had_any
    }
}

fn response_of(Answer { head, body, .. }: Answer) -> Result<http::Response<WasiBody>, Error> {
    let (status, headers) = match head {
        Head::Http { status, headers } => (status, headers),
        Head::Error { code: effect::ErrorCode::Denied, .. } => {
            return Err(Error::HttpRequestDenied);
        }
        Head::Error { code: effect::ErrorCode::Unreachable, .. } => {
            return Err(Error::DestinationUnavailable);
        }
        Head::Error { code: effect::ErrorCode::Unreadable, .. } => {
            return Err(Error::HttpResponseBodySize(None));
        }
        Head::Error { message, .. } => return Err(Error::InternalError(Some(message))),
        Head::Exit { .. }
        | Head::Tool { .. }
        | Head::Rpc { .. }
        | Head::Done
        | Head::Entries(_) => return Err(Error::HttpProtocolError),
    };
    let mut response = http::Response::new(
        Full::<Bytes>::new(body).map_err(|never| match never {}).boxed_unsync(),
    );
    *response.status_mut() = status.try_into().map_err(|_| Error::HttpProtocolError)?;
    // Redaction may have made a name invalid.
    let valid = headers.iter().filter_map(|(name, value)| {
        Some((
            http::HeaderName::try_from(name).ok()?,
            http::HeaderValue::from_bytes(value.as_bytes()).ok()?,
        ))
    });
    response.headers_mut().extend(valid);
    Ok(response)
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        let Http { context, hooks, .. } = &mut self.wasi.http;
        WasiHttpCtxView { ctx: context, hooks, table: &mut self.handles }
    }
}
