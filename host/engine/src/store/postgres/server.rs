//! What all connections to one database share.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, Result};
use parking_lot::Mutex;

use super::connect::{Hosts, Listener};
use super::connection::Connection;
use super::fault;
use super::pulse::Pulse;
use crate::Settings;
use crate::store::address::Address;
use crate::store::sql::READERS;
use crate::store::worker_locks::WorkerLocks;

pub struct Server {
    pub address: Arc<Address>,
    pub hosts: Arc<Hosts>,
    pub heartbeat_timeout: Duration,
    pub pulse: Mutex<Pulse>,
    /// This machine's workers.
    pub locks: Option<WorkerLocks>,
    pub readers: [Mutex<Option<Connection>>; READERS],
}

impl Server {
    pub fn new(address: &Arc<Address>, settings: &Settings) -> Self {
        Self {
            address: address.clone(),
            hosts: Hosts::new(address.clone()).into(),
            heartbeat_timeout: settings.heartbeat_timeout,
            pulse: Mutex::default(),
            locks: settings.cache.as_deref().map(WorkerLocks::new),
            readers: Default::default(),
        }
    }

    pub fn open(&self, listener: Listener) -> Result<Connection> {
        Connection::open(&self.address, &self.hosts, listener)
    }

    /// The connection in a slot, or else a new one.
    pub fn connect<'a>(&self, slot: &'a mut Option<Connection>) -> Result<&'a Connection> {
        let usable = slot.take().filter(Connection::is_usable);
        let connection = usable.map_or_else(|| self.open(None), Ok)?;
        Ok(slot.insert(connection))
    }

    pub fn explain(&self, error: &Error) -> Error {
        fault::explain(&self.address, error)
    }
}
