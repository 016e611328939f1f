//! From a launch to its report: the plugin, the schemas, the gate and the sandbox put together.

use anyhow::{Context, Result};

use crate::ledger::{Gate, Leash, RunLink};
use crate::plan::StepPlan;
use crate::run::{Attempt, Ending, Launch, Reason, Trouble};
use crate::sandbox::{LoadError, Sandbox};

/// Makes one attempt. An error means that the store has failed or the run has changed hands.
pub async fn attempt(sandbox: &Sandbox, link: &RunLink, launch: &Launch) -> Result<Attempt> {
    let StepPlan { plugin: name, export: step, .. } = &link.plan.steps[launch.position];
    let stopped = |reason, message: String| Ending::Stopped(Trouble::new(reason, message));

    // Compiling and waiting for a seat can be cut, but do not count against the round's timeout.
    let plugin = tokio::select! {
        biased;
        () = link.signal.cut() => return Ok(Ending::Interrupted.into()),
        loaded = sandbox.load(launch.plugin, link.store.plugin(launch.plugin)) => match loaded {
            Ok(plugin) => plugin,
            Err(LoadError::Unavailable(error)) => return Err(error),
            Err(LoadError::Invalid(why)) => {
                return Ok(stopped(Reason::Trap, format!("the plugin `{name}` {why}")).into());
            }
        },
    };
    let export = plugin.catalogue.exports.get(step);
    let export = export.with_context(|| format!("the plugin `{name}` has no step `{step}`"))?;
    if launch.step.round == 0
        && let Some(input) = &launch.step.input
        && let Err(mismatch) = export.input.check(input, &[])
    {
        let message = format!("the input does not fit {name}.{step}: {mismatch}");
        return Ok(stopped(Reason::BadInput, message).into());
    }

    let _seat = tokio::select! {
        biased;
        () = link.signal.cut() => return Ok(Ending::Interrupted.into()),
        seat = plugin.seat() => seat,
    };
    let leash = Leash::new(link.signal.clone(), launch.limits.timeout);
    let gate = Gate::open(link, launch, &leash).await?;
    let mut attempt = plugin.attempt(link.run, step, launch, gate, &leash).await?;
    if let Ending::Done(output) = &attempt.ending
        && let Err(mismatch) = export.output.check(output, &[])
    {
        let message = format!("the output does not fit the schema of {name}.{step}: {mismatch}");
        attempt.ending = stopped(Reason::BadOutput, message);
    }
    Ok(attempt)
}
