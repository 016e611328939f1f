//! `stepwell resolve`.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, ensure};
use clap::{ArgGroup, Args};
use stepwell_engine::Stepwell;
use stepwell_engine::operator::{Fate, Finding, ResolveOptions, Resolved};
use stepwell_engine::os::{clock, files};
use stepwell_rules::base::caps::Caps;
use stepwell_rules::run::{Resolution, Status};

use super::resume::Resumer;
use crate::cli::context::{Context, Why};
use crate::cli::exit::Exit;
use crate::cli::select::{Filters, KEY, RUN};
use crate::cli::{out, render};

const UNCHANGED: &str = "Nothing was changed.";

#[derive(Args)]
#[command(group = ArgGroup::new("fate").required(true).args(["done", "resend", "fail", "from"]))]
#[command(group = ArgGroup::new("target").required(true).multiple(true).args(["run", "from", "status"]).args(Filters::FLAGS))]
pub struct ResolveArgs {
    #[arg(help = RUN, requires = "key", conflicts_with = "from", conflicts_with_all = Filters::FLAGS)]
    run: Option<String>,
    #[arg(help = KEY)]
    key: Option<String>,
    /// It happened: the step gets an answer, and nothing is sent
    #[arg(long)]
    done: bool,
    /// It did not happen: send it again, under the same key
    #[arg(long)]
    resend: bool,
    /// It did not happen: the step gets the error `failed`
    #[arg(long)]
    fail: bool,
    /// A number is the HTTP status or the exit status for --done [default: 200, or 0]; a word selects runs
    #[arg(long, value_delimiter = ',', value_parser = parse_status, conflicts_with = "from")]
    status: Vec<AnyStatus>,
    /// With --done, the body of the answer, or the command's stdout [default: empty]
    #[arg(long, value_name = "TEXT", conflicts_with_all = ["resend", "fail", "from"])]
    body: Option<String>,
    /// Take a verdict from each line of a file, like {"key": "71ab09c2", "as": "done", "status": 201}
    #[arg(long, value_name = "FILE", conflicts_with_all = Filters::FLAGS)]
    from: Option<PathBuf>,
    #[command(flatten)]
    filters: Filters,
    /// List what would be resolved or refused, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Then go on, here, with the runs that have no doubt left
    #[arg(long)]
    resume: bool,
    /// With --resume, leave those runs for a worker
    #[arg(long, requires = "resume")]
    detach: bool,
    #[command(flatten)]
    why: Why,
}

#[derive(Clone, Copy)]
enum AnyStatus {
    OfAnswer(u16),
    OfRun(Status),
}

fn parse_status(text: &str) -> Result<AnyStatus, String> {
    match text.starts_with(|c: char| c.is_ascii_digit()) {
        true => {
            text.parse().map(AnyStatus::OfAnswer).map_err(|_| "give a status like 201".to_owned())
        }
        false => text.parse().map(AnyStatus::OfRun),
    }
}

impl ResolveArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let options =
            ResolveOptions { is_dry_run: self.dry_run, corrects_before: Some(clock::now()) };
        let (resolution, statuses) = self.resolution_and_statuses()?;
        let stepwell = context.open_to_act(&self.why).await?;
        let resumer = match self.resume && !self.dry_run {
            true => Some(
                Resumer::new(context, stepwell.clone(), Default::default(), self.detach).await?,
            ),
            false => None,
        };
        if let Some((run, key)) = self.run.zip(self.key) {
            ensure!(statuses.is_none(), "with a run and a key, --status takes a number like 201");
            let id = stepwell.find(&run).await?;
            let verdict = stepwell.resolve_with(id, &[(key, resolution)], options).await?.remove(0);
            if self.dry_run {
                out::note(UNCHANGED);
            }
            return match resumer.filter(|_| verdict.is_ok()) {
                Some(resumer) => resumer.one(id).await,
                None => context.print_verdict(&stepwell, id, verdict).await,
            };
        }

        let verdicts = match &self.from {
            Some(file) => stepwell.verdicts_from(read_findings(file)?).await?,
            None => {
                ensure!(
                    statuses.is_some() || self.filters.is_given(),
                    "name a run and a key, or select runs as with --plan NAME or --all"
                );
                stepwell
                    .verdicts_on(self.filters.selection(statuses, &stepwell).await?, &resolution)
                    .await?
            }
        };
        let resolved = stepwell.resolve_all(verdicts, options).await?;
        finish(context, &stepwell, &resolved, resumer, self.dry_run).await
    }

    fn resolution_and_statuses(&self) -> Result<(Resolution, Option<Vec<Status>>)> {
        let (mut of_answer, mut of_runs) = (None, None);
        for &status in &self.status {
            match status {
                AnyStatus::OfAnswer(status) => {
                    ensure!(of_answer.replace(status).is_none(), "an answer has one --status")
                }
                AnyStatus::OfRun(status) => of_runs.get_or_insert_with(Vec::new).push(status),
            }
        }
        let fate = match (self.resend, self.fail) {
            (true, _) => Fate::Resend,
            (_, true) => Fate::Fail,
            _ => Fate::Done,
        };
        let resolution = fate.answered(of_answer, self.body.clone());
        Ok((
            resolution.map_err(|_| {
                anyhow!("a number for --status cannot be used with --resend or --fail")
            })?,
            of_runs,
        ))
    }
}

/// The result is the list of verdicts, or else that of the runs which have gone on.
async fn finish(
    context: &Context,
    stepwell: &Stepwell,
    resolved: &[Resolved],
    resumer: Option<Resumer<'_>>,
    is_dry_run: bool,
) -> Result<Exit> {
    let exit =
        if resolved.iter().any(|it| it.refusal.is_some()) { Exit::Refused } else { Exit::Ok };
    let mut text = if resolved.is_empty() {
        "no write in doubt is selected".to_owned()
    } else {
        render::resolved(resolved)
    };
    if is_dry_run {
        text = format!("{text}\n{UNCHANGED}");
    }
    let Some(resumer) = resumer else { return context.print(text, &resolved).map(|()| exit) };
    out::note(text);
    Ok(exit.max(resumer.many(stepwell.cleared_by(resolved).await?).await?))
}

fn read_findings(file: &Path) -> Result<Vec<Finding>> {
    let text = files::read_text(file, Caps::DEFAULT.input)?;
    let findings = serde_json::Deserializer::from_str(&text).into_iter().collect::<Result<_, _>>();
    findings.with_context(|| {
        format!(
            r#"each line of {} must be like {{"key": "71ab09c2", "as": "done"}}"#,
            file.display()
        )
    })
}
