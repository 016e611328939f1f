//! A worker's heartbeat, whose connection also listens for the store's notifications.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use parking_lot::Mutex;
use stepwell_rules::base::text;
use stepwell_rules::run::WorkerId;
use stepwell_sandbox::blocking::blocking_here;
use tokio::sync::Notify;

use super::connection::Connection;
use super::fault::Obstacle;
use super::liveness::{in_millis, is_from_here, mark_session};
use super::server::Server;
use super::session::Session;
use crate::os::machine;
use crate::store::Registration;
use crate::store::sql::{Db, params};
use crate::store::worker_locks::{self, WorkerLock};

const BEATS_PER_TIMEOUT: u32 = 5;
/// The least that a beat is waited for.
const BEAT_PATIENCE: Duration = Duration::from_secs(1);
const RECONNECT: Duration = Duration::from_millis(200);
/// How long a worker that leaves waits for its row to be deleted.
const FAREWELL: Duration = Duration::from_secs(1);
/// The lock of a dead worker that this store does not know is another store's, until it is so old.
const FORGOTTEN: Duration = Duration::from_secs(7 * 24 * 3600);

/// Deletes the rows of dead workers, and then the locks that told of their deaths.
fn sweep(server: &Server, db: &dyn Db) -> Result<()> {
    let sql = "DELETE FROM workers WHERE seen_at + timeout < now() - interval '1 hour'";
    db.execute(sql, params![])?;
    let Some(locks) = &server.locks else { return Ok(()) };
    let dead: Vec<_> = locks.dead().filter(is_from_here).collect();
    let known = db.all("DELETE FROM workers WHERE id = ANY ($1) RETURNING id", params![dead])?;
    let forgotten = dead.into_iter().filter(|worker| locks.age(worker) > Some(FORGOTTEN));
    forgotten.chain(known).for_each(|worker| locks.remove(&worker));
    Ok(())
}

pub struct Registered {
    heartbeat: Arc<Heartbeat>,
    /// Closed when the thread ends.
    stopped: Mutex<mpsc::Receiver<()>>,
    _place: Option<WorkerLock>,
}

struct Heartbeat {
    server: Arc<Server>,
    id: WorkerId,
    timeout: Duration,
    listener: Arc<Notify>,
    is_leaving: AtomicBool,
    leave: Notify,
}

impl Registered {
    pub fn register(server: Arc<Server>) -> Result<Self> {
        let id = WorkerId(format!("{}-{}", machine::name(), worker_locks::new_name()?));
        // Without it, this machine too must wait for the timeout.
        let place = server.locks.as_ref().and_then(|locks| locks.join(&id).ok());
        let (timeout, listener, leave) = (server.heartbeat_timeout, Arc::default(), Notify::new());
        let heartbeat =
            Arc::new(Heartbeat { server, id, timeout, listener, is_leaving: false.into(), leave });
        let first_beat = || {
            let connection = heartbeat.connect()?;
            sweep(&heartbeat.server, &Session::new(&heartbeat.server, &connection))?;
            heartbeat.beat(&connection).map(|()| connection)
        };
        let connection = first_beat().map_err(|error| heartbeat.server.explain(&error))?;
        let ((running, stopped), beating) = (mpsc::channel::<()>(), heartbeat.clone());
        std::thread::Builder::new().name("heartbeat".to_owned()).spawn(move || {
            beating.keep_beating(connection);
            drop(running);
        })?;
        heartbeat.server.pulse.lock().workers += 1;
        Ok(Self { heartbeat, stopped: stopped.into(), _place: place })
    }
}

impl Heartbeat {
    /// A beat need not be synced: any commit that relies on it syncs it too.
    fn connect(&self) -> Result<Connection> {
        let connection = self.server.open(Some(self.listener.clone()))?;
        connection.run("SET synchronous_commit = off; LISTEN stepwell")?;
        mark_session(&Session::new(&self.server, &connection), &self.id)?;
        Ok(connection)
    }

    /// Gives up on a silent connection while there is time to beat on another.
    fn beat(&self, connection: &Connection) -> Result<()> {
        let sql = format!(
            "INSERT INTO workers VALUES ($1, now(), $2::bigint * interval '1 ms')
             ON CONFLICT (id) DO UPDATE SET seen_at = now() RETURNING {}",
            in_millis("clock_timestamp()")
        );
        let db: &dyn Db = &Session::new(&self.server, connection);
        let limit = (self.timeout * 2 / BEATS_PER_TIMEOUT)
            .clamp(BEAT_PATIENCE, self.server.address.patience());
        let timeout = self.timeout.as_millis() as u64;
        let now = connection.promptly(limit, || db.one(&sql, params![self.id, timeout]))?;
        self.server.pulse.lock().note_beat(now, self.timeout);
        Ok(())
    }

    fn keep_beating(&self, first: Connection) {
        let mut connection = Ok(first);
        while let Err(error) = connection.and_then(|connection| self.beat_on(&connection)) {
            let error = self.server.explain(&error).to_string();
            tracing::warn!("the heartbeat has stopped: {}", text::escape(&error));
            connection = loop {
                if self.is_leaving.load(Ordering::Relaxed) {
                    return;
                }
                match self.connect().and_then(|fresh| self.beat(&fresh).map(|()| fresh)) {
                    Ok(fresh) => break Ok(fresh),
                    Err(_) => std::thread::sleep(RECONNECT),
                }
            };
            tracing::info!("the heartbeat is back");
            // Notifications were lost meanwhile.
            self.listener.notify_one();
        }
    }

    /// Beats and listens, until the worker leaves or the connection fails.
    fn beat_on(&self, connection: &Connection) -> Result<()> {
        let mut last_beat = Instant::now();
        while !self.is_leaving.load(Ordering::Relaxed) {
            connection.listen(async {
                tokio::time::timeout(RECONNECT, self.leave.notified()).await.ok()
            });
            ensure!(connection.is_usable(), Obstacle::Replaced);
            if last_beat.elapsed() >= self.timeout / BEATS_PER_TIMEOUT
                || connection.client().is_closed()
            {
                last_beat = Instant::now();
                self.beat(connection)?;
            }
        }
        let sql = "DELETE FROM workers WHERE id = $1";
        Session::new(&self.server, connection).execute(sql, params![self.id]).map(drop)
    }
}

#[async_trait]
impl Registration for Registered {
    fn id(&self) -> &WorkerId {
        &self.heartbeat.id
    }

    async fn notified(&self) {
        self.heartbeat.listener.notified().await;
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        self.heartbeat.is_leaving.store(true, Ordering::Relaxed);
        self.heartbeat.leave.notify_one();
        blocking_here(|| self.stopped.get_mut().recv_timeout(FAREWELL)).ok();
        self.heartbeat.server.pulse.lock().note_leave();
    }
}
