//! What `replay`, `drill` and `doctor` have found.

use std::time::Duration;

use stepwell_engine::Summary;
use stepwell_engine::drill::{DrillReport, Fault, SlowRound, Tally};
use stepwell_engine::operator::{Diagnosis, Difference, Drilled, PlanHealth, Problem, Replay};
use stepwell_rules::base::text;
use stepwell_rules::base::units::Span;
use stepwell_rules::run::Status;

use super::audit::handle;
use super::count;
use super::table::{headed, paragraphs, table};

/// So many failures or writes are listed. The JSON has all.
const LISTED: usize = 20;

pub fn replay(Replay { rounds, differences, .. }: &Replay) -> String {
    let rounds = count(*rounds, "round");
    if differences.is_empty() {
        return format!("same: {rounds} came out as recorded");
    }
    let rows = differences.iter().flat_map(|Difference { step, round, message, .. }| {
        let places =
            [format!("{step}, round {round}")].into_iter().chain(std::iter::repeat(String::new()));
        places.zip(message.lines()).map(|(place, line)| [place, line.to_owned()])
    });
    format!(
        "different: {}; {rounds} came out as recorded\n{}",
        count(differences.len() as u64, "step"),
        table("  ", rows)
    )
}

pub fn drill(report: &DrillReport, run: &Summary) -> String {
    let DrillReport { cases, passed, possible_cases, seed, failures, needs_operator, .. } = report;
    let cell = |tally: Option<&Tally>| match tally {
        None => "-".to_owned(),
        Some(Tally { cases, passed }) if passed == cases => format!("{cases} ok"),
        Some(Tally { cases, passed }) => format!("{} of {cases} FAILED", cases - passed),
    };
    let rows = report.boundaries.iter().map(|row| {
        let [pause, crash, cancel, timeout, expiry] =
            Fault::ALL.map(|fault| cell(row.faults.get(&fault)));
        [row.boundary.clone(), pause, crash, cancel, timeout, expiry]
    });
    let failures = failures.iter().map(|failure| {
        [format!("{}: {}", failure.case, failure.message), format!("  {}", failure.command)]
    });
    let [writes, confirmed] = [needs_operator, &report.confirmed].map(|writes| {
        writes.iter().map(|write| [write.step.clone(), write.grant.clone(), write.summary.clone()])
    });

    let mut verdict = format!(
        "{}: {passed} of {}",
        if passed == cases { "passed" } else { "FAILED" },
        count(*cases as u64, "case")
    );
    if possible_cases > cases {
        verdict += &format!(", out of {possible_cases} with --seed {seed}");
    }
    if run.status != Status::Done {
        verdict += &format!(
            "; the run is {}, and only the rounds that it has ended were drilled",
            run.status
        );
    }
    let parts = [
        headed(["BOUNDARY", "PAUSE", "CRASH", "CANCEL", "TIMEOUT", "EXPIRY"], rows),
        listed(
            "Failures:",
            failures.len(),
            table("  ", failures.take(LISTED).flatten().map(|line| [line])),
        ),
        listed(
            "After a crash these writes need an operator, unless their grant can say `repeat = \"keyed\"` or their step gets a `confirm`:",
            writes.len(),
            table("  ", writes.take(LISTED)),
        ),
        listed(
            "These writes need no operator, since a `confirm` looks for them:",
            confirmed.len(),
            table("  ", confirmed.take(LISTED)),
        ),
        listed(
            "The run has not performed the undo of these steps; to drill that, drill a run that has:",
            report.undrilled_undos.len(),
            table("  ", report.undrilled_undos.iter().take(LISTED).map(|step| [step.clone()])),
        ),
        pause_budget(report),
        report.earlier_failure.map(earlier_failure).unwrap_or_default(),
        verdict,
    ];
    paragraphs(parts)
}

fn earlier_failure(Drilled { at, cases, passed, .. }: Drilled) -> String {
    format!(
        "The plan's verdict stays that of {at}, when {} of {cases} cases failed. It is replaced by a drill \
         of as many cases (--max-cases {cases}), or of all cases once the plan has changed.",
        cases - passed
    )
}

fn listed(heading: &str, all: usize, rows: String) -> String {
    match all {
        0 => String::new(),
        1..=LISTED => format!("{heading}\n{rows}"),
        _ => format!("{heading}\n{rows}\n  … and {} more; --json has all", all - LISTED),
    }
}

fn pause_budget(DrillReport { pause_budget: budget, .. }: &DrillReport) -> String {
    let span = |ms| Span(Duration::from_millis(ms));
    let row = |slow: &SlowRound| {
        let advice = match slow {
            SlowRound { outlasts_pause: true, .. } => {
                "a pause would leave one of its writes in doubt"
            }
            SlowRound { split: true, .. } => {
                "a pause would cut it; split it into rounds with `again`"
            }
            _ => "fits",
        };
        [
            format!("{}, round {}", slow.step, slow.round),
            format!("{} ms", slow.ms),
            advice.to_owned(),
        ]
    };
    let (whole, cut) = (span(budget.budget_ms), span(budget.cut_ms));
    format!(
        "The slowest rounds, against a pause of {whole} that cuts at {cut}:\n{}",
        table("  ", budget.slowest.iter().map(row))
    )
}

pub fn diagnosis(
    Diagnosis { store, unfinished_runs, plans, problems, warnings, .. }: &Diagnosis,
) -> String {
    let plan = |PlanHealth { plan, drill, days_ago }: &PlanHealth| {
        let when = match *days_ago {
            None => "never".to_owned(),
            Some(0) => "within a day".to_owned(),
            Some(days) => format!("{} ago", count(days, "day")),
        };
        [
            plan.clone(),
            when,
            drill
                .map(|drill| {
                    format!(
                        "{} of {} passed, out of {}",
                        drill.passed, drill.cases, drill.possible_cases
                    )
                })
                .unwrap_or_default(),
        ]
    };
    let problem = |Problem { run, message }: &Problem| match run {
        Some(_) => [format!("problem: run {}: {message}", handle(run.as_ref()))],
        None => [format!("problem: the store: {message}")],
    };
    let findings = warnings
        .iter()
        .map(|warning| [format!("warning: {warning}")])
        .chain(problems.iter().map(problem));
    let verdict = match problems.len() {
        0 if *unfinished_runs == 0 => {
            "ok: the store is sound, and has no unfinished run".to_owned()
        }
        0 => format!(
            "ok: the store is sound, and its {} can be resumed",
            count(*unfinished_runs as u64, "unfinished run")
        ),
        found => format!("FAILED: {}", count(found as u64, "problem")),
    };
    let store = format!("store: {}", text::escape(store));
    paragraphs([
        store,
        headed(["PLAN", "DRILLED", "CASES"], plans.iter().map(plan)),
        table("", findings),
        verdict,
    ])
}
