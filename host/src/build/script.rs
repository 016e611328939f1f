//! Python and JavaScript, built by their stock toolchains against this host's WIT.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use stepwell_engine::os::files;
use stepwell_rules::base::caps::Cap;

pub const WIT: &str = include_str!("../../wit/plugin.wit");

const PYTHON_FILES: [(&str, &str); 1] = [("stepwell_entry.py", include_str!("stepwell_entry.py"))];
const JAVASCRIPT_FILES: [(&str, &str); 2] =
    [("bundler.mjs", include_str!("bundler.mjs")), ("prelude.mjs", include_str!("prelude.mjs"))];

struct Toolchain {
    program: &'static str,
    /// Where a project keeps its own copy, which comes before the one on the `PATH`.
    local: &'static str,
    install: &'static str,
    /// Names and contents of files that it needs beside the WIT.
    files: &'static [(&'static str, &'static str)],
}

pub fn build_python(project: &Path, cap: Cap) -> Result<(Vec<u8>, PathBuf)> {
    let install = "python3 -m venv .venv && .venv/bin/pip install componentize-py==0.25.1";
    let files = &PYTHON_FILES;
    Toolchain { program: "componentize-py", local: ".venv/bin", install, files }.build(
        project,
        cap,
        |command, wit| {
            let environment = project.join(".venv");
            command.envs(environment.is_dir().then_some(("VIRTUAL_ENV", environment)));
            command
                .args(["--quiet", "--wit-path"])
                .arg(wit)
                .args(["--world", "plugin", "componentize", "stepwell_entry"])
                .args(["--python-path", ".", "--python-path"])
                .args(wit.parent())
                .arg("--output");
        },
    )
}

pub fn build_javascript(project: &Path, cap: Cap) -> Result<(Vec<u8>, PathBuf)> {
    let install = "npm install --save-dev @bytecodealliance/jco@1.42.0";
    let files = &JAVASCRIPT_FILES;
    Toolchain { program: "jco", local: "node_modules/.bin", install, files }.build(
        project,
        cap,
        |command, wit| {
            // Unbundled it could import no module, and with `fetch-event` it would be a server too.
            command
                .args(["componentize", "app.js", "--bundle", "--bundle-config"])
                .arg(wit.with_file_name("bundler.mjs"))
                .args(["--disable", "fetch-event", "--wit"])
                .arg(wit)
                .args(["--world-name", "plugin", "--out"]);
        },
    )
}

impl Toolchain {
    /// `arguments` adds all but the last, which is the file to write.
    fn build(
        &self,
        project: &Path,
        cap: Cap,
        arguments: impl FnOnce(&mut Command, &Path),
    ) -> Result<(Vec<u8>, PathBuf)> {
        let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
        let (wit, out) = (scratch.path().join("plugin.wit"), scratch.path().join("out.wasm"));
        std::fs::write(&wit, WIT)?;
        for (name, content) in self.files {
            std::fs::write(scratch.path().join(name), content)?;
        }
        let local = project.join(self.local).join(self.program);
        let mut command =
            Command::new(if local.exists() { &local } else { Path::new(self.program) });
        arguments(&mut command, &wit);

        let Self { program, install, .. } = self;
        match command.arg(&out).current_dir(project).stdout(io::stderr()).status() {
            Ok(status) if status.success() => {}
            Ok(_) => bail!("{program} could not build {}", project.display()),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!(
                    "building this plugin takes {program}; in {}, run\n{install}",
                    project.display()
                )
            }
            Err(error) => return Err(error).context(format!("cannot run {program}")),
        }
        let name = format!("{}.wasm", project.file_name().unwrap_or_default().display()).into();
        Ok((files::read_bytes(&out, cap)?, name))
    }
}
