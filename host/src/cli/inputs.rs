//! Reading arguments: JSON, files of inputs, names and assignments.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use stepwell_engine::LoadedPlan;
use stepwell_engine::operator::Admitted;
use stepwell_engine::os::files;
use stepwell_rules::base::caps::{Cap, Caps, HostCaps};
use stepwell_rules::base::{Json, names, text};

use super::out;

pub fn parse_var(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("write it like NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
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

/// A run for each line of a file that is not blank, once the plan has admitted them all.
pub fn read_batch(
    path: &Path,
    name: Option<&str>,
    plan: &LoadedPlan,
    host: &HostCaps,
) -> Result<Vec<Admitted>> {
    let (text, shown) = (files::read_text(path, host.inputs)?, path.display());
    let lines = || (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let (count, Caps { input: size, json_depth, .. }) = (lines().count(), plan.plan().caps);
    host.batch_runs
        .check("the number of its inputs", count)
        .with_context(|| format!("{shown} is refused"))?;
    if count == 0 {
        out::note(format_args!(
            "{} has no inputs, so no run starts",
            text::escape(&shown.to_string())
        ));
    }
    let admit = |(number, line): (usize, &str)| {
        let input = Json::parse_within(line, size, json_depth)
            .with_context(|| format!("{shown}:{number}: each line must be one JSON value"))?;
        let name = name.map(|name| format!("{name}-{number}"));
        plan.admit(input, name).with_context(|| format!("{shown}:{number}"))
    };
    lines().map(admit).collect()
}
