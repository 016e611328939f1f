//! Schedules and `once` values.

use stepwell_engine::operator::{OnceReport, ScheduleReport};

use super::run::cell;
use super::table::headed;

pub fn schedules(schedules: &[ScheduleReport]) -> String {
    let row = |schedule: &ScheduleReport| {
        let ScheduleReport { cron, tz, every, queued, skipped, .. } = schedule;
        let ticks = match cron.as_ref().zip(tz.as_ref()) {
            Some((cron, zone)) => format!("{cron} ({zone})"),
            None => format!("every {}", every.as_deref().unwrap_or_default()),
        };
        let next = if schedule.paused {
            "paused"
        } else {
            schedule.next.first().map_or("never", |next| next)
        };
        let last = schedule
            .last_run
            .zip(schedule.last_status)
            .map(|(id, status)| format!("{} {status}", id.handle(None)));
        let queued = (*queued > 0).then(|| format!("{queued} queued"));
        let skipped = (*skipped > 0).then(|| format!("{skipped} skipped"));
        let last: Vec<_> = [last, queued, skipped].into_iter().flatten().collect();
        [
            schedule.name.clone(),
            schedule.plan.clone(),
            ticks,
            schedule.overlap.to_string(),
            next.to_owned(),
            last.join(", "),
        ]
    };
    headed(["SCHEDULE", "PLAN", "TICKS", "OVERLAP", "NEXT", "LAST RUN"], schedules.iter().map(row))
}

pub fn once_values(values: &[OnceReport]) -> String {
    let row = |value: &OnceReport| {
        let free = match value.expires_at {
            _ if value.under_way => "under way".to_owned(),
            Some(time) => time.to_string(),
            None => "never".to_owned(),
        };
        let [plan, name, text] = [&value.plan, &value.name, &value.value]
            .map(|text| cell(text.as_deref().unwrap_or("?")));
        [value.key.short(), plan, name, value.run.clone(), free, text]
    };
    headed(["KEY", "PLAN", "NAME", "RUN", "EXPIRES", "VALUE"], values.iter().map(row))
}
