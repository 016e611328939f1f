//! Steps for text files in a granted folder.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stepwell_sdk::{Failure, Result, files, step};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// The name of a folder grant.
    grant: String,
    /// The file, relative to the granted folder.
    path: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Content {
    text: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Destination {
    /// The name of a folder grant with `write = true`.
    grant: String,
    /// The file, relative to the granted folder.
    path: String,
    /// Written as UTF-8, with nothing added.
    text: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Written {
    path: String,
    bytes: usize,
}

/// Reads a text file.
#[step]
pub fn read(Source { grant, path }: Source) -> Result<Content> {
    let bytes = files::read(&grant, &path)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(Content { text: text.into_owned() }),
        _ => Err(Failure::new(format!(
            "{path} is not text; save it as UTF-8, or as UTF-16 with a byte order mark"
        ))),
    }
}

/// Replaces a file atomically.
#[step]
pub fn write(Destination { grant, path, text }: Destination) -> Result<Written> {
    files::write(&grant, &path, &text)?;
    Ok(Written { path, bytes: text.len() })
}

/// Adds text to the end of a file, exactly once.
#[step]
pub fn append(Destination { grant, path, text }: Destination) -> Result<Written> {
    files::append(&grant, &path, &text)?;
    Ok(Written { path, bytes: text.len() })
}
