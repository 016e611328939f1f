//! libpq's service file, which keeps parameters under a name.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::keywords::{Environment, keywords};

type Pairs = Vec<(&'static str, OsString)>;

/// A service's parameters, and the file that has them.
pub fn find(name: &str, environment: Environment<'_>) -> Result<(PathBuf, Pairs)> {
    let own = environment("PGSERVICEFILE").map(PathBuf::from);
    let own = own.or_else(|| Some(PathBuf::from(environment("HOME")?).join(".pg_service.conf")));
    let shared = environment("PGSYSCONFDIR").map(|dir| PathBuf::from(dir).join("pg_service.conf"));
    let files: Vec<_> = own.into_iter().chain(shared).collect();
    for file in &files {
        let pairs = match std::fs::read_to_string(file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            text => text.map_err(Into::into).and_then(|text| section(&text, name)),
        };
        let unreadable = || format!("cannot read the service file {}", file.display());
        if let Some(pairs) = pairs.with_context(unreadable)? {
            return Ok((file.clone(), pairs));
        }
    }
    let files: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
    bail!(
        "there is no service `{name}` in {}; correct `service` or PGSERVICE, or name its file in PGSERVICEFILE",
        files.join(" or ")
    )
}

fn section(text: &str, name: &str) -> Result<Option<Pairs>> {
    let heading = format!("[{name}]");
    let mut lines = text.lines().map(str::trim).zip(1..);
    if !lines.any(|(line, _)| line.starts_with(&heading)) {
        return Ok(None);
    }
    let pair = |line: &str| {
        let (name, value) = line.split_once('=').filter(|(name, _)| *name != "service")?;
        Some((keywords().find(|keyword| *keyword == name)?, value.into()))
    };
    lines
        .take_while(|(line, _)| !line.starts_with('['))
        .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
        .map(|(line, number)| {
            pair(line).with_context(|| {
                format!("line {number} is not KEYWORD=VALUE, with a keyword of libpq's")
            })
        })
        .collect::<Result<_>>()
        .map(Some)
}
