//! Holds `wasi:random` to its cap. wasmtime would too, with an error that has no type to know it
//! by.

use wasmtime::component::LinkerInstance;
use wasmtime::{Result, StoreContextMut};
use wasmtime_wasi::random::{WasiRandomCtx, WasiRandomView};

use crate::guest::Guest;

/// Defines a function that gives a number of bytes.
pub fn replace(
    interface: &mut LinkerInstance<'_, Guest>,
    name: &str,
    bytes: fn(&mut WasiRandomCtx, u64) -> Result<Vec<u8>>,
) -> Result<()> {
    interface.func_wrap(name, move |mut store: StoreContextMut<'_, Guest>, (length,): (u64,)| {
        let guest = store.data_mut();
        guest.caps.random.check("a call for random bytes", length.try_into()?)?;
        Ok((bytes(guest.random(), length)?,))
    })
}
