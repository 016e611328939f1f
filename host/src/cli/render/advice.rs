//! The commands that lead on from where a run stands.

use super::{Shell, table};
use crate::base::units::{MAX_COUNT, Size, Span};
use crate::control::{Report, StepReport};
use crate::run::{EffectStatus, Reason, Status};

pub fn advice(report: &Report, shell: &Shell) -> String {
    let summary = &report.summary;
    let option = |verb: &str, rest: &str, why: &str| {
        [shell.command(verb, &summary.handle, rest), why.to_owned()]
    };
    let resume = |rest: &str, why: &str| option("resume", rest, why);
    let cancel = option("cancel", "", "give up");
    let next = |options: &[[String; 2]]| format!("Next:\n{}", table("  ", options.to_vec()));

    let doubt =
        report.effects.iter().find(|effect| effect.write && effect.status == EffectStatus::InDoubt);
    let resolve = doubt.map(|effect| {
        let resolve =
            |flag: &str, why| option("resolve", &format!("{} {flag}", effect.key.short()), why);
        let mut options = vec![resolve("--done", "it happened")];
        if summary.status == Status::Cancelled {
            options.push(resolve("--fail", "it did not"));
        } else {
            options.push(resolve("--resend", "it did not"));
            options.push(resolve("--fail", "it did not; give the step an error"));
        }
        format!("Look at the target, then one of:\n{}", table("  ", options))
    });

    let troubled =
        report.steps.iter().find(|step| step.reason.is_some() && step.reason == summary.reason);
    match (summary.status, summary.reason.zip(troubled)) {
        (Status::Done, _) => String::new(),
        (Status::Cancelled, _) => {
            let all = || next(&[option("show", "--full", "all that it did; nothing is undone")]);
            resolve.unwrap_or_else(all)
        }
        (_, Some((Reason::InDoubt, _))) => resolve.unwrap_or_else(|| next(&[resume("", "go on")])),
        (_, Some((reason, step))) => {
            let (flags, why) = remedy(reason, step, report);
            next(&[resume(&flags, why), option("logs", "", "see what led here"), cancel])
        }
        (Status::Paused | Status::Blocked | Status::Failed, None) if resolve.is_some() => {
            next(&[resume("", "go on; it asks about a write in doubt that it cannot settle")])
        }
        (Status::Paused | Status::Blocked | Status::Failed, None) => next(&[resume("", "")]),
        _ if summary.worker.is_some() => next(&[option("wait", "", ""), option("pause", "", "")]),
        (
            Status::Queued
            | Status::Running
            | Status::Waiting
            | Status::Pausing
            | Status::Cancelling,
            None,
        ) => next(&[
            resume("", "execute it here"),
            [shell.plain("worker"), "execute all such runs".to_owned()],
        ]),
    }
}

/// The flags with which `resume` may get past a stop, and what they do.
fn remedy(reason: Reason, step: &StepReport, report: &Report) -> (String, &'static str) {
    let times = |amount: u64, factor: u64| amount.max(1).saturating_mul(factor).min(MAX_COUNT);
    let limits = step.limits;
    match reason {
        Reason::OutOfFuel => (format!("--fuel {}", times(limits.fuel, 10)), "if it was not stuck"),
        Reason::Memory => (format!("--memory {}", Size(times(limits.memory, 4))), "give it more"),
        Reason::Timeout => (format!("--timeout {}", Span(limits.timeout * 4)), "give it longer"),
        Reason::Budget => {
            let (budget, used) = (report.budget, report.summary.totals.used);
            let bounds = [
                ("rounds", budget.rounds, used.rounds),
                ("effects", budget.effects, used.effects),
                ("fuel", budget.fuel, used.fuel),
            ];
            let is_named =
                |key: &str| step.message.as_ref().is_some_and(|message| message.contains(key));
            let raise = |&(key, bound, used): &(&str, Option<u64>, u64)| {
                is_named(key).then(|| {
                    format!("--run-budget {key}={}", times(bound.unwrap_or(0).max(used), 2))
                })
            };
            (bounds.iter().find_map(raise).unwrap_or_default(), "give it more")
        }
        Reason::MissingSecret => (String::new(), "once the secret is set"),
        Reason::Error | Reason::Trap | Reason::Crashed | Reason::InDoubt => {
            (String::new(), "try again; no write is repeated")
        }
        Reason::BadInput | Reason::BadOutput | Reason::Limit | Reason::Diverged => {
            (String::new(), "try again, with the same plan and plugin")
        }
    }
}
