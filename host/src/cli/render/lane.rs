//! Lanes.

use stepwell_engine::operator::{LanePause, LaneReport, LaneStop};
use stepwell_rules::base::text::{self, quote};

use super::audit::handle;
use super::run::cell;
use super::standing::latency;
use super::table::{headed, table};
use super::{Shell, count};

pub fn lanes(lanes: &[LaneReport]) -> String {
    let row = |lane: &LaneReport| {
        [
            lane.name.clone(),
            state(lane),
            lane.limit.map(|limit| limit.to_string()).unwrap_or_default(),
            lane.running.to_string(),
            lane.waiting.to_string(),
            lane.recent_writes.to_string(),
            lane.last_write
                .as_ref()
                .map(|write| format!("{} {}", write.at, cell(&write.summary)))
                .unwrap_or_default(),
        ]
    };
    let heading = ["LANE", "STATE", "LIMIT", "RUNNING", "WAITING", "WRITES 1H", "LAST WRITE"];
    let pause = |name: &String, LanePause { run, at, actor, reason }: &LanePause| {
        let scope = run.as_ref().map_or("all runs".to_owned(), |run| handle(Some(run)));
        [name.clone(), scope, at.to_string(), actor.clone(), reason.clone().unwrap_or_default()]
    };
    let pauses = lanes.iter().flat_map(|lane| lane.pauses.iter().map(|one| pause(&lane.name, one)));
    let pauses =
        headed(["PAUSED", "FOR", "WHEN", "WHO", "WHY"], pauses.collect::<Vec<_>>().into_iter());
    format!("{}\n\n{pauses}", headed(heading, lanes.iter().map(row))).trim_end().to_owned()
}

/// One lane after an act on it, with the pauses that are left.
pub fn lane(lane: &LaneReport, shell: &Shell) -> String {
    let limit = lane.limit.map(|limit| format!(", limit {limit}")).unwrap_or_default();
    let headline = format!(
        "lane {}: {}{limit}; {} running, {} waiting",
        lane.name,
        state(lane),
        lane.running,
        lane.waiting
    );
    let lift = |LanePause { run, actor, at, reason }: &LanePause| {
        let handle = run.as_ref().map(|run| run.id.handle(run.name.as_deref()));
        let why = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        [resume(lane, handle.as_deref(), shell), format!("paused by {actor} at {at}{why}")]
    };
    format!("{}\n{}", text::escape(&headline), table("  ", lane.pauses.iter().map(lift)))
        .trim_end()
        .to_owned()
}

pub fn lane_stop(
    LaneStop { lane, pause, effects }: &LaneStop,
    run: Option<&str>,
    shell: &Shell,
) -> String {
    let scope = run.map(|run| format!(" for run {run}")).unwrap_or_default();
    let headline =
        format!("paused: lane {}{scope}, with {} waiting", lane.name, count(lane.waiting, "step"));
    let doubts = effects.iter().map(|listed| {
        let (effect, run) = (&listed.effect, handle(listed.run.as_ref()));
        [
            "in doubt".to_owned(),
            format!("{}  run {run}  {}  sent {}", effect.key.short(), effect.summary, effect.at),
        ]
    });
    let next = [
        [shell.command("effects --lane", &lane.name, "--writes"), "see what it did".to_owned()],
        [resume(lane, run, shell), "let it go on".to_owned()],
    ];
    let blocked = (!effects.is_empty()).then(|| {
        [
            shell.plain("list --status blocked"),
            "then find the runs that ask about a write in doubt".to_owned(),
        ]
    });
    let next = next.into_iter().chain(blocked);
    let facts = table("  ", [["took".to_owned(), latency(*pause)]].into_iter().chain(doubts));
    format!("{}\n{facts}\nNext:\n{}", text::escape(&headline), table("  ", next))
}

fn resume(lane: &LaneReport, run: Option<&str>, shell: &Shell) -> String {
    shell.command(
        "lane resume",
        &lane.name,
        &run.map(|run| format!("--run {}", quote(run))).unwrap_or_default(),
    )
}

fn state(lane: &LaneReport) -> String {
    match lane.pauses.len() {
        _ if lane.paused => "paused".to_owned(),
        0 => "open".to_owned(),
        runs => format!("paused for {}", count(runs as u64, "run")),
    }
}
