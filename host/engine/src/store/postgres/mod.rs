//! The store in PostgreSQL, which any number of machines share.
//!
//! A process has one connection that writes, a few that read, and one for each worker's heartbeat.

mod connect;
mod connection;

mod fault;
mod heartbeat;
mod liveness;
mod opening;
mod pipeline;
mod pulse;
mod schema;
mod server;
mod session;
mod wire;
mod write;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use parking_lot::Mutex;

use self::fault::{Fault, Outage};
use self::heartbeat::Registered;
use self::server::Server;
use self::session::Session;
use self::write::PostgresWriteConnection;
use super::address::Address;
use super::sql::{Connections, Database, Db, READERS, Work, params, tables};
use super::{IfAbsent, Location, Registration};
use crate::Settings;

pub struct Postgres {
    location: Location,
    server: Arc<Server>,
    /// Spreads those who must wait over the readers.
    waits: AtomicUsize,
}

/// Unlike all that follows, this does not wait for a server that is out of reach.
pub fn open(
    address: &Arc<Address>,
    if_absent: IfAbsent,
    settings: &Settings,
) -> Result<Option<Connections>> {
    let opened = connect(address, if_absent, settings)?;
    opened.map(|(database, writer)| Connections::new(database, writer, settings)).transpose()
}

pub fn connect(
    address: &Arc<Address>,
    if_absent: IfAbsent,
    settings: &Settings,
) -> Result<Option<(Postgres, PostgresWriteConnection)>> {
    let open = || {
        let server = Arc::new(Server::new(address, settings));
        let connection = server.open(None)?;
        if if_absent == IfAbsent::Fail
            && schema::format_of(&Session::new(&server, &connection))? == 0
        {
            return Ok(None);
        }
        schema::migrate(&connection, &Session::new(&server, &connection))?;
        let database = Postgres {
            location: Location::Postgres(address.clone()),
            server: server.clone(),
            waits: AtomicUsize::new(0),
        };
        *server.readers[0].lock() = Some(connection);
        Ok(Some((database, PostgresWriteConnection::new(server)?)))
    };
    open().map_err(|error| fault::explain(address, &error))
}

impl Database for Postgres {
    fn location(&self) -> &Location {
        &self.location
    }

    fn read(&self, work: Work<'_>) -> Result<()> {
        let (Self { server, waits, .. }, readers) = (self, &self.server.readers);
        let mut slot = readers
            .iter()
            .find_map(Mutex::try_lock)
            .unwrap_or_else(|| readers[waits.fetch_add(1, Ordering::Relaxed) % READERS].lock());
        let mut outage = Outage::default();
        loop {
            let read = server.connect(&mut slot).and_then(|open| work(&Session::new(server, open)));
            let Err(error) = read else { return Ok(()) };
            let explained = server.explain(&error);
            if Fault::of(&error) != Fault::Lost {
                return Err(explained);
            }
            *slot = None;
            if !outage.wait(&explained.to_string()) {
                return Err(explained);
            }
        }
    }

    fn register(&self) -> Result<Box<dyn Registration>> {
        Ok(Box::new(Registered::register(self.server.clone())?))
    }

    /// The server checks each page that it reads, and has no check of its own beyond that.
    fn damage(&self, db: &dyn Db) -> Result<Vec<String>> {
        for table in tables::all() {
            db.execute(&format!("SELECT max(length({table}::text)) FROM {table}"), params![])?;
        }
        let sql = "SELECT 'its server has ' || name || ' = off, so a power cut can lose commits; turn that on'
                   FROM pg_settings WHERE name = 'fsync' AND setting = 'off'";
        db.all(sql, params![])
    }

    /// Autovacuum makes the space free for new rows, but the files do not shrink.
    fn reclaim(&self, db: &dyn Db) -> Result<u64> {
        db.execute("DELETE FROM writers WHERE at < now() - interval '7 days'", params![]).map(|_| 0)
    }
}
