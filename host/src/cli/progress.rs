//! Progress on stderr: a live bar on a terminal, and plain lines in a pipe.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use parking_lot::Mutex;
use stepwell_engine::Report;
use stepwell_engine::operator::StepReport;
use stepwell_engine::os::clock;
use stepwell_rules::base::text;
use stepwell_rules::base::units::Span;

use stepwell_rules::run::{Awaited, RunId, Step, StepStatus, Wait};

use super::out;
use super::render::{self, Shell};
use super::screen::Screen;

/// A long step reports its round in a pipe no more often than this.
const LINE_INTERVAL: Duration = Duration::from_secs(1);
const FRAME: Duration = Duration::from_millis(100);
const MOST_FRAMES_A_SECOND: u8 = 20;

pub struct Progress {
    /// Hidden unless stderr is a terminal.
    bar: ProgressBar,
    /// The steps under way: what each is doing, and when a line last said so.
    active: Mutex<BTreeMap<String, (String, Instant)>>,
    /// The one run whose steps are shown.
    run: Option<Shown>,
}

struct Shown {
    id: RunId,
    handle: String,
    shell: Shell,
}

impl Progress {
    /// Counts up to `total` of `unit`.
    pub fn new(total: u64, unit: &str) -> Self {
        let template =
            format!("{{spinner:.cyan}} {{pos}}/{{len}} {unit}  {{elapsed}}  {{wide_msg}}");
        let style = ProgressStyle::with_template(&template)
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(total).with_style(style);
        if !bar.is_hidden() {
            let screen = Box::new(Screen::default());
            bar.set_draw_target(ProgressDrawTarget::term_like_with_hz(
                screen,
                MOST_FRAMES_A_SECOND,
            ));
            tokio::spawn(keep_turning(bar.clone()));
        }
        Self { bar, active: Mutex::default(), run: None }
    }

    /// Shows a run's steps, starting with those that are waiting already.
    pub fn of_run(report: &Report, shell: Shell) -> Self {
        let summary = &report.summary;
        let undos = report.plan.steps.iter().filter(|step| step.undo.is_some()).count() as u64;
        let total = if summary.undo.is_some() { undos } else { summary.totals.steps.into() };
        let run = Some(Shown { id: summary.id, handle: summary.handle.clone(), shell });
        let progress = Self { run, ..Self::new(total, "steps") };
        progress.advance(report.finished_steps as u64);
        let waiting = report.current_steps().filter(|step| step.waits_for.is_some());
        waiting.for_each(|step| progress.show(step));
        progress
    }

    pub fn advance(&self, count: u64) {
        self.bar.inc(count);
    }

    /// Sets both numbers. In a pipe, it says them at each tenth of the way.
    pub fn reach(&self, done: usize, total: usize, unit: &str) {
        self.bar.set_length(total as u64);
        self.bar.set_position(done as u64);
        if self.bar.is_hidden() && done.is_multiple_of(total.div_ceil(10).max(100)) {
            out::note(format_args!("{done} of {total} {unit}"));
        }
    }

    /// Prints a line that stays.
    pub fn note(&self, line: &str) {
        self.above(|| out::note(line));
    }

    /// Lets `print` write to the terminal without tearing the bar.
    pub fn above<T>(&self, print: impl FnOnce() -> T) -> T {
        self.bar.suspend(print)
    }

    pub fn step(&self, step: &Step) {
        // A check is news only through what becomes of its step, and a claim through its answer.
        let is_news = !step.role.is_check() && step.wait != Some(Wait::Once(None));
        // Items are counted by their step, unless they need a person.
        let needs_person = step.status.is_trouble()
            || matches!(step.awaits(), Some(Awaited::Approval | Awaited::Signal | Awaited::Lane));
        if step.role.is_item() && !needs_person {
            self.active.lock().remove(&step.path);
            return;
        }
        if let Some(run) = self.run.as_ref().filter(|_| is_news) {
            self.show(&StepReport::of(run.id, step.clone()));
        }
    }

    fn show(&self, step: &StepReport) {
        let mut active = self.active.lock();
        let doing = doing(step);
        let is_under_way =
            matches!(step.status, StepStatus::Queued | StepStatus::Running | StepStatus::Waiting);
        let sleeps_long = step.wake_at.is_some_and(|time| time - clock::now() >= LINE_INTERVAL);
        let previous = active.get(&step.path);
        let is_due = previous.is_none_or(|(_, told)| told.elapsed() >= LINE_INTERVAL);
        let is_change = previous.is_none_or(|(before, _)| *before != doing);
        let needs_operator = matches!(
            step.waits_for,
            Some(Awaited::Approval | Awaited::Signal | Awaited::Lane | Awaited::Once)
        );
        let is_lasting = !is_under_way || step.message.is_some() || (needs_operator && is_change);
        let is_news = is_lasting || (self.bar.is_hidden() && (is_due || sleeps_long));
        if is_news {
            self.note(&format!("{}: {doing}", text::escape(&render::title(step))));
            if let Some(Shown { handle, shell, .. }) = self.run.as_ref().filter(|_| needs_operator)
            {
                render::wait_advice(step, handle, shell)
                    .iter()
                    .for_each(|advice| self.note(advice));
            }
        }

        let told = active
            .remove(&step.path)
            .filter(|_| !is_news)
            .map_or_else(Instant::now, |(_, told)| told);
        if is_under_way {
            active.insert(step.path.clone(), (doing, told));
        }
        self.advance((step.status.is_finished() && step.parent.is_none()).into());
        if !self.bar.is_hidden() {
            let shown: Vec<_> = active
                .iter()
                .take(8)
                .map(|(path, (doing, _))| format!("{path}: {doing}"))
                .collect();
            self.bar.set_message(shown.join("; "));
        }
    }

    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }
}

/// The bar's own ticker would take a thread, and panic if it got none.
async fn keep_turning(bar: ProgressBar) {
    while !bar.is_finished() {
        bar.tick();
        tokio::time::sleep(FRAME).await;
    }
}

fn doing(step: &StepReport) -> String {
    // Rounded up to a tenth of a second, since the commit has used a moment of it.
    let left = (step.wake_at.unwrap_or_default() - clock::now()).as_millis() as u64;
    let wait = Span(Duration::from_millis(left.next_multiple_of(100)));
    match (step.reason, &step.message, step.waits_for) {
        (Some(reason), ..) => format!("{} ({reason})", step.status),
        _ if let Some(counts) = step.items => match step.status {
            StepStatus::Waiting => render::items(counts),
            status => format!("{status}, {}", render::items(counts)),
        },
        _ if let Some(run) = &step.reused_from => {
            text::escape(&format!("done, reused from run {run}")).into_owned()
        }
        (_, Some(message), _) if step.status == StepStatus::Done => {
            format!("failed, which is optional: {}", text::escape(&text::clip(message, 200)))
        }
        (.., Some(Awaited::Calls)) => "waiting for its tool calls".to_owned(),
        (.., Some(Awaited::Confirm)) => {
            format!("has a write in doubt, which its `confirm` looks for in {wait}")
        }
        (_, Some(message), _) => {
            let why = text::clip(message.lines().next().unwrap_or_default(), 200);
            format!("retry {} in {wait}: {}", step.retries, text::escape(&why))
        }
        (.., Some(Awaited::Timer)) => format!("waiting {wait}"),
        (.., Some(_)) => text::escape(&format!("waiting {}", render::awaited(step))).into_owned(),
        _ if step.status == StepStatus::Running && step.rounds > 0 => {
            format!("running round {}", step.rounds)
        }
        _ => step.status.to_string(),
    }
}
