//! Progress on stderr: a live bar on a terminal, and plain lines in a pipe.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use super::out;
use crate::base::units::Span;
use crate::base::{Timestamp, text};
use crate::run::{Step, StepStatus};

/// A long step reports its round in a pipe no more often than this.
const LINE_INTERVAL: Duration = Duration::from_secs(1);
const FRAME: Duration = Duration::from_millis(100);

pub struct Progress {
    /// Hidden unless stderr is a terminal.
    bar: ProgressBar,
    /// The steps under way: what each is doing, and when a line last said so.
    active: Mutex<BTreeMap<String, (String, Instant)>>,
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
            bar.enable_steady_tick(FRAME);
        }
        Self { bar, active: Mutex::default() }
    }

    pub fn advance(&self, count: u64) {
        self.bar.inc(count);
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
        let mut active = self.active.lock();
        let doing = doing(step);
        let is_under_way =
            matches!(step.status, StepStatus::Queued | StepStatus::Running | StepStatus::Waiting);
        let sleeps_long = step.wake_at.is_some_and(|time| time - Timestamp::now() >= LINE_INTERVAL);
        let is_due = active.get(&step.path).is_none_or(|(_, told)| told.elapsed() >= LINE_INTERVAL);
        let is_lasting = !is_under_way || step.trouble.is_some();
        let is_news = is_lasting || (self.bar.is_hidden() && (is_due || sleeps_long));
        if is_news {
            self.note(&format!("{}: {doing}", step.path));
        }

        let told = active
            .remove(&step.path)
            .filter(|_| !is_news)
            .map_or_else(Instant::now, |(_, told)| told);
        if is_under_way {
            active.insert(step.path.clone(), (doing, told));
        }
        self.advance(step.status.is_finished().into());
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

fn doing(step: &Step) -> String {
    // Rounded up to a tenth of a second, since the commit has used a moment of it.
    let left = (step.wake_at.unwrap_or_default() - Timestamp::now()).as_millis() as u64;
    let wait = Span(Duration::from_millis(left.next_multiple_of(100)));
    match (step.status, &step.trouble) {
        (status, Some(trouble)) if status.is_trouble() => format!("{status} ({})", trouble.reason),
        (StepStatus::Queued | StepStatus::Waiting, Some(trouble)) => {
            let why = text::clip(trouble.message.lines().next().unwrap_or_default(), 200);
            format!("retry {} in {wait}: {}", step.retries, text::escape(&why))
        }
        (StepStatus::Waiting, None) => format!("waiting {wait}"),
        (StepStatus::Running, _) if step.round > 0 => format!("running round {}", step.round),
        (status, _) => status.to_string(),
    }
}
