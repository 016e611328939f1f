//! The flags that every command takes, and what follows from them.

use std::env;
use std::ffi::OsString;

use anyhow::{Context as _, Result};
use clap::Args;
use serde::Serialize;

use super::render::{self, Shell};
use super::{Exit, out};
use crate::base::{folders, text};
use crate::control::{Control, Forbidden, Report};
use crate::run::RunId;
use crate::store::{self, Absent, IfAbsent, Location, RunFilter};

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Context {
    /// A folder or a postgres:// URL [default: $STEPWELL_STORE, or else in the user's data folder]
    #[arg(long, global = true, value_name = "STORE")]
    store: Option<OsString>,
    /// Print results as JSON, and the log of a worker or a server as JSON lines
    #[arg(long, global = true)]
    pub json: bool,
}

/// The flag of every command that acts on a run.
#[derive(Args)]
pub struct Why {
    /// Why you are doing this, for the run's history
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Context {
    /// Opens the store to look at it.
    pub async fn open(&self) -> Result<Control> {
        self.open_to_act(&Why { reason: None }).await
    }

    pub async fn open_to_act(&self, why: &Why) -> Result<Control> {
        self.open_with(why.reason.clone(), IfAbsent::Fail).await
    }

    /// For a command that may be the first on its store.
    pub async fn open_or_create(&self, why: Option<&Why>) -> Result<Control> {
        self.open_with(why.and_then(|why| why.reason.clone()), IfAbsent::Create).await
    }

    /// The same as [`open`](Self::open), but the usual store is only empty if it is not there yet.
    pub async fn open_or_empty(&self) -> Result<Control> {
        match self.open().await {
            Err(error) if error.is::<Absent>() && self.store.is_none() => {
                out::note(text::escape(&error.to_string()));
                Ok(Control { store: store::scratch()?, actor: actor(), reason: None })
            }
            opened => opened,
        }
    }

    pub fn location(&self) -> Result<Location> {
        let from_env = || env::var_os("STEPWELL_STORE").filter(|store| !store.is_empty());
        Ok(match self.store.clone().or_else(from_env) {
            Some(typed) => match Location::parse(&typed)? {
                Location::Folder(folder) => Location::Folder(std::path::absolute(folder)?),
                database @ Location::Postgres(_) => database,
            },
            None => Location::Folder(
                folders::default_store()
                    .context("this user has no data folder; name a store with --store")?,
            ),
        })
    }

    async fn open_with(&self, reason: Option<String>, if_absent: IfAbsent) -> Result<Control> {
        Ok(Control {
            store: store::open(self.location()?, if_absent).await?,
            actor: actor(),
            reason,
        })
    }

    /// Writes commands that reach the same store as this one did.
    pub fn shell(&self) -> Shell {
        Shell::new(self.store.as_deref().and_then(|typed| Location::parse(typed).ok()))
    }

    /// Prints where a run stands, why, and what to type next.
    pub fn print_standing(&self, report: &Report) -> Result<()> {
        self.print(render::standing(report, &self.shell()), report)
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
    pub async fn print_selection(&self, control: &Control, ids: Vec<RunId>) -> Result<()> {
        let runs = control.list(RunFilter::Ids(ids), usize::MAX).await?;
        let doubts = control.effects_in_doubt(&runs).await?;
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
        control: &Control,
        id: RunId,
        verdict: Result<(), Forbidden>,
    ) -> Result<Exit> {
        if let Err(Forbidden(why)) = &verdict {
            out::note(text::escape(why));
        }
        self.print_standing(&control.report(id, false).await?)?;
        Ok(if verdict.is_ok() { Exit::Ok } else { Exit::Refused })
    }
}

fn actor() -> String {
    let user = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|name| env::var(name).ok());
    let user = user.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()));
    format!("{user}@{}", rustix::system::uname().nodename().to_string_lossy())
}
