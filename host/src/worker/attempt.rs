//! From a launch to its report: the plugin, the schemas, the gate and the sandbox put together.

use anyhow::Result;

use crate::ledger::{Leash, LiveGate, RunLink, Staging, StopSignal};
use crate::run::{Attempt, Ending, Launch, Reason, Trouble};
use crate::sandbox::{LoadError, Sandbox, Share, referee, short_of};

/// Makes one attempt. An error means that the store has failed or the run has changed hands.
pub async fn attempt(
    sandbox: &Sandbox,
    share: &Share,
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
        let check = referee::check(share, &export.input, input, misfit);
        match leash.off_the_clock(check).await.transpose()? {
            None => return Ok(Ending::Interrupted.into()),
            Some(Some(ending)) => return Ok(ending.into()),
            Some(None) => {}
        }
    }

    let Some(seat) = leash.off_the_clock(plugin.seat(share)).await else {
        return Ok(Ending::Interrupted.into());
    };
    let gate = LiveGate::open(link, launch, &leash).await?;
    let mut attempt = plugin.attempt(share, link.run, launch, gate, &leash).await?;
    drop(seat);
    if let Ending::Done(output) = &attempt.ending {
        let misfit = |how| {
            Trouble::new(
                Reason::BadOutput,
                format!("the output does not fit the schema of {}: {how}", task.uses()),
            )
        };
        // A stop does not throw a finished round away for a check that is quick.
        let check = referee::check(share, &export.output, output, misfit);
        let verdict = if export.output.is_quick_for(output) {
            Some(check.await)
        } else {
            leash.off_the_clock(check).await
        };
        match verdict.transpose()? {
            None => (attempt.ending, attempt.fuel) = (Ending::Interrupted, 0),
            Some(Some(ending)) => attempt.ending = ending,
            Some(None) => {}
        }
    }
    Ok(Attempt { ending: link.outside.review(launch, attempt.ending).await?, ..attempt })
}
