//! `new`: a plugin with its plan, made from `host/templates`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use stepwell_rules::words;

use super::build::WIT;
use super::declarations;

words! {
    Language {
        Rust = "rust",
        Python = "python",
        TypeScript = "typescript",
        JavaScript = "javascript",
    }
}

/// A path in the new folder, and what goes there.
type File = (&'static str, &'static str);

/// Cargo leaves files named `Cargo.toml` or `.gitignore` out of a package, so those end in `.in`.
macro_rules! files {
    ($folder:literal: $($path:literal),+ $(,)?) => {
        &[$(($path, include_str!(concat!("../templates/", $folder, "/", $path)))),+]
    };
}

static COMMON: &[File] = files!("common": ".gitignore.in", "plan.schema.json", "plan.toml");
static RUST: &[File] = files!("rust": "Cargo.toml.in", "src/lib.rs");
static PYTHON: &[File] = files!("python": "app.py", "plugin.py", "requirements.txt", "steps.py", "test_steps.py", "values.py");
static TYPESCRIPT: &[File] = files!("typescript": "steps.ts", "tsconfig.json");
static JAVASCRIPT: &[File] = files!("javascript": "jsconfig.json", "steps.js");
/// A Rust plugin gets its own copy of the SDK, which is the one that this host was built with.
static SDK: &[File] = files!("sdk":
    "Cargo.toml.in", "macros/Cargo.toml.in", "macros/src/lib.rs",
    "src/arena.rs", "src/bindings.rs", "src/commands.rs", "src/context.rs", "src/failure.rs",
    "src/files.rs", "src/host.rs", "src/http.rs", "src/json.rs", "src/leases.rs",
    "src/lib.rs", "src/log.rs", "src/next.rs", "src/schema.rs",
    "src/step.rs", "src/testing/answer.rs", "src/testing/imports.rs", "src/testing/mod.rs",
    "src/testing/rounds.rs", "src/testing/world.rs", "src/tools.rs",
);
const SDK_FOLDER: &str = "vendor/stepwell-sdk/";

/// The plan's built-in plugin, and crates that a Rust plugin depends on.
const TAKEN_NAMES: [&str; 7] =
    ["core", "schemars", "serde", "serde_json", "std", "stepwell_sdk", "test"];

impl Language {
    /// What to type in a new plugin's folder.
    pub fn commands(self) -> &'static [&'static str] {
        const BUILD: &str = "stepwell build";
        const RUN: &str = "stepwell run plan.toml";
        const VENV: &str = "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt";
        match self {
            Self::Rust => &["cargo test", BUILD, RUN],
            Self::Python => &["python3 -m unittest", VENV, BUILD, RUN],
            Self::TypeScript | Self::JavaScript => &[RUN],
        }
    }
}

/// Gives the paths of the files that it has made.
pub fn create(folder: &Path, language: Language) -> Result<Vec<String>> {
    let name = name_of_new(folder, "plugin")?;
    let library = name.replace('-', "_");
    ensure!(!TAKEN_NAMES.contains(&&*library), "the name `{name}` is taken; choose another");

    let wit = |folder| (format!("{folder}wit/plugin.wit"), WIT.to_owned());
    let types = || ("stepwell.d.ts".to_owned(), declarations::CONTEXT.to_owned());
    let (own, plugin, contract) = match language {
        Language::Rust => (RUST, format!("{library}.wasm"), wit(SDK_FOLDER)),
        Language::Python => (PYTHON, format!("{name}.wasm"), wit("")),
        Language::TypeScript => (TYPESCRIPT, "steps.ts".to_owned(), types()),
        Language::JavaScript => (JAVASCRIPT, "steps.js".to_owned(), types()),
    };
    let fill = |text: &str| text.replace("@NAME@", &name).replace("@PLUGIN@", &plugin);
    let own = own.iter().chain(COMMON).map(|(path, text)| (path.to_string(), fill(text)));
    let sdk = SDK.iter().filter(|_| language == Language::Rust);
    let sdk = sdk.map(|(path, text)| (format!("{SDK_FOLDER}{path}"), text.to_string()));
    own.chain(sdk).chain([contract]).map(|(path, text)| write(folder, &path, &text)).collect()
}

/// A folder with this plan and no plugin.
pub fn create_with_plan(folder: &Path, plan: &str) -> Result<Vec<String>> {
    let schema = COMMON.iter().filter(|(path, _)| *path == "plan.schema.json");
    schema
        .copied()
        .chain([("plan.toml", plan)])
        .map(|(path, text)| write(folder, path, text))
        .collect()
}

/// The name of a folder that is to be made for a plugin or a plan.
pub fn name_of_new(folder: &Path, what: &str) -> Result<String> {
    let (absolute, shown) = (std::path::absolute(folder)?, folder.display());
    let name = absolute.file_name().unwrap_or_default().to_string_lossy();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    ensure!(
        name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(is_allowed)
            && name.len() <= 64,
        "`{name}` cannot name a {what}; use up to 64 letters, digits, `_` and `-`, with a letter first"
    );
    if folder.exists() && !fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none()) {
        bail!("{shown} is there already, and is not an empty folder; choose another name");
    }
    Ok(name.into_owned())
}

fn write(folder: &Path, path: &str, text: &str) -> Result<String> {
    let path = path.trim_end_matches(".in");
    let file = folder.join(path);
    let written =
        fs::create_dir_all(file.parent().unwrap_or(folder)).and_then(|()| fs::write(&file, text));
    written.with_context(|| format!("cannot write {}", file.display())).map(|()| path.to_owned())
}
