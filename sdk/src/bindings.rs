//! The bindings generated from `wit/plugin.wit`.

#![allow(missing_docs, unsafe_code, clippy::undocumented_unsafe_blocks)]

wit_bindgen::generate!({
    path: "wit",
    world: "plugin",
    pub_export_macro: true,
    export_macro_name: "export_component",
});
