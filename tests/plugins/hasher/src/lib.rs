//! A component that only computes. It imports nothing, so any wasmtime can run it.

#![cfg(target_arch = "wasm32")]
#![allow(missing_docs, unsafe_code, clippy::undocumented_unsafe_blocks)]

use sha2::{Digest, Sha256};

wit_bindgen::generate!({
    inline: "package test:hasher; world hasher { export hash: func(times: u32) -> u8; }",
});

struct Hasher;

export!(Hasher);

impl Guest for Hasher {
    fn hash(times: u32) -> u8 {
        (0..times).fold([0; 32], |digest, _| Sha256::digest(digest).into())[0]
    }
}
