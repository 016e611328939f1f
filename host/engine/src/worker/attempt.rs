//! From a launch to its report: the plugin, the schemas, the gate and the sandbox put together.

use anyhow::Result;
use stepwell_rules::run::{Attempt, Ending, Launch, Reason, Trouble};
use stepwell_sandbox::{LoadError, Sandbox, Share, short_of};

use super::running::Controls;
use crate::effect::Staging;
use crate::ledger::{Deadlines, LedgerGate, OwnedRun};

/// Makes one attempt. An error means that the store has failed or the run has changed hands.
pub async fn attempt(
    sandbox: &Sandbox,
    share: &Share,
    owned: &OwnedRun,
    launch: &Launch,
    Controls { lane_stop, may_act }: Controls,
) -> Result<Attempt> {
    let stops = [owned.notices.stop.clone(), lane_stop];
    let mut deadlines = Deadlines::new(stops, may_act, launch.limits.timeout);
    // The checkpoint that begins it may change its ledger.
    if launch.has_ledger() || owned.outside.watches_attempts() {
        deadlines.until_it_may_act().await;
    }
    let staging = owned.outside.stage(launch).await?;
    let with_history;
    let launch = match &staging {
        Staging::AsLaunched if launch.step.cue.catch_up.is_some() => {
            with_history =
                Launch { history: owned.store.history(owned.id, launch).await?, ..launch.clone() };
            &with_history
        }
        Staging::AsLaunched => launch,
        Staging::Recorded(recorded) => recorded,
        Staging::Omitted(ending) => {
            return Ok(Attempt { is_verbatim: true, ..ending.clone().into() });
        }
    };
    let task = &launch.task;
    let stopped = |reason, message: String| Ending::Stopped(Trouble::new(reason, message));

    let plugin = match deadlines
        .off_the_clock(sandbox.load(launch.plugin, owned.store.plugin(launch.plugin)))
        .await
    {
        None => return Ok(Ending::Interrupted.into()),
        Some(Ok(plugin)) => plugin,
        Some(Err(LoadError::Unavailable(error))) => return Err(error),
        Some(Err(LoadError::Shortage(shortage))) => {
            return Ok(short_of(shortage, &format!("loading the plugin `{}`", task.plugin)).into());
        }
        Some(Err(LoadError::Invalid(why))) => {
            return Ok(stopped(Reason::Trap, format!("the plugin `{}` {why}", task.plugin)).into());
        }
    };
    let export = match plugin.catalogue.usable(task) {
        Ok(export) => export,
        Err(why) => return Ok(stopped(Reason::Trap, why).into()),
    };
    if let Some(input) = launch.step.input.as_ref().filter(|_| launch.step.round == 0) {
        let misfit = |how| {
            Trouble::new(Reason::BadInput, format!("the input does not fit {}: {how}", task.uses()))
        };
        let check = sandbox.schemas.check(share, &export.input, input, misfit);
        match deadlines.off_the_clock(check).await.transpose()? {
            None => return Ok(Ending::Interrupted.into()),
            Some(Some(ending)) => return Ok(ending.into()),
            Some(None) => {}
        }
    }

    let Some(permit) = deadlines.off_the_clock(plugin.reserve(share)).await else {
        return Ok(Ending::Interrupted.into());
    };
    let gate = LedgerGate::live(owned, launch, &deadlines).await?;
    let mut attempt = plugin.attempt(share, owned.id, launch, gate).await?;
    drop(permit);
    if let Ending::Done(output) = &attempt.ending {
        let misfit = |how| {
            Trouble::new(
                Reason::BadOutput,
                format!("the output does not fit the schema of {}: {how}", task.uses()),
            )
        };
        // A stop does not throw a finished round away for a check that is quick.
        let check = sandbox.schemas.check(share, &export.output, output, misfit);
        let verdict = if export.output.is_quick_for(output) {
            Some(check.await)
        } else {
            deadlines.off_the_clock(check).await
        };
        match verdict.transpose()? {
            None => (attempt.ending, attempt.fuel) = (Ending::Interrupted, 0),
            Some(Some(ending)) => attempt.ending = ending,
            Some(None) => {}
        }
    }
    Ok(Attempt { ending: owned.outside.review(launch, attempt.ending).await?, ..attempt })
}
