//! Stepwell inside another program: one run is started, paused, resumed, signalled and awaited.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use stepwell_engine::{
    Helper, HelperAllocator, Json, Location, Settings, Signal, Status, Stepwell, WorkerOptions,
};

const PLAN: &str = r#"
[grants.release]
command = ["sh", "-c", 'echo "released $0 with $TOKEN"']
args = '[\w.]+'
env = { TOKEN = "${secret.RELEASE}" }

[[steps]]
id = "review"
uses = "std.await-signal"
with = { name = "reviewed" }

[[steps]]
id = "release"
uses = "std.command"
with = { grant = "release", args = ["${input.version}"] }
grants = ["release"]
"#;

const BUDGET: Duration = Duration::from_secs(30);

// Optional: with it, a helper that runs out of memory says so.
#[global_allocator]
static ALLOCATOR: HelperAllocator = HelperAllocator;

fn main() -> Result<()> {
    let helper = stepwell_engine::run_helper_if_asked();
    tokio::runtime::Runtime::new()?.block_on(release(helper))
}

async fn release(helper: Helper) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut settings = Settings::new(helper);
    settings.secrets = Arc::new(|name| match name {
        "RELEASE" => Ok("from-the-vault-4711".to_owned()),
        _ => Err(format!("the vault has no {name}")),
    });
    let stepwell = Stepwell::open(Location::Folder(folder.path().join("store")), settings).await?;

    let worker = stepwell.worker(WorkerOptions::default()).await?;
    let serving = tokio::spawn({
        let worker = worker.clone();
        async move { worker.serve(false).await }
    });

    let path = folder.path().join("release.toml");
    let plan = stepwell.loader().load_plan_text(&path, PLAN, &[]).await?;
    let input = Json::parse(r#"{"version": "1.2.0"}"#)?;
    let id = stepwell.start(&plan, &input, Some("release-1.2.0")).await?.id;
    stepwell.wait_until(id, |run| run.waits_for.is_some()).await?;

    // The outer error is the store's, and the inner one is an objection to the act.
    stepwell.pause(id, BUDGET).await??;
    ensure!(stepwell.summary(id).await?.status == Status::Paused);
    stepwell.resume(id).await??;

    let signal = Signal { name: "reviewed".to_owned(), payload: Json::null() };
    stepwell.signal(id, signal, None).await??;
    let run = stepwell.wait(id).await?;
    ensure!(run.status == Status::Done, "the run is {}: {:?}", run.status, run.message);

    let output = run.output.unwrap_or_else(Json::null);
    println!("{}", output.as_str());
    ensure!(output.as_str().contains("released 1.2.0 with"));
    ensure!(!output.as_str().contains("4711"), "the secret is in the output");

    worker.drain(BUDGET);
    serving.await?
}
