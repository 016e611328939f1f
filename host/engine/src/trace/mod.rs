//! OpenTelemetry traces. A span is made when the commit that ends it has been stored, so a process
//! needs no memory of what another has begun.

mod export;
mod spans;

use std::collections::HashMap;

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanContext, TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;

pub use self::export::Tracer;
pub use self::spans::{Ended, TracedRun};

/// The span that a W3C `traceparent` names, if it is well formed.
pub fn span_named_by(traceparent: &str) -> Option<SpanContext> {
    let carrier = HashMap::from([("traceparent".to_owned(), traceparent.to_owned())]);
    let context = TraceContextPropagator::new().extract(&carrier);
    Some(context.span().span_context().clone()).filter(SpanContext::is_valid)
}
