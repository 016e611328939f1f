//! For each reason of a stop, the ways out that can work, the likeliest first.

use stepwell_rules::base::text::quote;
use stepwell_rules::base::units::{MAX_COUNT, Size, Span};

use stepwell_rules::run::{Exhausted, Reason};

use crate::control::shapes::Choice;
use crate::control::{Report, StepReport};

pub fn meaning(reason: Reason) -> &'static str {
    match reason {
        Reason::Error => "a step gave an error",
        Reason::Trap => "a step's code trapped",
        Reason::BadInput => "a step's input is wrong",
        Reason::BadOutput => "a step's output is wrong",
        Reason::Denied => "a step was denied",
        Reason::OutOfFuel => "a step ran out of fuel",
        Reason::Timeout => "a step timed out",
        Reason::Memory => "a step ran out of memory",
        Reason::Limit => "a step passed a cap of the host",
        Reason::Budget => "a budget is used up",
        Reason::Crashed => "a round keeps losing its worker",
        Reason::InDoubt => "a write may or may not have happened",
        Reason::Resolved => "nothing is in doubt any more",
        Reason::Restored => "the store is a backup",
        Reason::Deadlock => "calls wait for each other's `once` values",
        Reason::Diverged => "a step did not repeat what its ledger holds",
        Reason::Precondition => "the world is not as a step requires",
        Reason::LeaseExpired => "a lease has expired",
        Reason::MissingSecret => "a secret is missing",
        Reason::Shortage => "the machine ran short",
    }
}

pub fn choices(report: &Report, reason: Reason, step: &StepReport) -> Vec<Choice> {
    if let Some((key, run)) = step.once_key.zip(step.reused_from.as_ref()) {
        return vec![
            Choice::new("show", run, "--full", "see what that run has written"),
            report.choice("skip", &step.path, "if that will do; then resume"),
            Choice::new("once forget", &key.short(), "", "to let this step write too; then resume"),
        ];
    }
    // A check that the host has stopped passes its reason on to its step.
    let is_its_check = |other: &&StepReport| {
        other.role.is_check() && other.parent == Some(step.number) && other.reason == Some(reason)
    };
    let culprit = report.steps.iter().rfind(is_its_check).unwrap_or(step);

    let resume = |flags: &str, why: &str| Some(report.choice("resume", flags, why));
    let restart = |path: &str, why: &str| resume(&format!("--restart {path}"), why);
    let skip = Some(report.choice("skip", &step.path, "drop the step, then resume"));
    let amend_for = |why| resume(&format!("--amend {}", quote(&report.plan.file)), why);
    let amend = amend_for("once the plan is corrected");
    let swap = culprit.task.as_ref().and_then(|task| {
        let plugin = format!("{}={}", task.plugin, report.plan.plugin_files.get(&task.plugin)?);
        resume(&format!("--plugin {}", quote(&plugin)), "once the plugin is mended")
    });
    let limits = culprit.limits;
    let writes = || report.effects.iter().rev().filter(|effect| effect.write && !effect.set_aside);
    let answer = writes().find(|write| write.lacks_answer).map(|write| {
        let flags = format!("{} --done --body TEXT", write.key.short());
        report.choice("resolve", &flags, "if a step lacks that write's answer; then resume")
    });
    let was_refused =
        writes().find(|write| write.step == step.path).is_some_and(|write| write.is_error);
    let new_keys = restart(
        &step.path,
        "if the target gives that answer for ever; --dry-run lists what may repeat",
    );
    let choices = match reason {
        Reason::OutOfFuel => vec![
            resume(&format!("--fuel {}", times(limits.fuel, 10)), "if it was not stuck"),
            swap,
            skip,
        ],
        Reason::Memory => vec![
            resume(&format!("--memory {}", Size(times(memory_asked(culprit), 4))), "give it more"),
            swap,
            skip,
        ],
        Reason::Timeout => {
            vec![resume(&format!("--timeout {}", Span(limits.timeout * 4)), "give it longer"), skip]
        }
        Reason::Budget => match Exhausted::in_data(step.data.as_ref()) {
            Some(Exhausted::Budget(key)) => {
                vec![resume(&larger_budget(&key, report), "give it more")]
            }
            meter => {
                let is_daily = meter == Some(Exhausted::Meter("per-day".to_owned()));
                let tomorrow = resume("", "after midnight in UTC").filter(|_| is_daily);
                vec![amend_for("once the cap is raised; add --var if it is a var"), tomorrow]
            }
        },
        Reason::MissingSecret => vec![resume("", "once the secret is set")],
        Reason::Shortage => vec![resume("", "once the machine has room")],
        Reason::Deadlock => {
            vec![skip, resume("", "once another call in the circle is skipped or cancelled")]
        }
        Reason::InDoubt | Reason::Resolved | Reason::Restored => {
            return resume("", "go on").into_iter().collect();
        }
        Reason::Error => vec![
            resume("", "try again; writes that were made are not sent again"),
            new_keys.filter(|_| was_refused),
            answer,
            amend,
            swap,
            skip,
        ],
        Reason::Trap | Reason::Crashed => {
            vec![resume("", "try again; writes that were made are not sent again"), swap, skip]
        }
        Reason::BadInput => vec![answer, amend, skip],
        Reason::BadOutput if culprit.task.as_ref().is_some_and(|task| task.output.is_some()) => {
            vec![answer, amend, swap, skip]
        }
        Reason::BadOutput => vec![swap.or(amend), skip],
        Reason::Limit => vec![swap, amend, skip],
        Reason::Diverged => {
            vec![restart(&step.path, "begin the round afresh; its writes may repeat"), swap, skip]
        }
        Reason::Denied => vec![resume("", "ask for approval again"), amend, skip],
        Reason::Precondition => vec![
            resume("", "check again, once the cause is gone"),
            resume("--force", "go on without the check"),
            skip,
        ],
        Reason::LeaseExpired => {
            let expired =
                report.leases.iter().find(|lease| lease.is_breached && lease.can_be_retaken);
            let retake = expired.and_then(|lease| {
                restart(&lease.step, "have it taken again; that step's writes may repeat")
            });
            vec![retake, resume("--force", "go on without the lease")]
        }
    };
    let last =
        [report.choice("logs", "", "see what led here"), report.choice("cancel", "", "give up")];
    choices.into_iter().flatten().chain(last).collect()
}

fn times(amount: u64, factor: u64) -> u64 {
    amount.max(1).saturating_mul(factor).min(MAX_COUNT)
}

/// At least the step's limit, but a plugin may need far more than that even to start.
fn memory_asked(step: &StepReport) -> u64 {
    let asked =
        step.data.as_ref().and_then(|data| data.part().approximate().get("asked")?.as_u64());
    step.limits.memory.max(asked.unwrap_or(0) / 2)
}

fn larger_budget(key: &str, report: &Report) -> String {
    let (budget, used) = (report.budget, report.summary.totals.used);
    let (bound, used) = match key {
        "rounds" => (budget.rounds, used.rounds),
        "effects" => (budget.effects, used.effects),
        _ => (budget.fuel, used.fuel),
    };
    format!("--run-budget {key}={}", times(bound.unwrap_or(0).max(used), 2))
}
