//! From a plan's file to a checked plan with its plugins.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use futures_util::future::join_all;
use parking_lot::Mutex;
use stepwell_rules::base::Digest;
use stepwell_rules::effect::{Grant, secrets_of};
use stepwell_rules::plan::{Catalogue, Draft, Given, STD, STD_JS};
use stepwell_rules::run::Objection;
use stepwell_rules::syntax::Source;
use stepwell_sandbox::{LoadError, Plugin, Sandbox};

use super::lint;
use super::loaded::LoadedPlan;
use super::script::is_script;
use crate::effect::Peers;
use crate::os::files;
use crate::os::threads::blocking_here;
use crate::{Settings, effect};

/// Built from `plugins/std` by `plugins/std/rebuild`.
pub(super) static STD_COMPONENT: &[u8] = include_bytes!("../../std/std.wasm");

/// Reads plans and plugins, which takes no store. Its clones share the plugins that it has loaded
/// and the MCP servers that it has started, which end with the last of them.
#[derive(Clone)]
pub struct Loader {
    pub(crate) settings: Arc<Settings>,
    pub(crate) peers: Arc<Peers>,
    /// Made on first use, since looking at runs and stopping them need none.
    sandbox: Arc<Mutex<Option<Arc<Sandbox>>>>,
}

impl Loader {
    /// A loader that has loaded nothing yet.
    pub fn new(settings: Settings) -> Self {
        let settings = Arc::new(settings);
        Self { peers: Peers::new(settings.clone()).into(), settings, sandbox: Arc::default() }
    }

    /// What it was made with.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(crate) fn sandbox(&self) -> Result<Arc<Sandbox>> {
        let mut sandbox = self.sandbox.lock();
        if let Some(made) = &*sandbox {
            return Ok(made.clone());
        }
        let Settings { concurrency, caps, helper, cache, .. } = &*self.settings;
        Ok(sandbox
            .insert(Sandbox::new(*concurrency, *caps, helper, cache.as_deref())?.into())
            .clone())
    }

    /// Reads a plan and its plugins, and checks all that can be checked without an input. `vars`
    /// are names and values, as `--var` takes them.
    pub async fn load_plan(&self, path: &Path, vars: &[(String, String)]) -> Result<LoadedPlan> {
        self.load_file(path, Given { vars, amended: None }).await
    }

    /// The same for text, as if it were the file `path`. That need not exist, but its folder must:
    /// the plan's paths are relative to it.
    pub async fn load_plan_text(
        &self,
        path: &Path,
        text: &str,
        vars: &[(String, String)],
    ) -> Result<LoadedPlan> {
        self.settings.caps.plan.check("the plan", text.len())?;
        self.load(path, text.to_owned(), Given { vars, amended: None }).await
    }

    pub(crate) async fn load_file(&self, path: &Path, given: Given<'_>) -> Result<LoadedPlan> {
        self.load(path, files::read_text(path, self.settings.caps.plan)?, given).await
    }

    /// A plan's grants and servers, for which nothing is loaded or started.
    pub fn read_grants(
        &self,
        path: &Path,
        vars: &[(String, String)],
    ) -> Result<BTreeMap<String, Grant>> {
        let source = source_of(path, files::read_text(path, self.settings.caps.plan)?)?;
        Ok(Draft::parse(source, Given { vars, amended: None })?.grants().clone())
    }

    async fn load(&self, path: &Path, text: String, given: Given<'_>) -> Result<LoadedPlan> {
        let source = source_of(path, text)?;
        let (folder, draft) = (source.folder.clone(), Draft::parse(source, given)?);
        blocking_here(|| check_folders(&draft))?;

        let (mut catalogues, mut plugins) = (BTreeMap::new(), Vec::new());
        let mut keep = |name: &str, (catalogue, bytes): (Arc<Catalogue>, Bytes)| {
            plugins.push((catalogue.plugin, bytes));
            catalogues.insert(name.to_owned(), catalogue);
        };
        if draft.tasks_of(STD_JS).next().is_some() {
            keep(STD_JS, self.load_std_js(&draft).await?);
        }
        if draft.tasks_of(STD).next().is_some() {
            let bytes = Bytes::from_static(STD_COMPONENT);
            keep(STD, (self.load_component(bytes.clone()).await?.catalogue.clone(), bytes));
        }
        for file in draft.plugins() {
            let loaded = self.load_plugin(&file.path, file.sha256, &folder).await;
            keep(&file.name, loaded.map_err(|why| draft.blame_plugin(file, format!("{why:#}")))?);
        }

        let kept =
            |name| format!("the var `{name}` keeps the value that the run has; --var changes it");
        let mut warnings: Vec<_> = draft.kept_vars().iter().map(kept).collect();
        let secrets = secrets_of(draft.grants());
        let lists = draft
            .servers()
            .iter()
            .map(|server| self.peers.list_tools(&server.name, &server.grant, &secrets));
        for (server, listed) in draft.servers().iter().zip(join_all(lists).await) {
            let unlisted = |why| {
                draft.blame_grant(
                    &server.name,
                    format!("the tools of `{}` cannot be listed: {why}", server.name),
                )
            };
            match listed.map_err(unlisted) {
                Ok(listed) => keep(&server.name, draft.take_tools(server, listed, &mut warnings)?),
                // A gateway goes on with its other servers.
                Err(why) if draft.can_do_without(server) => warnings.push(why.to_string()),
                Err(why) => return Err(why.into()),
            }
        }

        // Another machine may execute the run, so what this one lacks is no error.
        let lack = |(name, grant)| {
            Some(
                draft
                    .blame_grant(name, effect::check_grant(grant, &self.settings).err()?)
                    .to_string(),
            )
        };
        warnings.extend(
            draft
                .grants()
                .iter()
                .filter(|(_, grant)| grant.server().is_none())
                .map(|(name, grant)| (name.as_str(), grant))
                .filter_map(lack),
        );
        let checked = draft.link(catalogues)?;
        warnings.extend(lint::refused_calls(&checked));
        Ok(LoadedPlan { checked, plugins, warnings })
    }

    /// Reads a plugin, which must have the hash `pinned` if there is one. A script may import
    /// from its own folder and from that of its plan.
    pub(crate) async fn load_plugin(
        &self,
        path: &Path,
        pinned: Option<Digest>,
        plan_folder: &Path,
    ) -> Result<(Arc<Catalogue>, Bytes)> {
        let bytes = match is_script(path) {
            true => self.bundle_script(path, pinned, plan_folder).await?,
            false => self.read_component(path, pinned)?,
        };
        let plugin = self.load_component(bytes.clone()).await;
        Ok((plugin.map_err(|why| anyhow!("{} {why}", path.display()))?.catalogue.clone(), bytes))
    }

    fn read_component(&self, path: &Path, pinned: Option<Digest>) -> Result<Bytes> {
        let bytes = files::read_bytes(path, self.settings.caps.component).map_err(|error| {
            anyhow!(
                "{error:#}{}",
                if blocking_here(|| path.exists()) {
                    ""
                } else {
                    "; make it with `stepwell build`"
                }
            )
        })?;
        pinned.map_or(Ok(()), |pinned| check_pin(path, &bytes, pinned))?;
        Ok(bytes.into())
    }

    pub(super) async fn load_component(&self, bytes: Bytes) -> Result<Arc<Plugin>, LoadError> {
        let sandbox = self.sandbox().map_err(LoadError::Unavailable)?;
        sandbox.load(Digest::of(&bytes), async { Ok(bytes) }).await
    }

    /// The steps of a component. The error follows its name in a sentence, and is an [`Objection`]
    /// if the component is at fault.
    pub async fn catalogue(&self, component: Bytes) -> Result<Arc<Catalogue>> {
        match self.load_component(component).await {
            Ok(plugin) => Ok(plugin.catalogue.clone()),
            Err(LoadError::Invalid(why)) => Err(Objection::Invalid(why).into()),
            Err(error) => Err(error.into()),
        }
    }
}

fn source_of(path: &Path, text: String) -> Result<Source> {
    let absolute = std::path::absolute(path)?;
    let folder = absolute.parent().unwrap_or(&absolute);
    let folder = blocking_here(|| folder.canonicalize())
        .with_context(|| format!("cannot find the plan's folder {}", folder.display()))?;
    Ok(Source { path: path.to_owned(), folder, text })
}

pub(super) fn check_pin(path: &Path, bytes: &[u8], pinned: Digest) -> Result<()> {
    let (shown, hash) = (path.display(), Digest::of(bytes));
    ensure!(hash == pinned, "{shown} is not the file that the plan pins; its sha256 is {hash}");
    Ok(())
}

/// A folder must be there already, unless the run can create it.
fn check_folders(draft: &Draft) -> Result<()> {
    let folders = || {
        draft.grants().iter().filter_map(|(name, grant)| match grant {
            Grant::Dir(folder) => Some((name, folder)),
            Grant::Http(_) | Grant::Command(_) | Grant::Mcp(_) => None,
        })
    };
    for (name, folder) in folders() {
        let path = &folder.path;
        let is_creatable = || {
            folders().any(|(_, other)| {
                other.write && (path.starts_with(&other.path) || other.path.starts_with(path))
            })
        };
        let problem = match path.exists() {
            true if !path.is_dir() => "is not a folder",
            false if !is_creatable() => "does not exist; create it, or correct `dir`",
            _ => continue,
        };
        return Err(draft.blame_grant(name, format!("{} {problem}", path.display())).into());
    }
    Ok(())
}
