//! Opening a store of either kind.

use std::sync::Arc;

use anyhow::Result;
use stepwell_rules::run::Objection;
use stepwell_sandbox::blocking::blocking_here;

use super::location::Location;
use super::query::Copied;
use super::sql::{self, Connections};
use super::{IfAbsent, Purpose, Store, postgres, sqlite};
use crate::Settings;
use crate::os::suspension::Activity;

pub async fn open(
    location: Location,
    if_absent: IfAbsent,
    settings: Arc<Settings>,
) -> Result<Store> {
    let _under_way = settings.suspension.transactions.begin().await;
    let (tracer, console_url) = (settings.tracer.clone(), settings.console_url.clone());
    let is_quick = location.suits_this_thread();
    let open = move || connect(&location, if_absent, &settings);
    let opened =
        if is_quick { blocking_here(open) } else { tokio::task::spawn_blocking(open).await? };
    Ok(Store::new(opened?).traced_by(tracer).linking_to(&console_url))
}

/// Copies all of a store into an empty one, or else nothing.
pub async fn copy(
    from: Location,
    to: Location,
    purpose: Purpose,
    settings: Settings,
) -> Result<Copied> {
    let copy = move || {
        let source = connect(&from, IfAbsent::Fail, &settings)?;
        sql::copy(&source, purpose, || connect(&to, IfAbsent::Create, &settings))
    };
    tokio::task::spawn_blocking(copy).await?
}

fn connect(location: &Location, if_absent: IfAbsent, settings: &Settings) -> Result<Connections> {
    let opened = match location {
        Location::Folder(folder) => sqlite::open(folder, if_absent, settings)?,
        Location::Postgres(address) => postgres::open(address, if_absent, settings)?,
    };
    let absent =
        || format!("there is no store at {location}; check its name, or start a run to create it");
    Ok(opened.ok_or_else(|| Objection::Unknown(absent()))?)
}

/// An empty store that is gone when it is dropped. It syncs nothing and uses no other thread, so it
/// works in virtual time.
pub fn scratch() -> Result<Store> {
    let (database, writer) = sqlite::scratch()?;
    Ok(Store::new(Connections::without_threads(database, writer, Activity::default())))
}
