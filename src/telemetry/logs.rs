//! Structured logs on standard error.

use std::io::IsTerminal;

use tracing::Level;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::traces::{Exporter, TRACE};

/// The target of the lines that record changes. They are written at every log level.
pub const AUDIT: &str = "audit";

/// How lines are written.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    /// One JSON object a line.
    Json,
    /// For people.
    Text,
}

/// Starts logging for the whole process.
pub fn init(level: LevelFilter, format: Format, traces: Option<&Exporter>) {
    // Libraries stay silent at every level: some of them log headers and reply bodies.
    let filter = Targets::new()
        .with_target(env!("CARGO_CRATE_NAME"), level)
        .with_target(AUDIT, LevelFilter::INFO);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let lines = match format {
        Format::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        Format::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
    };
    // Without a filter over all layers, even a span that none of them wants would be created.
    let wanted = filter.clone().with_target(TRACE, traces.map(|_| Level::INFO));
    let layers = lines.with_filter(filter).and_then(traces.map(Exporter::layer));
    tracing_subscriber::registry().with(layers).with(wanted).init();
}
