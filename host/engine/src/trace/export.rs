//! Sends spans to a collector, from a thread of their own.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use opentelemetry::{Key, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{BatchSpanProcessor, SpanData, SpanExporter, SpanProcessor};
use stepwell_rules::base::text;

/// Sends traces with OTLP over HTTP. It drops the spans that a collector is too slow for.
pub struct Tracer(BatchSpanProcessor);

impl Tracer {
    /// One that is set up by the `OTEL_` variables.
    pub fn from_env() -> Result<Self> {
        let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().build()?;
        let mut processor =
            BatchSpanProcessor::builder(Logged { exporter, is_failing: false.into() }).build();
        let name = Resource::builder().build().get(&Key::new("service.name"));
        let name = name.filter(|name| !name.as_str().starts_with("unknown_service"));
        let resource = Resource::builder()
            .with_service_name(name.unwrap_or("stepwell".into()))
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
        processor.set_resource(&resource.build());
        Ok(Self(processor))
    }

    pub(crate) fn add(&self, span: SpanData) {
        self.0.on_end(span);
    }

    /// Sends what is left, and blocks for no longer than `patience`.
    pub fn close(&self, patience: Duration) {
        self.0.shutdown_with_timeout(patience).ok();
    }
}

/// Warns once each time that the collector begins to fail.
#[derive(Debug)]
struct Logged {
    exporter: opentelemetry_otlp::SpanExporter,
    is_failing: AtomicBool,
}

impl SpanExporter for Logged {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let sent = self.exporter.export(batch).await;
        if let (Err(error), false) = (&sent, self.is_failing.swap(sent.is_err(), Ordering::Relaxed))
        {
            tracing::warn!(
                "spans are being dropped; check OTEL_EXPORTER_OTLP_ENDPOINT: {}",
                text::escape(&error.to_string())
            );
        }
        sent
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}
