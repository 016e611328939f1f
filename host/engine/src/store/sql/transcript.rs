//! What `transcript` asks for.

use anyhow::Result;
use stepwell_rules::run::{LogLine, RunId, Step};

use super::db::params;
use super::ids::seq;
use super::read::WITH_INPUTS;
use crate::store::Store;

impl Store {
    /// All steps of a run, without their inputs.
    pub async fn bare_steps(&self, id: RunId) -> Result<Vec<Step>> {
        let sql = "SELECT *, NULL AS input FROM steps WHERE run = $1 ORDER BY number";
        self.enter().await.read(move |db| db.all(sql, params![seq(db, id)?])).await
    }

    /// The calls that a step has made, in order.
    pub async fn calls(&self, id: RunId, caller: u32) -> Result<Vec<Step>> {
        let sql = format!(
            "SELECT steps.*, input FROM steps {WITH_INPUTS} WHERE steps.run = $1 AND parent = $2 ORDER BY number"
        );
        let children: Vec<Step> =
            self.enter().await.read(move |db| db.all(&sql, params![seq(db, id)?, caller])).await?;
        Ok(children.into_iter().filter(|step| step.role.is_call()).collect())
    }

    /// A step's warnings and errors.
    pub async fn warnings(&self, id: RunId, path: &str) -> Result<Vec<LogLine>> {
        let sql = "SELECT * FROM logs WHERE run = $1 AND step = $2 AND level IN ('warn', 'error') ORDER BY seq";
        let path = path.to_owned();
        self.enter().await.read(move |db| db.all(sql, params![seq(db, id)?, path])).await
    }
}
