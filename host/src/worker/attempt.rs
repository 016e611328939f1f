//! From a launch to its report: the plugin, the schemas, the gate and the sandbox put together.

use anyhow::Result;

use crate::ledger::{Leash, LiveGate, RunLink, Staging, StopSignal};
use crate::run::{Attempt, Ending, Launch, Reason, Trouble};
use crate::sandbox::{LoadError, Sandbox, referee};

/// Makes one attempt. An error means that the store has failed or the run has changed hands.
pub async fn attempt(
    sandbox: &Sandbox,
    link: &RunLink,
    launch: &Launch,
    lane_stop: StopSignal,
) -> Result<Attempt> {
    let staging = link.outside.stage(launch).await?;
    let launch = match &staging {
        Staging::AsLaunched => launch,
        Staging::Recorded(recorded) => recorded,
        Staging::Omitted(ending) => return Ok(ending.clone().into()),
    };
    let task = &launch.task;
    let stopped = |reason, message: String| Ending::Stopped(Trouble::new(reason, message));
    let mut leash = Leash::new([link.notices.stop.clone(), lane_stop], launch.limits.timeout);

    let plugin = match leash
        .off_the_clock(sandbox.load(launch.plugin, link.store.plugin(launch.plugin)))
        .await
    {
        None => return Ok(Ending::Interrupted.into()),
        Some(Ok(plugin)) => plugin,
        Some(Err(LoadError::Unavailable(error))) => return Err(error),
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
        match leash.off_the_clock(referee::check(&export.input, input, misfit)).await.transpose()? {
            None => return Ok(Ending::Interrupted.into()),
            Some(Some(trouble)) => return Ok(Ending::Stopped(trouble).into()),
            Some(None) => {}
        }
    }

    let Some(_seat) = leash.off_the_clock(plugin.seat()).await else {
        return Ok(Ending::Interrupted.into());
    };
    let gate = LiveGate::open(link, launch, &leash).await?;
    let mut attempt = plugin.attempt(link.run, launch, gate, &leash).await?;
    if let Ending::Done(output) = &attempt.ending {
        let misfit = |how| {
            Trouble::new(
                Reason::BadOutput,
                format!("the output does not fit the schema of {}: {how}", task.uses()),
            )
        };
        // A stop does not throw a finished round away for a check that is quick.
        let check = referee::check(&export.output, output, misfit);
        let verdict = if export.output.is_quick_for(output) {
            Some(check.await)
        } else {
            leash.off_the_clock(check).await
        };
        match verdict.transpose()? {
            None => (attempt.ending, attempt.fuel) = (Ending::Interrupted, 0),
            Some(Some(trouble)) => attempt.ending = Ending::Stopped(trouble),
            Some(None) => {}
        }
    }
    Ok(Attempt { ending: link.outside.review(launch, attempt.ending).await?, ..attempt })
}
