//! Traces, sent to an OTLP collector.
//!
//! Only spans with the [`TRACE`] target are exported, and they never appear in the log. So what
//! leaves the process is exactly what those few spans name, whatever the log level.

use anyhow::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use reqwest::header::HeaderMap;
use std::collections::HashMap;
use tracing::level_filters::LevelFilter;
use tracing::{Instrument, Span, Subscriber};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::registry::LookupSpan;
use url::Url;

/// The target of the spans that are exported.
pub const TRACE: &str = "otlp";

/// Sends spans in the background, and the last of them when it is dropped.
pub struct Exporter(SdkTracerProvider);

impl Exporter {
    pub fn new(collector: &Url) -> anyhow::Result<Self> {
        let base = collector.as_str().trim_end_matches('/').trim_end_matches("/v1/traces");
        let exporter =
            SpanExporter::builder().with_http().with_endpoint(format!("{base}/v1/traces"));
        let exporter = exporter.build().context("--otlp-endpoint cannot be used")?;
        let service = Resource::builder().with_service_name("regiond").build();
        let provider = SdkTracerProvider::builder().with_resource(service);
        Ok(Self(provider.with_batch_exporter(exporter).build()))
    }

    pub(super) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        let layer = tracing_opentelemetry::layer().with_tracer(self.0.tracer("regiond"));
        layer.with_filter(Targets::new().with_target(TRACE, LevelFilter::INFO))
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        if let Err(error) = self.0.shutdown() {
            tracing::warn!(%error, "the last traces were not sent");
        }
    }
}

/// Makes `span` a part of the trace that a request's headers name.
pub fn continue_from(headers: &HeaderMap, span: &Span) {
    let Some(parent) = headers.get("traceparent").and_then(|it| it.to_str().ok()) else { return };
    let carrier = HashMap::from([("traceparent".to_owned(), parent.to_owned())]);
    // This fails only when nothing is exported.
    let _ = span.set_parent(TraceContextPropagator::new().extract(&carrier));
}

/// The headers that let a service continue the trace of `span`.
pub fn headers_of(span: &Span) -> HeaderMap {
    let mut carrier = HashMap::new();
    TraceContextPropagator::new().inject_context(&span.context(), &mut carrier);
    carrier.retain(|_, value| !value.is_empty());
    HeaderMap::try_from(&carrier).unwrap_or_default()
}

/// Takes the current log and trace context along to another task.
pub fn carry<F: Future>(work: F) -> impl Future<Output = F::Output> {
    work.instrument(tracing::info_span!(target: TRACE, "change")).in_current_span()
}
