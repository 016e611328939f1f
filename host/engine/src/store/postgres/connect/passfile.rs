//! libpq's password file.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// The password on the first line that fits a host, a port, a database and a user. An error says
/// why the file has none.
pub fn look_up(file: &Path, wanted: [&str; 4]) -> Result<Vec<u8>> {
    let shown = file.display();
    let unreadable = || format!("cannot read the password file {shown}");
    let metadata = fs::metadata(file).with_context(unreadable)?;
    ensure!(metadata.is_file(), "the password file {shown} is not a plain file");
    ensure!(
        metadata.permissions().mode() & 0o077 == 0,
        "the password file {shown} is not used while others have access to it, which `chmod 600` ends"
    );
    let lines = fs::read(file).with_context(unreadable)?;
    let found = lines.split(|&byte| byte == b'\n').find_map(|line| password_in(line, wanted));
    found.with_context(|| format!("the password file {shown} has no line for {}", wanted.join(":")))
}

fn password_in(line: &[u8], wanted: [&str; 4]) -> Option<Vec<u8>> {
    let mut rest = line.strip_suffix(b"\r").unwrap_or(line);
    for value in wanted {
        rest = match (rest.strip_prefix(b"*:"), field(rest)) {
            (Some(after), _) => after,
            (None, (found, after)) => after.filter(|_| found == value.as_bytes())?,
        };
    }
    Some(field(rest).0)
}

/// The first field without its escapes, and what follows its colon.
fn field(mut text: &[u8]) -> (Vec<u8>, Option<&[u8]>) {
    let mut field = Vec::new();
    loop {
        match text {
            [] => return (field, None),
            [b':', rest @ ..] => return (field, Some(rest)),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => {
                field.push(*byte);
                text = rest;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_has_wildcards_and_escapes() {
        let password = |line: &str| password_in(line.as_bytes(), ["::1", "5432", "d", "u"]);
        assert_eq!(password("\\:\\:1:*:d:u:a\\:b\\\\c:ignored\r").unwrap(), b"a:b\\c");
        for other in ["#*:*:*:*:x", "*:*:*:\\*:x", "*:*:*:user:x", "*:*:*:u", "::1:*:*:*:x", ""] {
            assert_eq!(password(other), None, "{other}");
        }
    }
}
