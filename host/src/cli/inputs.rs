//! Reading arguments: JSON, names and assignments.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use stepwell_engine::os::files;
use stepwell_rules::base::caps::Cap;
use stepwell_rules::base::{Json, names};
use stepwell_rules::plan::check_label_pair;

pub fn parse_var(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("write it like NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

pub fn parse_label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write it like KEY=VALUE")?;
    check_label_pair(key, value).map(|()| (key.to_owned(), value.to_owned()))
}

pub fn parse_name(text: &str) -> Result<String, String> {
    names::check_label(text).map(|()| text.to_owned())
}

pub fn parse_lane(text: &str) -> Result<String, String> {
    names::check_lane(text).map(|()| text.to_owned())
}

pub fn parse_plugin(text: &str) -> Result<(String, PathBuf), String> {
    let (name, file) = text.split_once('=').ok_or("write it like NAME=FILE.wasm")?;
    Ok((name.to_owned(), file.into()))
}

/// An argument that is JSON or `@FILE`. `what` names it in errors.
pub fn read_json(what: &str, argument: &str, size: Cap, depth: Cap) -> Result<Json> {
    let Some(path) = argument.strip_prefix('@') else {
        let help =
            if Path::new(argument).is_file() { " (to read a file, write @FILE)" } else { "" };
        return Json::parse_within(argument, size, depth)
            .with_context(|| format!("{what} is refused{help}"));
    };
    let text = files::read_text(Path::new(path), size)?;
    Json::parse_within(&text, size, depth).with_context(|| format!("{what} in {path} is refused"))
}
