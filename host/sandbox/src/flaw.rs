//! Says what is wrong with a file that cannot be compiled. Each text follows the file's name in a
//! sentence.

use wasmparser::{BinaryReader, Validator, WasmFeatures};

use super::trap;

/// The magic number and the version.
const HEADER_BYTES: usize = 8;

/// Features that the engine lacks, and how to do without. Those that imply others come first.
const LACKED: [(WasmFeatures, &str, &str); 8] = [
    (WasmFeatures::CM_ASYNC, "the async functions, streams or futures of WASI 0.3", "for WASI 0.2"),
    (WasmFeatures::EXCEPTIONS, "WebAssembly exceptions", "without them"),
    (WasmFeatures::LEGACY_EXCEPTIONS, "WebAssembly exceptions", "without them"),
    (WasmFeatures::STACK_SWITCHING, "WebAssembly stack switching", "without it"),
    (WasmFeatures::THREADS, "WebAssembly threads", "without atomics and shared memory"),
    (WasmFeatures::GC, "WebAssembly garbage collection (GC)", "for linear memory"),
    (WasmFeatures::GC_TYPES, "`externref`", "without that type"),
    (WasmFeatures::WIDE_ARITHMETIC, "WebAssembly wide arithmetic", "without it"),
];

/// Tells the usual mix-ups apart, which the compiler's own errors do not.
pub fn check_header(bytes: &[u8]) -> Result<(), String> {
    let what = match bytes {
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => "is a core module, not a component",
        [0, b'a', b's', b'm', ..] => return Ok(()),
        [] => "is empty",
        _ => "is not WebAssembly",
    };
    Err(format!("{what}; make a plugin with `stepwell build`"))
}

/// For a component that the compiler has refused. This can take as long as compiling.
pub fn explain(component: &[u8], error: &wasmtime::Error) -> String {
    let why = trap::brief(error);
    let validate = |features| Validator::new_with_features(features).validate_all(component);
    if skip_sections(component).is_err() {
        return format!("is cut short ({why}); copy or build it again");
    }
    if let Err(damage) = validate(WasmFeatures::all()) {
        return format!("is damaged ({}); build it again", trap::brief(&damage.into()));
    }
    match LACKED.iter().find(|(feature, ..)| validate(WasmFeatures::all() - *feature).is_err()) {
        Some((_, name, how)) => format!("uses {name}, which stepwell cannot run; build it {how}"),
        None => format!("is valid, but uses something that stepwell cannot run: {why}"),
    }
}

/// Fails if the file ends inside its header or a section.
fn skip_sections(component: &[u8]) -> wasmparser::Result<()> {
    let mut reader = BinaryReader::new(component, 0);
    reader.read_bytes(HEADER_BYTES)?;
    while !reader.eof() {
        reader.read_u8()?;
        reader.read_reader()?;
    }
    Ok(())
}
