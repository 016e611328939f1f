//! Schedules, and the commit with which one starts a run.

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use stepwell_rules::base::{Digest, Timestamp};
use stepwell_rules::plan::Plan;
use stepwell_rules::run::Act;

use super::acts::put_act;
use super::create::PlanRow;
use super::db::{Db, params};
use super::tx::Tx;
use super::value::{FromRow, Row};
use super::{Store, keys, plans};
use crate::schedule::{Progress, Schedule, Terms};
use crate::store::KeyedRun;

const SELECT: &str = "SELECT schedules.*, runs.status AS last_status FROM schedules LEFT JOIN runs ON runs.id = last_run";

impl FromRow for Schedule {
    fn from_row(row: &dyn Row) -> Result<Self> {
        Ok(Self {
            name: row.get("name")?,
            revision: row.get("revision")?,
            plan: row.get("plan")?,
            terms: row.get("terms")?,
            next_at: row.get("next_at")?,
            last_run: row.get("last_run")?,
            last_status: row.get("last_status")?,
            progress: row.get("progress")?,
        })
    }
}

impl Store {
    /// All schedules, by name.
    pub async fn schedules(&self) -> Result<Vec<Schedule>> {
        self.enter()
            .await
            .read(|db| db.all(&format!("{SELECT} ORDER BY schedules.name"), params![]))
            .await
    }

    /// The schedules that may have a run to start by now, and when the next of the others ticks.
    pub async fn due_schedules(
        &self,
        now: Timestamp,
    ) -> Result<(Vec<Schedule>, Option<Timestamp>)> {
        let look = move |db: &dyn Db| {
            let due = format!("{SELECT} WHERE next_at <= $1 OR is_owing ORDER BY schedules.name");
            let next = "SELECT min(next_at) FROM schedules WHERE next_at > $1";
            Ok((db.all(&due, params![now])?, db.one(next, params![now])?))
        };
        self.enter().await.read(look).await
    }

    /// Creates a schedule, or gives one other terms. That keeps its pause and its progress, and
    /// also a tick that is due.
    pub async fn set_schedule(
        &self,
        name: String,
        (plan, plugins): (Arc<Plan>, Vec<(Digest, Bytes)>),
        terms: Terms,
        next_at: Timestamp,
        act: Act,
    ) -> Result<()> {
        let set = move |&mut Tx { db, .. }: &mut Tx<'_>| {
            let sql = "INSERT INTO schedules AS old VALUES ($1, 0, $2, FALSE, NULL, $3, $4, $5)
                ON CONFLICT (name) DO UPDATE SET revision = old.revision + 1, plan = $3, terms = $5,
                    next_at = CASE WHEN old.next_at IS NULL OR old.next_at <= $6 THEN old.next_at ELSE $2 END";
            let plan = plans::keep(db, &plan, &plugins)?;
            db.execute(sql, params![name, next_at, plan, Progress::default(), terms, act.at])?;
            put_act(db, None, &act)
        };
        self.enter().await.writer.write(set).await
    }

    /// Stores how far a schedule has come, together with the run that it starts. Gives `false`, and
    /// does neither, if the schedule has changed since it was read.
    pub async fn advance_schedule(
        &self,
        schedule: Schedule,
        run: Option<KeyedRun>,
        act: Option<Act>,
    ) -> Result<bool> {
        let sql = self.enter().await;
        let plans = sql.plans.clone();
        let advance = move |&mut Tx { db, .. }: &mut Tx<'_>| {
            let Schedule { name, revision, plan, next_at, progress, .. } = &schedule;
            let sql = "UPDATE schedules SET revision = revision + 1, next_at = $3, is_owing = $4, progress = $5
                WHERE name = $1 AND revision = $2";
            if db.execute(sql, params![name, revision, next_at, schedule.is_owing(), progress])?
                == 0
            {
                return Ok(false);
            }
            let (hash, plan) = (*plan, plans.load(db, *plan)?);
            if let Some(keyed) = &run
                && keys::start(db, keyed, || Ok(PlanRow { hash, plan: &plan }))?.is_none()
            {
                db.execute(
                    "UPDATE schedules SET last_run = $2 WHERE name = $1",
                    params![name, keyed.run.id],
                )?;
            }
            act.iter().try_for_each(|act| put_act(db, None, act)).map(|()| true)
        };
        sql.writer.write(advance).await
    }

    pub async fn remove_schedule(&self, name: String, act: Act) -> Result<()> {
        let remove = move |&mut Tx { db, .. }: &mut Tx<'_>| {
            db.execute("DELETE FROM schedules WHERE name = $1", params![name])?;
            put_act(db, None, &act)
        };
        self.enter().await.writer.write(remove).await
    }
}
