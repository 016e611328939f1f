//! Counts the URLs and headers that a guest hands to `wasi:http`. Its handles keep them in the
//! host's memory, and wasmtime bounds only each one by itself.

use wasmtime::component::{ComponentNamedList, Lift, LinkerInstance, Lower, Resource};
use wasmtime::{Result, StoreContextMut};
use wasmtime_wasi_http::p2::HeaderResult;
use wasmtime_wasi_http::p2::bindings::http::types::{
    HeaderError, HostFields, HostOutgoingRequest, Method, OutgoingRequest, Scheme,
};
use wasmtime_wasi_http::{FieldMap, WasiHttpCtxView, WasiHttpView};

use crate::guest::Guest;

/// What a header costs besides its text.
const ENTRY_BYTES: usize = 128;

type Fields = Resource<FieldMap>;
type Request = Resource<OutgoingRequest>;

pub fn replace(types: &mut LinkerInstance<'_, Guest>) -> Result<()> {
    fn entry(name: &str, value: &[u8]) -> usize {
        ENTRY_BYTES + name.len() + value.len()
    }
    fn fate<T>(result: HeaderResult<T>) -> Result<(Result<T, HeaderError>,)> {
        Ok((match result {
            Ok(value) => Ok(value),
            Err(error) => Err(error.downcast()?),
        },))
    }
    let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);

    counted(types, "[static]fields.from-list", |http, (list,): (Vec<(String, Vec<u8>)>,)| {
        Ok((list.iter().map(|(name, value)| entry(name, value)).sum(), fate(http.from_list(list))?))
    })?;
    counted(
        types,
        "[method]fields.set",
        |http, (fields, name, values): (Fields, String, Vec<Vec<u8>>)| {
            Ok((
                values.iter().map(|value| entry(&name, value)).sum(),
                fate(HostFields::set(http, fields, name, values))?,
            ))
        },
    )?;
    counted(
        types,
        "[method]fields.append",
        |http, (fields, name, value): (Fields, String, Vec<u8>)| {
            Ok((entry(&name, &value), fate(http.append(fields, name, value))?))
        },
    )?;
    counted(types, "[method]fields.clone", |http, (fields,): (Fields,)| {
        let bytes = http
            .table
            .get(&fields)?
            .iter()
            .map(|(name, value)| entry(name.as_str(), value.as_bytes()))
            .sum();
        Ok((bytes, (HostFields::clone(http, fields)?,)))
    })?;
    counted(
        types,
        "[method]outgoing-request.set-path-with-query",
        move |http, (request, path): (Request, Option<String>)| {
            Ok((length(&path), (http.set_path_with_query(request, path)?,)))
        },
    )?;
    counted(
        types,
        "[method]outgoing-request.set-authority",
        move |http, (request, authority): (Request, Option<String>)| {
            Ok((length(&authority), (http.set_authority(request, authority)?,)))
        },
    )?;
    counted(
        types,
        "[method]outgoing-request.set-method",
        |http, (request, method): (Request, Method)| {
            Ok((
                if let Method::Other(name) = &method { name.len() } else { 0 },
                (http.set_method(request, method)?,),
            ))
        },
    )?;
    counted(
        types,
        "[method]outgoing-request.set-scheme",
        |http, (request, scheme): (Request, Option<Scheme>)| {
            Ok((
                if let Some(Scheme::Other(name)) = &scheme { name.len() } else { 0 },
                (http.set_scheme(request, scheme)?,),
            ))
        },
    )
}

/// Defines a function by a `call` that gives the bytes to count, and its result.
fn counted<P, R>(
    types: &mut LinkerInstance<'_, Guest>,
    name: &str,
    call: impl Fn(&mut WasiHttpCtxView<'_>, P) -> Result<(usize, R)> + Send + Sync + 'static,
) -> Result<()>
where
    P: ComponentNamedList + Lift + 'static,
    R: ComponentNamedList + Lower + 'static,
{
    types.func_wrap(name, move |mut store: StoreContextMut<'_, Guest>, parameters| {
        let guest = store.data_mut();
        let (bytes, result) = call(&mut guest.http(), parameters)?;
        guest.wasi.http.head_bytes += bytes;
        guest.caps.wasi_http_heads.check(
            "the URLs and headers that the round gave to wasi:http",
            guest.wasi.http.head_bytes,
        )?;
        Ok(result)
    })
}
