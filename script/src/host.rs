//! What the module imports. Each turn, the host offers numbered parts, and is given others.

pub const ERROR: u32 = 3;

#[link(wasm_import_module = "stepwell")]
unsafe extern "C" {
    safe fn part_size(part: u32) -> usize;
    fn read_part(part: u32, to: *mut u8);
    fn add_part(from: *const u8, size: usize) -> u32;
    fn open_file(name: *const u8, size: usize) -> i32;
    fn log_line(level: u32, text: *const u8, size: usize);
}

pub fn read(part: u32) -> Vec<u8> {
    let mut bytes = vec![0; part_size(part)];
    // SAFETY: the host writes as many bytes as it has said.
    unsafe { read_part(part, bytes.as_mut_ptr()) };
    bytes
}

/// Hands bytes to the host, and gives their number.
pub fn add(bytes: &[u8]) -> u32 {
    // SAFETY: the host only reads them.
    unsafe { add_part(bytes.as_ptr(), bytes.len()) }
}

/// The part that holds a source file, if there is one. None is there once the script runs.
pub fn open(name: &str) -> Option<u32> {
    // SAFETY: the host only reads the name.
    unsafe { open_file(name.as_ptr(), name.len()) }.try_into().ok()
}

pub fn log(level: u32, text: &str) {
    // SAFETY: the host only reads the text.
    unsafe { log_line(level, text.as_ptr(), text.len()) }
}
