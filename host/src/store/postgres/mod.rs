//! The store in PostgreSQL, which any number of machines share.
//!
//! A process has one connection that writes, a few that read, and one for each worker's heartbeat.

mod address;
mod connect;
mod connection;
mod dialect;
mod fault;
mod liveness;
mod outbox;
mod presence;
mod schema;
mod scribe;
mod session;
mod wire;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Error, Result};
use parking_lot::Mutex;

pub use self::address::Address;
use self::connect::Hosts;
use self::connection::Connection;
use self::fault::{Fault, Outage};
use self::liveness::Pulse;
use self::presence::Member;
use self::scribe::PostgresScribe;
use self::session::Session;
use super::roster::Roster;
use super::sql::{Db, Engine, READERS, Sql, Work, params, tables};
use super::{IfAbsent, Location, Presence};
use crate::base::folders;

/// What all connections to one database share.
struct Server {
    address: Arc<Address>,
    hosts: Arc<Hosts>,
    pulse: Mutex<Pulse>,
    /// This machine's workers.
    roster: Option<Roster>,
    readers: [Mutex<Option<Connection>>; READERS],
}

struct Postgres {
    location: Location,
    server: Arc<Server>,
    /// Spreads those who must wait over the readers.
    waits: AtomicUsize,
}

/// Unlike all that follows, this does not wait for a server that is out of reach.
pub fn open(address: &Arc<Address>, if_absent: IfAbsent) -> Result<Option<Sql>> {
    let open = || {
        let server = Arc::new(Server::new(address));
        let connection = Connection::open(&server, None)?;
        if if_absent == IfAbsent::Fail
            && schema::format_of(&Session::new(&server, &connection))? == 0
        {
            return Ok(None);
        }
        schema::migrate(&connection, &Session::new(&server, &connection))?;
        let engine = Postgres {
            location: Location::Postgres(address.clone()),
            server: server.clone(),
            waits: AtomicUsize::new(0),
        };
        *server.readers[0].lock() = Some(connection);
        Sql::new(engine, PostgresScribe::new(server)?).map(Some)
    };
    open().map_err(|error| fault::explain(address, &error))
}

impl Server {
    fn new(address: &Arc<Address>) -> Self {
        Self {
            address: address.clone(),
            hosts: Hosts::new(address.clone()).into(),
            pulse: Mutex::default(),
            roster: folders::cache().as_deref().map(Roster::new),
            readers: Default::default(),
        }
    }

    /// The connection in a slot, or else a new one.
    fn connect<'a>(&self, slot: &'a mut Option<Connection>) -> Result<&'a Connection> {
        let usable = slot.take().filter(Connection::is_usable);
        let connection = usable.map_or_else(|| Connection::open(self, None), Ok)?;
        Ok(slot.insert(connection))
    }

    fn explain(&self, error: &Error) -> Error {
        fault::explain(&self.address, error)
    }
}

impl Engine for Postgres {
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

    fn enlist(&self) -> Result<Box<dyn Presence>> {
        Ok(Box::new(Member::enlist(self.server.clone())?))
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
