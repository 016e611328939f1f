//! Judges what commands report, as their JSON.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::bug::Promise;
use super::observer::{Dossier, Observer};
use super::scenario::Scenario;

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl Observer {
    /// A run as `show --full --json` prints it.
    pub fn see(&mut self, scenario: &Scenario, report: Arc<Value>) {
        self.see_doubts(&report["effects"]);
        let (id, status) = (text(&report["id"]), text(&report["status"]));
        let (run, progress) = (self.run(&id), report["undo"].as_str().unwrap_or(&status));
        run.is_stopped = ["paused", "blocked", "failed", "cancelled", "done"].contains(&progress);
        run.checked.retain(|_, _| !run.is_stopped);
        let (before, is_edited) =
            (std::mem::replace(&mut run.latest, report.clone()), run.is_edited);

        let was_final = before["status"] == "done" || before["status"] == "cancelled";
        self.expect(
            Promise::FinalIsFinal,
            !was_final || before["status"] == status,
            format_args!("run {id} was final, and is {status}"),
        );
        let has_grown = before["totals"]["rounds"].as_u64() <= report["totals"]["rounds"].as_u64();
        self.expect(Promise::DoneStaysDone, has_grown, format_args!("run {id} has lost rounds"));
        for step in
            items(&before["steps"]).iter().filter(|step| step["status"] == "done" && !is_edited)
        {
            self.expect(
                Promise::DoneStaysDone,
                items(&report["steps"]).contains(step),
                format_args!("{} was done, and has changed", step["path"]),
            );
        }
        self.expect(
            Promise::SameAttempts,
            report["reason"] != "diverged",
            format_args!("a step could tell attempts apart: {}", report["message"]),
        );
        self.see_writes(&id, items(&report["effects"]));
        if report["plan"] != *scenario.plan.name {
            return;
        }
        self.see_need_of_person(scenario, &report);
        if status == "done" {
            self.see_done(&id, &report);
        }
        if report["undo"] == "done" && !is_edited {
            self.see_undone(scenario, &id, items(&report["steps"]));
        }
    }

    fn see_writes(&mut self, id: &str, effects: &[Value]) {
        let listed: BTreeSet<_> = effects
            .iter()
            .filter(|effect| effect["status"] != "failed")
            .map(|effect| text(&effect["key"]))
            .collect();
        let is_write = |key: &&String| {
            effects.iter().all(|effect| effect["key"] != ***key || effect["write"] == true)
        };
        let landed = self
            .traffic
            .landed
            .iter()
            .filter(|(label, _)| label.starts_with(id))
            .flat_map(|(_, keys)| keys);
        let unlisted = landed
            .filter(is_write)
            .find(|key| !listed.contains(*key) && !self.excused.contains(*key))
            .cloned();
        self.expect(
            Promise::WritesListed,
            unlisted.is_none(),
            format_args!("{unlisted:?} took effect, and run {id} does not say so"),
        );
    }

    fn see_done(&mut self, id: &str, report: &Value) {
        let steps = items(&report["steps"]);
        let own = || {
            steps.iter().filter(|step| step["reused_from"].is_null()).map(|step| &step["output"])
        };
        for label in own().flat_map(|output| items(&output["wrote"])).map(text) {
            let has_landed = self.traffic.landed.contains_key(&label);
            self.expect(
                Promise::SuccessIsTrue,
                has_landed,
                format_args!("`{label}` was answered with success, and never took effect"),
            );
        }
        for step in steps.iter().filter(|step| {
            step["status"] == "done" && step["items"].is_object() && step["output"].is_array()
        }) {
            let output_of = |index| {
                let path = format!("{}/{index}", text(&step["path"]));
                let is_it = |item: &&Value| {
                    text(&item["path"]).split('.').next() == Some(&path)
                        && !text(&item["path"])[path.len()..].contains('/')
                };
                steps.iter().rfind(is_it).map_or(Value::Null, |item| item["output"].clone())
            };
            let wanted: Vec<_> =
                (0..step["items"]["total"].as_u64().unwrap()).map(output_of).collect();
            self.expect(
                Promise::ItemOrder,
                wanted == items(&step["output"]),
                format_args!("{} has not the outputs of its items", step["path"]),
            );
        }

        let heard: Vec<_> =
            own().flat_map(|output| items(&output["heard"])).filter_map(Value::as_u64).collect();
        let is_once_each = heard.iter().collect::<BTreeSet<_>>().len() == heard.len();
        // A failed step frees its `once` value, and may end with the result of whoever took that.
        let gave_way = |step: &Value| {
            !step["reused_from"].is_null()
                && self.traffic.senders.contains(&(id.to_owned(), text(&step["path"])))
        };
        let has_lost_state =
            own().any(|output| output["error"].is_object()) || steps.iter().any(gave_way);
        let Dossier { signals, is_edited, .. } = self.run(id);
        let is_all = *is_edited
            || has_lost_state
            || heard.len() + items(&report["queued_signals"]).len() == signals.len();
        self.expect(
            Promise::SignalsOnce,
            is_once_each && is_all,
            format_args!("run {id} has lost or repeated a signal: it heard {heard:?}"),
        );
    }

    fn see_undone(&mut self, scenario: &Scenario, id: &str, steps: &[Value]) {
        let senders =
            self.traffic.senders.iter().filter(|(run, path)| run == id && scenario.has_undo(path));
        let is_undone = |path: &&String| {
            steps
                .iter()
                .any(|step| step["path"] == format!("{path}/undo") && step["status"] == "done")
        };
        let left = senders.map(|(_, path)| path).find(|path| !is_undone(path)).cloned();
        self.expect(
            Promise::Undo,
            left.is_none(),
            format_args!("{left:?} has sent requests, and was not undone"),
        );
    }

    pub fn see_doubts(&mut self, effects: &Value) {
        let doubts = items(effects).iter().filter(|effect| effect["status"] == "in-doubt");
        self.doubted.extend(doubts.map(|effect| text(&effect["key"])));
    }

    /// The history of the store, in which each run of a schedule names its tick.
    pub fn see_history(&mut self, acts: &Value) {
        let ticks: Vec<_> = items(acts)
            .iter()
            .map(|act| text(&act["action"]))
            .filter(|action| action.contains("tick"))
            .collect();
        self.note("histories", format_args!("{} ticks have fired", ticks.len()));
        self.expect(
            Promise::OneRunPerTick,
            ticks.iter().collect::<BTreeSet<_>>().len() == ticks.len(),
            format_args!("a tick has started two runs"),
        );
    }
}
