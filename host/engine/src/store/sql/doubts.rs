//! The writes in doubt that a `confirm` looks into, and single effects in full.

use anyhow::Result;
use stepwell_rules::effect::{Answer, Impact};
use stepwell_rules::run::{Doubt, Effect, EffectId};

use super::db::{Db, RunSeq, params};
use super::progress::put_effect;

pub fn first(db: &dyn Db, run: RunSeq, step: u32) -> Result<Option<Doubt>> {
    let sql = format!(
        "SELECT * FROM effects {} WHERE run = $1 AND unsettled AND step = $2 AND write AND NOT aside
         ORDER BY round, ordinal LIMIT 1",
        db.indexed_by("effects_unsettled")
    );
    let Some(write) = db.optional::<Effect>(&sql, params![run, step])? else { return Ok(None) };
    let may_still_be_sent =
        write.sender.as_ref().map_or(Ok(false), |sender| db.may_wake(sender))?;
    Ok(Some(Doubt { write: write.into(), may_still_be_sent }))
}

pub fn confirm(
    db: &dyn Db,
    run: RunSeq,
    id: EffectId,
    take: u32,
    found: Option<(Answer, Impact)>,
) -> Result<()> {
    let Some(mut write) = effect(db, run, id)?.filter(Effect::is_unsettled) else { return Ok(()) };
    write.confirm(found, take);
    put_effect(db, run, &write)
}

pub fn effect(db: &dyn Db, run: RunSeq, id: EffectId) -> Result<Option<Effect>> {
    let sql = "SELECT * FROM effects WHERE (run, step, round, ordinal, generation) = ($1, $2, $3, $4, $5)";
    db.optional(sql, params![run, id.step, id.round, id.ordinal, id.generation])
}
