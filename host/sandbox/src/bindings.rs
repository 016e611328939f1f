//! The bindings generated from `wit/plugin.wit`.

wasmtime::component::bindgen!({
    path: "wit",
    world: "plugin",
    imports: { default: async | trappable },
    exports: { default: async },
});

pub use self::exports::stepwell::plugin::steps;
pub use self::stepwell::plugin::{commands, files, host, http, leases, types};
