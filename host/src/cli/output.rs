//! Prints a run's output, which may be too large to be in memory at once.

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use stepwell_engine::{Report, Stepwell};

use super::out;

/// Prints the output alone, as one line.
pub async fn alone(stepwell: &Stepwell, report: &Report) -> Result<()> {
    stream(stepwell, report).await.and_then(|()| out::result(""))
}

/// Prints a report as JSON, with an output that is stored by item in its place.
pub async fn in_report(stepwell: &Stepwell, report: &Report) -> Result<()> {
    if report.summary.output.is_some() || report.summary.output_bytes.is_none() {
        return out::json(report);
    }
    // Only strings come before it, and those hold no bare quote.
    let json = out::printable_json(&serde_json::to_string(report)?);
    let (before, after) =
        json.split_once(r#""output":null"#).context("the report has no output")?;
    out::part(format!(r#"{before}"output":"#))?;
    stream(stepwell, report).await.and_then(|()| out::result(after))
}

async fn stream(stepwell: &Stepwell, report: &Report) -> Result<()> {
    let Some(mut pieces) = stepwell.output(report.summary.id).await? else { return Ok(()) };
    while !out::is_unread()
        && let Some(piece) = pieces.try_next().await?
    {
        out::part(out::printable_json(&piece))?;
    }
    Ok(())
}
