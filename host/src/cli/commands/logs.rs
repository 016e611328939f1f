//! `stepwell logs`.

use anyhow::Result;
use clap::Args;
use stepwell_engine::operator::Poller;
use stepwell_rules::base::text;
use stepwell_rules::run::LogLine;

use crate::cli::context::Context;
use crate::cli::exit::Exit;
use crate::cli::out;
use crate::cli::select::RUN;

/// Each page is a short read of its own, so a slow reader never holds up the store's WAL.
const PAGE: usize = 500;

#[derive(Args)]
pub struct LogsArgs {
    #[arg(help = RUN)]
    run: String,
    /// Keep printing until the run stops
    #[arg(long, short)]
    follow: bool,
}

impl LogsArgs {
    pub async fn execute(self, context: &Context) -> Result<Exit> {
        let stepwell = context.open().await?;
        let id = stepwell.find(&self.run).await?;
        let (mut cursor, poller) = (0, Poller::start());
        loop {
            // Looked at before the lines, so that the last of them are not missed.
            let is_over = !self.follow || stepwell.summary(id).await?.progress().is_stopped();
            let page = stepwell.logs(id, cursor, PAGE).await?;
            for (next, line) in &page {
                if context.json { out::json(line) } else { out::result(plain(line)) }?;
                cursor = *next;
            }
            match page.len() {
                _ if out::is_unread() => return Ok(Exit::Ok),
                PAGE => {}
                _ if is_over => return Ok(Exit::Ok),
                _ => poller.wait().await,
            }
        }
    }
}

/// Further lines of a message are indented, so that none can pass for an entry of its own.
fn plain(LogLine { at, step, level, message, .. }: &LogLine) -> String {
    let lines: Vec<_> = message.lines().map(text::escape).collect();
    format!("{at} {level:5} {}: {}", text::escape(step), lines.join("\n    "))
}
