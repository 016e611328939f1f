//! Reads the files of a script.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use stepwell_rules::base::Digest;
use stepwell_rules::plan::{Catalogue, Draft, Plan, STD_JS};
use stepwell_rules::syntax::Scope;
use stepwell_sandbox::{LoadError, Plugin};

use super::Loader;
use super::loader::check_pin;
use crate::os::files;
use crate::os::threads::blocking_here;

pub(super) fn is_script(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ["ts", "mts", "js", "mjs"].iter().any(|it| ending == *it))
}

/// The folder that a plan was read from.
pub(crate) fn folder_of(plan: &Plan) -> &Path {
    Path::new(&plan.file).parent().unwrap_or(Path::new("."))
}

impl Loader {
    pub(super) async fn bundle_script(
        &self,
        path: &Path,
        pinned: Option<Digest>,
        plan_folder: &Path,
    ) -> Result<Bytes> {
        let (shown, cap) = (path.display(), self.settings.caps.component);
        let (file, plan_folder) =
            blocking_here(|| (path.canonicalize(), plan_folder.canonicalize().ok()));
        let file = file.with_context(|| format!("cannot read {shown}"))?;
        if let Some(pinned) = pinned {
            check_pin(path, &files::read_bytes(path, cap)?, pinned)?;
        }
        let entry = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let folder = file.parent().unwrap_or(&file).to_owned();
        let first = entry.clone();
        // A script is not trusted, and an import must not be its way to read other files.
        let read = move |name: &str| {
            if name == first {
                return files::read_text(&file, cap).map(Some);
            }
            ensure!(
                pinned.is_none(),
                "`sha256` pins one file, and this one imports others; bundle them into one"
            );
            let Some(path) = folder.join(name).canonicalize().ok().filter(|path| path.is_file())
            else {
                return Ok(None);
            };
            let is_near =
                plan_folder.iter().chain([&folder]).any(|folder| path.starts_with(folder));
            ensure!(
                is_near && is_script(&path),
                "it imports {name}, which is no script in its own folder or in that of its plan; copy that file there"
            );
            files::read_text(&path, cap).map(Some)
        };
        let read = Arc::new(move |name: &str| blocking_here(|| read(name)));
        self.sandbox()?.bundle_script(&entry, read).await.map_err(|why| match why {
            LoadError::Unavailable(error) => error,
            why => anyhow!("{shown} {why}"),
        })
    }

    pub(super) async fn std_js(&self) -> Result<(Arc<Plugin>, Bytes)> {
        let source = Arc::new(|_: &str| Ok(Some(include_str!("std.js").to_owned())));
        let loaded = async {
            let sandbox = self.sandbox().map_err(LoadError::Unavailable)?;
            let bytes = sandbox.bundle_script("stepwell:std.js", source).await?;
            Ok((self.load_component(bytes.clone()).await?, bytes))
        };
        loaded.await.map_err(|why: LoadError| anyhow!("{STD_JS} {why}"))
    }

    /// Also parses each `code` that stands in the plan.
    pub(super) async fn load_std_js(&self, draft: &Draft) -> Result<(Arc<Catalogue>, Bytes)> {
        let ((plugin, bytes), sandbox) = (self.std_js().await?, self.sandbox()?);
        for task in draft.tasks_of(STD_JS) {
            if let Some(Ok(code)) = task.script_code().map(|code| code.render(Scope::EMPTY))
                && code.holes.is_empty()
                && let Some(code) = code.json.part().approximate().as_str()
            {
                let checked = sandbox.check_code(&plugin, code).await;
                checked.map_err(|why| draft.blame_code(task, format!("`code` {why}")))?;
            }
        }
        Ok((plugin.catalogue.clone(), bytes))
    }
}
