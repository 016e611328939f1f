//! A worker's heartbeat, whose connection also hears the store's bell.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Server;
use super::connection::Connection;
use super::fault::Obstacle;
use super::liveness::{in_millis, is_from_here, mark_session};
use super::session::Session;
use crate::base::{machine, text, units};
use crate::run::WorkerId;
use crate::store::Presence;
use crate::store::roster::{self, Place};
use crate::store::sql::{Db, params};

const TIMEOUT_VARIABLE: &str = "STEPWELL_HEARTBEAT_TIMEOUT";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(1);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);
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
    let Some(roster) = &server.roster else { return Ok(()) };
    let dead: Vec<_> = roster.dead().filter(is_from_here).collect();
    let known = db.all("DELETE FROM workers WHERE id = ANY (?) RETURNING id", params![dead])?;
    let forgotten = dead.into_iter().filter(|worker| roster.age(worker) > Some(FORGOTTEN));
    forgotten.chain(known).for_each(|worker| roster.strike(&worker));
    Ok(())
}

pub struct Member {
    heart: Arc<Heart>,
    /// Closed when the thread ends.
    stopped: Mutex<mpsc::Receiver<()>>,
    _place: Option<Place>,
}

struct Heart {
    server: Arc<Server>,
    id: WorkerId,
    timeout: Duration,
    bell: Arc<Notify>,
    is_leaving: AtomicBool,
    leave: Notify,
}

impl Member {
    pub fn enlist(server: Arc<Server>) -> Result<Self> {
        let id = WorkerId(format!("{}-{}", machine::name(), roster::new_name()?));
        // Without it, this machine too must wait for the timeout.
        let place = server.roster.as_ref().and_then(|roster| roster.join(&id).ok());
        let (timeout, bell, leave) = (timeout()?, Arc::default(), Notify::new());
        let heart = Arc::new(Heart { server, id, timeout, bell, is_leaving: false.into(), leave });
        let first_beat = || {
            let connection = heart.connect()?;
            sweep(&heart.server, &Session::new(&heart.server, &connection))?;
            heart.beat(&connection).map(|()| connection)
        };
        let connection = first_beat().map_err(|error| heart.server.explain(&error))?;
        let ((running, stopped), beating) = (mpsc::channel::<()>(), heart.clone());
        std::thread::Builder::new().name("heartbeat".to_owned()).spawn(move || {
            beating.keep_beating(connection);
            drop(running);
        })?;
        heart.server.pulse.lock().workers += 1;
        Ok(Self { heart, stopped: stopped.into(), _place: place })
    }
}

fn timeout() -> Result<Duration> {
    let Some(typed) = std::env::var_os(TIMEOUT_VARIABLE).filter(|typed| !typed.is_empty()) else {
        return Ok(DEFAULT_TIMEOUT);
    };
    let timeout = units::duration(&typed.to_string_lossy()).ok();
    timeout
        .filter(|timeout| (SHORTEST_TIMEOUT..=LONGEST_TIMEOUT).contains(timeout))
        .ok_or_else(|| anyhow!("{TIMEOUT_VARIABLE} must be a duration from 1s to 1h"))
}

impl Heart {
    /// A beat need not be synced: any commit that relies on it syncs it too.
    fn connect(&self) -> Result<Connection> {
        let connection = Connection::open(&self.server, Some(self.bell.clone()))?;
        connection.run("SET synchronous_commit = off; LISTEN stepwell")?;
        mark_session(&Session::new(&self.server, &connection), &self.id)?;
        Ok(connection)
    }

    /// Gives up on a silent connection while there is time to beat on another.
    fn beat(&self, connection: &Connection) -> Result<()> {
        let sql = format!(
            "INSERT INTO workers VALUES (?, now(), ?::bigint * interval '1 ms')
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
            self.bell.notify_one();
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
        let sql = "DELETE FROM workers WHERE id = ?";
        Session::new(&self.server, connection).execute(sql, params![self.id]).map(drop)
    }
}

#[async_trait]
impl Presence for Member {
    fn id(&self) -> &WorkerId {
        &self.heart.id
    }

    async fn summoned(&self) {
        self.heart.bell.notified().await;
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.heart.is_leaving.store(true, Ordering::Relaxed);
        self.heart.leave.notify_one();
        self.stopped.get_mut().recv_timeout(FAREWELL).ok();
        self.heart.server.pulse.lock().note_leave();
    }
}
