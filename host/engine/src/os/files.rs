//! Reading the files that people name, within a cap.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::UTF_8;
use stepwell_rules::base::caps::Cap;

use super::threads::blocking_here;

/// Reads a file or a pipe, but never more than `cap`.
pub fn read_bytes(path: &Path, cap: Cap) -> Result<Vec<u8>> {
    let read = || -> Result<Vec<u8>> {
        let file = File::open(path)?;
        let size = file.metadata()?.len().try_into()?;
        cap.check("the file", size)?;
        let mut bytes = Vec::with_capacity(size);
        file.take((cap.amount as u64).saturating_add(1)).read_to_end(&mut bytes)?;
        cap.check("the file", bytes.len())?;
        Ok(bytes)
    };
    blocking_here(read).with_context(|| format!("cannot read {}", path.display()))
}

/// Reads text as people save it: UTF-8, or UTF-16 with a byte order mark, and with any line ends,
/// which become `\n`.
pub fn read_text(path: &Path, cap: Cap) -> Result<String> {
    let text = decode(&read_bytes(path, cap)?);
    let text = text.with_context(|| format!("cannot read {}", path.display()))?;
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

/// The same, for a file that need not be there.
pub fn read_text_if_present(path: &Path, cap: Cap) -> Result<Option<String>> {
    blocking_here(|| path.exists().then(|| read_text(path, cap)).transpose())
}

fn decode(bytes: &[u8]) -> Result<String> {
    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    ensure!(
        !text.contains('\0'),
        "it holds a NUL, as UTF-16 without a byte order mark does; save the file as UTF-8"
    );
    if is_malformed {
        let line = 1 + text.lines().take_while(|line| !line.contains('\u{FFFD}')).count();
        bail!("line {line} is not {}; save the file as UTF-8", encoding.name());
    }
    Ok(text.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_encoding_gives_the_same_text() {
        let text = "a = \"é𝄞\"";
        let utf16 = |mark: &str, unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
            format!("{mark}{text}").encode_utf16().flat_map(unit).collect()
        };
        assert_eq!(decode(text.as_bytes()).unwrap(), text);
        assert_eq!(decode(format!("\u{FEFF}{text}").as_bytes()).unwrap(), text);
        for unit in [u16::to_le_bytes, u16::to_be_bytes] {
            assert_eq!(decode(&utf16("\u{FEFF}", unit)).unwrap(), text);
            assert!(decode(&utf16("", unit)).unwrap_err().to_string().contains("byte order mark"));
        }
        assert!(decode(b"ok\ncaf\xE9").unwrap_err().to_string().contains("line 2"));
    }
}
