//! Executing runs in this process, for `run` and `resume`.

use std::collections::{BTreeSet, VecDeque};
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Error, Result};
use stepwell_engine::drill::live;
use stepwell_engine::operator::{Notifier, stop_request};
use stepwell_engine::{Started, Stepwell, Summary, Worker, WorkerOptions};
use stepwell_rules::base::text;
use stepwell_rules::run::{Change, Goal, RunId, Status, StopRequest, WorkerId};
use tokio::task::{JoinHandle, JoinSet};

use super::context::Context;
use super::exit::Exit;
use super::progress::Progress;
use super::signals::{Interrupt, Interrupts};
use super::{out, output, render};

/// A worker for the runs that this command names, and for no others.
pub struct Foreground {
    stepwell: Stepwell,
    worker: Arc<Worker>,
    interrupts: Interrupts,
    notifier: Notifier,
    /// Whether a signal has asked this process to end.
    is_interrupted: bool,
    /// Set once the run whose steps are to be shown is known.
    shown: Arc<OnceLock<Arc<Progress>>>,
    attending: VecDeque<(RunId, JoinHandle<Result<Summary>>)>,
    pauses: JoinSet<Result<()>>,
    /// The first error, which is reported once all runs have drained.
    failure: Option<Error>,
    /// Whether runs are paused and resumed between all of their rounds.
    is_drill: bool,
}

impl Foreground {
    /// From here on, a signal pauses instead of killing.
    pub async fn start(stepwell: &Stepwell) -> Result<Self> {
        Self::start_for(stepwell, false).await
    }

    /// The same, for the run of a live drill.
    pub async fn start_drill(stepwell: &Stepwell) -> Result<Self> {
        Self::start_for(stepwell, true).await
    }

    async fn start_for(stepwell: &Stepwell, is_drill: bool) -> Result<Self> {
        let shown = Arc::<OnceLock<Arc<Progress>>>::default();
        let progress = shown.clone();
        let observer = Box::new(move |_, change: &Change| {
            if let (Some(progress), Change::Step(step)) = (progress.get(), change) {
                progress.step(step);
            }
        });
        let options = WorkerOptions { patience: Duration::MAX, observer };
        let worker = if is_drill {
            live::worker(stepwell, options).await?
        } else {
            stepwell.worker(options).await?
        };
        Ok(Self {
            stepwell: stepwell.clone(),
            notifier: Notifier::start(worker.clone()),
            is_interrupted: false,
            worker,
            interrupts: Interrupts::catch()?,
            shown,
            attending: VecDeque::new(),
            pauses: JoinSet::new(),
            failure: None,
            is_drill,
        })
    }

    pub fn id(&self) -> &WorkerId {
        self.worker.id()
    }

    /// Stays with one run until it stops, and prints how it did.
    pub async fn one(self, context: &Context, run: Started) -> Result<Exit> {
        let stepwell = self.stepwell.clone();
        let summary = self.stay(context, run).await?;
        print_stop(context, &stepwell, run.id).await?;
        Ok(if run.owned_at.is_some() { summary.progress() } else { summary.outcome() }.into())
    }

    /// Stays with one run until it stops, and shows its steps meanwhile.
    pub async fn stay(mut self, context: &Context, run: Started) -> Result<Summary> {
        let report = self.stepwell.report(run.id, false).await?;
        out::note(render::introduction(&report.summary));
        let progress = Arc::new(Progress::of_run(&report, context.shell()));
        self.shown.get_or_init(|| progress.clone());
        self.attend(run);
        let stopped = self.next_stopped(&progress).await;
        progress.finish();
        self.close().await.map(|()| stopped.unwrap_or(report.summary))
    }

    /// Stays with many runs, and hands each to `print` once it and those before it have stopped.
    pub async fn many(
        mut self,
        context: &Context,
        runs: Vec<Started>,
        print: impl Fn(&Summary) -> Result<()>,
    ) -> Result<Exit> {
        let progress = Progress::new(runs.len() as u64, "runs");
        runs.into_iter().for_each(|run| self.attend(run));
        let (mut exit, mut first_unfinished, mut paused) = (Exit::Ok, None, BTreeSet::new());
        while let Some(summary) = self.next_stopped(&progress).await {
            if let Err(error) = progress.above(|| print(&summary)) {
                self.fail(error, &progress);
            }
            progress.advance(1);
            exit = exit.max(summary.progress().into());
            match summary.progress() {
                Status::Done => {}
                Status::Paused => paused.extend([summary.plan]),
                _ => first_unfinished = first_unfinished.or(Some(summary.handle)),
            }
        }
        progress.finish();
        let shell = context.shell();
        if let Some(handle) = first_unfinished {
            let show = shell.command("show", &handle, "");
            out::note(format_args!(
                "Not all runs are done. For why, and what to type next:\n  {show}"
            ));
        }
        for plan in paused {
            let resume = shell.command("resume --plan", &plan, "--status paused");
            out::note(format_args!("To go on with the paused runs:\n  {}", text::escape(&resume)));
        }
        self.close().await.map(|()| exit)
    }

    /// Waits for the runs' notifications, and gives the first error.
    async fn close(self) -> Result<()> {
        let Self { notifier, worker, mut interrupts, is_interrupted, failure, .. } = self;
        if is_interrupted || failure.is_some() {
            worker.leave(stop_request(Goal::HandBack, None, false));
        }
        finish_notifying(notifier, &worker, &mut interrupts).await;
        failure.map_or(Ok(()), Err)
    }

    fn attend(&mut self, run: Started) {
        let (stepwell, worker, is_drill) =
            (self.stepwell.clone(), self.worker.clone(), self.is_drill);
        let attend = async move {
            if is_drill {
                Box::pin(live::attend(&stepwell, &worker, run)).await
            } else {
                stepwell.attend(&worker, run).await
            }
        };
        self.attending.push_back((run.id, tokio::spawn(attend)));
    }

    /// Waits for the first of the attended runs to stop, and pauses them all on a signal or an
    /// error.
    /// To return early instead would drop their writes in flight.
    async fn next_stopped(&mut self, progress: &Progress) -> Option<Summary> {
        while let Some((_, first)) = self.attending.front_mut() {
            tokio::select! {
                stopped = first => {
                    self.attending.pop_front();
                    match stopped.map_err(Error::from).flatten() {
                        Ok(summary) => return Some(summary),
                        Err(error) => self.fail(error, progress),
                    }
                }
                interrupt = self.interrupts.next(Goal::Pause) => self.heed(&interrupt, progress),
                Err(error) = out::closed(), if self.failure.is_none() => self.fail(error, progress),
                Some(paused) = self.pauses.join_next() => {
                    // A pause goes through the store, and a hand-back stops the runs without it.
                    if let Err(error) = paused.map_err(Error::from).flatten() {
                        self.failure.get_or_insert(error);
                        self.worker.leave(stop_request(Goal::HandBack, None, true));
                    }
                }
                () = self.worker.overstayed() => break,
            }
        }
        None
    }

    fn heed(&mut self, &Interrupt { request, is_urgent }: &Interrupt, progress: &Progress) {
        progress.note(match is_urgent {
            false => "pausing: rounds in flight may finish; interrupt again to cut them",
            true => "pausing now: effects in flight may finish",
        });
        self.is_interrupted = true;
        self.pause_all(request, "(signal)");
    }

    fn fail(&mut self, error: Error, progress: &Progress) {
        if self.failure.is_none() && !self.attending.is_empty() {
            progress.note("pausing after an error: rounds in flight may finish");
            self.pause_all(stop_request(Goal::Pause, None, false), "(error)");
        }
        self.failure.get_or_insert(error);
    }

    fn pause_all(&mut self, request: StopRequest, cause: &'static str) {
        let unfinished = self.attending.iter().filter(|(_, task)| !task.is_finished());
        let (stepwell, ids) = (self.stepwell.clone(), unfinished.map(|(id, _)| *id).collect());
        self.pauses.spawn(async move { stepwell.stop_listed(ids, request, cause).await });
    }
}

/// Waits until a worker's notifications are sent, or a signal has had them left for another.
pub async fn finish_notifying(notifier: Notifier, worker: &Worker, interrupts: &mut Interrupts) {
    let mut finishing = pin!(notifier.finish());
    loop {
        tokio::select! {
            complaints = &mut finishing => return complaints.iter().for_each(|why| out::warning(why)),
            interrupt = interrupts.next(Goal::HandBack) => worker.leave(interrupt.request),
            () = worker.overstayed() => return,
        }
    }
}

/// Prints a run that has stopped. The result of one that is done is its output alone.
pub async fn print_stop(context: &Context, stepwell: &Stepwell, id: RunId) -> Result<()> {
    let report = stepwell.report(id, false).await?;
    let has_output = report.summary.output_bytes.is_some() && report.summary.undo.is_none();
    if !context.json && !has_output {
        return context.print_standing(&report);
    }
    out::note(render::standing(&report, &context.shell()));
    match context.json {
        true => output::in_report(stepwell, &report).await,
        false => output::alone(stepwell, &report).await,
    }
}

/// Prints one run of many.
pub fn print_line(context: &Context, summary: &Summary) -> Result<()> {
    if context.json { out::json(summary) } else { out::result(render::line(summary)) }
}
