//! Where a store is.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use stepwell_sandbox::blocking::is_outside_tasks;

use super::address::Address;

/// Where a store is. It is shown without its password.
#[derive(Clone)]
pub enum Location {
    /// SQLite, for one machine.
    Folder(PathBuf),
    /// A database, for any number of machines.
    Postgres(Arc<Address>),
}

impl Location {
    pub(crate) fn is_folder(&self) -> bool {
        matches!(self, Self::Folder(_))
    }

    /// Whether it is quickest to use it on this thread: a command's own has no tasks to hand over,
    /// and waking two others takes longer than a read of a local file.
    pub(crate) fn suits_this_thread(&self) -> bool {
        self.is_folder() && is_outside_tasks()
    }

    /// Reads a folder or a `postgres://` URL.
    ///
    /// No error quotes `typed`, because it may hold a password.
    /// What a URL leaves open comes from `variable`, which is asked for libpq's variables and
    /// `HOME`.
    pub fn parse(typed: &OsStr, variable: &dyn Fn(&str) -> Option<OsString>) -> Result<Self> {
        const FORM: &str = "give a folder, or a URL like postgres://USER@HOST:PORT/DATABASE";
        let text = typed.to_string_lossy();
        let text = text.trim_matches(|c: char| c.is_whitespace() || "\u{feff}'\"".contains(c));
        let lower = text.to_ascii_lowercase();
        match lower.split_once(':') {
            Some(("postgres" | "postgresql", rest)) if rest.starts_with("//") => {
                let rest = &text[text.len() - rest.len()..];
                Ok(Self::Postgres(
                    Address::parse(&rest[2..], &|name| {
                        variable(name).filter(|value| !value.is_empty())
                    })?
                    .into(),
                ))
            }
            Some(("postgres" | "postgresql", _)) => bail!("the store's URL lacks `//`; {FORM}"),
            _ if text.contains("://") => bail!("stepwell has no store of that kind; {FORM}"),
            // Else a folder would be made, with the password in its name.
            _ if lower.starts_with("postgres") && text.contains('@') && text.contains(':') => {
                bail!("the store's URL does not start with postgres://; {FORM}")
            }
            _ if lower.split(' ').any(|word| {
                ["host=", "hostaddr=", "dbname=", "user=", "password=", "service="]
                    .iter()
                    .any(|key| word.starts_with(key))
            }) =>
            {
                bail!("the store is named by keywords, which stepwell does not read; {FORM}")
            }
            _ => Ok(Self::Folder(typed.into())),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(f),
            Self::Postgres(address) => address.fmt(f),
        }
    }
}
