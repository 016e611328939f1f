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
use super::lists::within;
use super::tx::Tx;
use super::value::{FromRow, Row, ToValue};
use super::{Store, keys, plans};
use crate::schedule::{Progress, Schedule, Terms};
use crate::store::KeyedRun;

/// A schedule's last run may be of a plan that it had before, so `within` holds for that too.
fn select(within: &str) -> String {
    format!(
        "SELECT *, (SELECT status FROM runs WHERE id = last_run AND {within}) AS last_status FROM schedules WHERE {within}"
    )
}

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
        let plans = self.plans().map(<[_]>::to_vec);
        let list = move |db: &dyn Db| {
            let mut values = Vec::new();
            let sql = format!("{} ORDER BY name", select(&within(db, &plans, &mut values)));
            let mut schedules: Vec<Schedule> = db.all(&sql, &values)?;
            for schedule in
                schedules.iter_mut().filter(|it| plans.is_some() && it.last_status.is_none())
            {
                schedule.last_run = None;
            }
            Ok(schedules)
        };
        self.enter().await.read(list).await
    }

    /// The schedules that may have a run to start by now, and when the next of the others ticks.
    pub async fn due_schedules(
        &self,
        now: Timestamp,
    ) -> Result<(Vec<Schedule>, Option<Timestamp>)> {
        let look = move |db: &dyn Db| {
            let due = format!("{} AND (next_at <= $1 OR is_owing) ORDER BY name", select("TRUE"));
            let next = "SELECT min(next_at) FROM schedules WHERE next_at > $1";
            Ok((db.all(&due, params![now])?, db.one(next, params![now])?))
        };
        self.enter().await.read(look).await
    }

    /// Creates a schedule, or gives one other terms. That keeps its pause and its progress, and
    /// also a tick that is due. Gives `false` if the name is that of a schedule out of reach.
    pub async fn set_schedule(
        &self,
        name: String,
        (plan, plugins): (Arc<Plan>, Vec<(Digest, Bytes)>),
        terms: Terms,
        next_at: Timestamp,
        act: Act,
    ) -> Result<bool> {
        let reached = self.plans().map(<[_]>::to_vec);
        let set = move |&mut Tx { db, .. }: &mut Tx<'_>| {
            let (plan, progress) = (plans::keep(db, &plan, &plugins)?, Progress::default());
            let mut values: Vec<&dyn ToValue> =
                vec![&name, &next_at, &plan, &progress, &terms, &act.at, &terms.plan_name];
            let sql = format!("INSERT INTO schedules AS old VALUES ($1, 0, $2, FALSE, NULL, $3, $4, $5, $7)
                 ON CONFLICT (name) DO UPDATE SET revision = old.revision + 1, plan = $3, terms = $5, plan_name = $7,
                     next_at = CASE WHEN old.next_at IS NULL OR old.next_at <= $6 THEN old.next_at ELSE $2 END
                 WHERE {}", within(db, &reached, &mut values).replace("plan_name", "old.plan_name"));
            let is_set = db.execute(&sql, &values)? > 0;
            is_set.then(|| put_act(db, None, &act)).transpose().map(|_| is_set)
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
