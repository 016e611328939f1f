//! The flags that every command takes, and what follows from them.

use std::env;
use std::ffi::OsString;

use anyhow::{Context as _, Result};
use clap::Args;
use serde::Serialize;
use stepwell_engine::operator::{IfAbsent, RunFilter};
use stepwell_engine::{Loader, Location, Report, Settings, Stepwell, Verdict};
use stepwell_rules::base::caps::HostCaps;
use stepwell_rules::base::text;
use stepwell_rules::run::{Objection, RunId};

use super::exit::Exit;
use super::out;
use super::render::{self, Shell};
use crate::environment;

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Flags {
    /// A folder or a postgres:// URL [default: $STEPWELL_STORE, or else in the user's data folder]
    #[arg(long, global = true, value_name = "STORE")]
    store: Option<OsString>,
    /// Print results as JSON, and the log of a worker or a server as JSON lines
    #[arg(long, global = true)]
    pub json: bool,
}

/// What every command works with.
pub struct Context {
    store: Option<OsString>,
    pub json: bool,
    pub loader: Loader,
}

// The flag of every command that acts on a run.
#[derive(Args)]
pub struct Why {
    /// Why you are doing this, for the run's history
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Context {
    pub fn new(Flags { store, json }: Flags, settings: Settings) -> Self {
        Self { store, json, loader: Loader::new(settings) }
    }

    pub fn caps(&self) -> &HostCaps {
        &self.loader.settings().caps
    }

    /// Opens the store to look at it.
    pub async fn open(&self) -> Result<Stepwell> {
        self.open_to_act(&Why { reason: None }).await
    }

    pub async fn open_to_act(&self, why: &Why) -> Result<Stepwell> {
        self.open_with(why.reason.clone(), IfAbsent::Fail).await
    }

    /// For a command that may be the first on its store.
    pub async fn open_or_create(&self, why: Option<&Why>) -> Result<Stepwell> {
        self.open_with(why.and_then(|why| why.reason.clone()), IfAbsent::Create).await
    }

    /// The same as [`open`](Self::open), but the usual store is only empty if it is not there yet.
    pub async fn open_or_empty(&self) -> Result<Stepwell> {
        match self.open().await {
            Err(error)
                if matches!(error.downcast_ref(), Some(Objection::Unknown(_)))
                    && self.store.is_none() =>
            {
                out::note(text::escape(&error.to_string()));
                Stepwell::scratch(self.loader.clone())
            }
            opened => opened,
        }
    }

    pub fn location(&self) -> Result<Location> {
        let from_env = || environment::variable("STEPWELL_STORE");
        Ok(match self.store.clone().or_else(from_env) {
            Some(typed) => match Location::parse(&typed, &environment::variable)? {
                Location::Folder(folder) => Location::Folder(std::path::absolute(folder)?),
                database @ Location::Postgres(_) => database,
            },
            None => Location::Folder(
                dirs::data_dir()
                    .map(|data| data.join("stepwell"))
                    .context("this user has no data folder; name a store with --store")?,
            ),
        })
    }

    /// The store, unless it is the usual one. A password is left out.
    pub fn named_store(&self) -> Result<Option<String>> {
        let is_named = self.store.is_some() || environment::variable("STEPWELL_STORE").is_some();
        is_named.then(|| Ok(self.location()?.to_string())).transpose()
    }

    async fn open_with(&self, reason: Option<String>, if_absent: IfAbsent) -> Result<Stepwell> {
        let opened = Stepwell::open_with(self.location()?, if_absent, self.loader.clone()).await?;
        let traceparent = env::var("TRACEPARENT").ok();
        Ok(opened.acting_as(actor()).because(reason).under_span(traceparent.as_deref()))
    }

    /// Writes commands that reach the same store as this one did.
    pub fn shell(&self) -> Shell {
        Shell::new(
            self.store
                .as_deref()
                .and_then(|typed| Location::parse(typed, &environment::variable).ok()),
        )
    }

    /// Prints where a run stands, why, and what to type next.
    pub fn print_standing(&self, report: &Report) -> Result<()> {
        self.print(render::standing(report, &self.shell()), report)
    }

    /// Prints a run that is left for a worker. Its id is the result.
    pub async fn print_detached(&self, stepwell: &Stepwell, id: RunId) -> Result<()> {
        let report = stepwell.report(id, false).await?;
        out::note(render::standing(&report, &self.shell()));
        if self.json { out::json(&report) } else { out::result(id) }
    }

    /// Prints a result as text, or else as JSON with the text as a note.
    pub fn print(&self, text: String, result: &impl Serialize) -> Result<()> {
        if !self.json {
            return out::result(text);
        }
        out::note(text);
        out::json(result)
    }

    /// Prints the newest `limit` of some items, and says if there were more than those.
    pub fn print_latest<T: Serialize>(
        &self,
        items: &[T],
        limit: usize,
        render: fn(&[T]) -> String,
    ) -> Result<Exit> {
        let shown = &items[..items.len().min(limit)];
        match shown {
            _ if self.json => out::json(&shown),
            [] => out::result("none"),
            _ => out::result(render(shown)),
        }?;
        if items.len() > limit {
            out::note(format_args!(
                "There are more than these {limit}; raise --limit to see them."
            ));
        }
        Ok(Exit::Ok)
    }

    /// Prints the runs that an act on a selection reached.
    pub async fn print_selection(&self, stepwell: &Stepwell, ids: Vec<RunId>) -> Result<()> {
        let runs = stepwell.list(RunFilter::Ids(ids), usize::MAX).await?;
        let doubts = stepwell.effects_in_doubt(&runs).await?;
        if !doubts.is_empty() {
            out::note(format_args!(
                "These effects are in doubt, and may still land:\n{}",
                render::effects(&doubts)
            ));
        }
        match &runs[..] {
            _ if self.json => out::json(&runs),
            [] => out::result("no run that this applies to is selected"),
            runs => out::result(render::list(runs)),
        }
    }

    /// Prints what came of an act on a run.
    pub async fn print_verdict(
        &self,
        stepwell: &Stepwell,
        id: RunId,
        verdict: Verdict<()>,
    ) -> Result<Exit> {
        let exit = match verdict {
            Ok(()) => Exit::Ok,
            Err(Objection::Forbidden(why) | Objection::NotAllowed(why)) => {
                out::note(text::escape(&why));
                Exit::Refused
            }
            Err(mistake) => return Err(mistake.into()),
        };
        self.print_standing(&stepwell.report(id, false).await?).map(|()| exit)
    }
}

fn actor() -> String {
    let user = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|name| env::var(name).ok());
    let user = user.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()));
    format!("{user}@{}", rustix::system::uname().nodename().to_string_lossy())
}
