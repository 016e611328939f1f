//! A grant's `meter`: nothing is sent once a cap is reached, and every answer is counted.

use stepwell_rules::base::text;
use stepwell_rules::effect::{Answer, Call, Meter};
use stepwell_rules::run::{Change, Exhausted, Level, Reason, Trouble};
use stepwell_sandbox::{Halt, clock};

use super::owned_run::OwnedRun;
use super::pending::PendingChanges;

fn meter_of<'a>(run: &'a OwnedRun, call: &Call) -> Option<&'a Meter> {
    run.plan.grants.get(&call.grant)?.meter()
}

/// What a call costs is known only from its answer, so those in flight may pass a cap.
pub async fn test(run: &OwnedRun, call: &Call) -> Result<(), Halt> {
    let Some(&Meter { per_run, per_day, .. }) = meter_of(run, call) else { return Ok(()) };
    let (grant, readings) = (&call.grant, run.store.meters(run.id, clock::now()).await?);
    let used = readings.get(grant).copied().unwrap_or_default();
    for (key, cap, used) in [("per-run", per_run, used.run), ("per-day", per_day, used.day)] {
        if let Some(cap) = cap.filter(|cap| used >= *cap) {
            let message = format!(
                "the meter of the grant `{grant}` is at {used}, and its cap is {key} = {cap}"
            );
            return Err(Trouble::new(Reason::Budget, message)
                .because(&Exhausted::Meter(key.to_owned()))
                .into());
        }
    }
    Ok(())
}

/// Counts an answer with the next commit, and says whether it cost anything.
pub fn count(
    run: &OwnedRun,
    pending: &mut PendingChanges<'_>,
    call: &Call,
    answer: &Answer,
) -> bool {
    let Some((meter, (report, is_success))) = meter_of(run, call).zip(answer.metered_part()) else {
        return false;
    };
    let (grant, amount) = (call.grant.clone(), meter.amount_in(report));
    match amount {
        Some(amount) => pending.add([Change::Metered { grant, amount, at: answer.at }], 0),
        // A misspelt field would otherwise lift the cap, and nobody would know.
        None if is_success => {
            let fields = meter.fields.join("` or `");
            let warning = format!(
                "the meter of the grant `{grant}` has counted nothing: the answer has no number at `{fields}`"
            );
            let (run, step) = (run.id, pending.step());
            tracing::warn!(%run, step, "{}", text::escape(&warning));
            pending.log(Level::Warn, &warning);
        }
        None => {}
    }
    amount.is_some()
}
