//! The host's own log, on stderr.

use std::{fmt, io};

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

use super::streams::Stream;

/// A service's lines have a time and a level. Those of other commands read like their notes.
pub fn start(is_service: bool, is_json: bool) {
    let log = tracing_subscriber::fmt().with_writer(|| Stderr).log_internal_errors(false);
    // Libraries log what their peers send, unescaped.
    let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
    match is_service {
        true if is_json => {
            log.json().flatten_event(true).with_target(false).finish().with(own).init()
        }
        true => log.with_target(false).finish().with(own).init(),
        false => log.event_format(Note).finish().with(own).init(),
    }
}

/// Each line of the log comes in one write.
struct Stderr;

impl io::Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        Stream::Stderr.write(line.to_vec());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Note;

impl<S, N> FormatEvent<S, N> for Note
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        if *event.metadata().level() <= Level::WARN {
            line.write_str("warning: ")?;
        }
        context.format_fields(line.by_ref(), event)?;
        writeln!(line)
    }
}
