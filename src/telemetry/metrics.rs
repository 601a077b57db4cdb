//! Prometheus metrics. Labels come from fixed sets, or name regions and flavors, never from error text.
//!
//! Events are counted as they happen, in [`Metrics`]. State is read at each scrape, into
//! [`Gauges`], so a removed region leaves no series behind.

use std::borrow::Cow;
use std::fmt;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use arc_swap::ArcSwap;
use prometheus_client::encoding::{EncodeMetric, MetricEncoder, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

const PREFIX: &str = "regiond";
const SECONDS: [f64; 13] =
    [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0];

type Labels<const N: usize> = [(&'static str, Cow<'static, str>); N];
type Latencies<const N: usize> = Family<Labels<N>, Histogram>;

/// The process's counters and histograms.
#[derive(Debug)]
pub struct Metrics {
    registry: Registry,
    api_requests: Family<Labels<3>, Counter>,
    api_latency: Latencies<2>,
    /// Finding a series in its family takes locks that every core shares.
    request_series: ArcSwap<Vec<RequestSeries>>,
    cloud_calls: Family<Labels<2>, Counter>,
    cloud_latency: Latencies<2>,
    identity_changes: Family<Labels<2>, Counter>,
    deleted_resources: Family<Labels<2>, Counter>,
    signature_checks: Counter,
    task_successes: Family<Labels<1>, Gauge>,
}

/// Where one kind of request is counted.
#[derive(Clone, Debug)]
struct RequestSeries {
    method: &'static str,
    route: String,
    status: u16,
    count: Counter,
    latency: Histogram,
}

impl RequestSeries {
    fn record(&self, took: Duration) {
        self.count.inc();
        self.latency.observe(took.as_secs_f64());
    }
}

impl Default for Metrics {
    fn default() -> Self {
        let latencies = || Latencies::new_with_constructor(|| Histogram::new(SECONDS));
        let mut registry = Registry::with_prefix(PREFIX);
        let r = &mut registry;
        Self {
            api_requests: add(r, "api_requests", "API requests answered", Family::default()),
            api_latency: add(r, "api_request_duration_seconds", "API latency", latencies()),
            request_series: ArcSwap::default(),
            cloud_calls: add(r, "cloud_calls", "Calls made to clouds", Family::default()),
            cloud_latency: add(r, "cloud_call_duration_seconds", "Cloud latency", latencies()),
            identity_changes: add(r, "identity_changes", "Audited changes", Family::default()),
            deleted_resources: add(
                r,
                "deletion_resources",
                "What deletions removed or abandoned",
                Family::default(),
            ),
            signature_checks: add(r, "signature_checks", "Signatures checked", Counter::default()),
            task_successes: add(
                r,
                "task_last_success_timestamp_seconds",
                "When a periodic task last succeeded, or 0",
                Family::default(),
            ),
            registry,
        }
    }
}

fn add<M>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M
where
    M: prometheus_client::registry::Metric + Clone,
{
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub fn api_request(&self, method: &'static str, route: &str, status: u16, took: Duration) {
        let known = self.request_series.load();
        let is_it =
            |it: &&RequestSeries| (it.status, it.method, &*it.route) == (status, method, route);
        match known.iter().find(is_it) {
            Some(series) => series.record(took),
            None => self.add_request_series(method, route, status).record(took),
        }
    }

    fn add_request_series(&self, method: &'static str, route: &str, status: u16) -> RequestSeries {
        let by_route = [("method", method.into()), ("route", route.to_owned().into())];
        let latency = self.api_latency.get_or_create(&by_route).clone();
        let [by_method, by_route] = by_route;
        let by_status = [by_method, by_route, ("code", status.to_string().into())];
        let count = self.api_requests.get_or_create(&by_status).clone();
        let series = RequestSeries { method, route: route.to_owned(), status, count, latency };
        self.request_series.rcu(|known| known.iter().chain([&series]).cloned().collect::<Vec<_>>());
        series
    }

    pub fn cloud_call(&self, service: &'static str, outcome: &'static str, took: Duration) {
        let labels = [("service", service.into()), ("outcome", outcome.into())];
        self.cloud_calls.get_or_create(&labels).inc();
        self.cloud_latency.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub fn identity_change(&self, action: &'static str, outcome: &'static str) {
        let labels = [("action", action.into()), ("outcome", outcome.into())];
        self.identity_changes.get_or_create(&labels).inc();
    }

    pub fn deleted_resource(&self, kind: &str, outcome: &'static str) {
        let labels = [("kind", kind.to_owned().into()), ("outcome", outcome.into())];
        self.deleted_resources.get_or_create(&labels).inc();
    }

    pub fn signatures_checked(&self, count: u64) {
        self.signature_checks.inc_by(count);
    }

    /// The series of a periodic task, which lasts for as long as the result is kept.
    pub fn task(&self, name: &'static str) -> TaskStatus<'_> {
        let labels = [("task", name.into())];
        self.task_successes.get_or_create(&labels).set(0);
        TaskStatus { family: &self.task_successes, labels }
    }

    /// A scrape, in the classic text format that every Prometheus tool reads.
    pub fn encode(&self, gauges: &Gauges) -> Result<String, fmt::Error> {
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.registry)?;
        prometheus_text::encode(&mut text, &gauges.0)?;
        Ok(text)
    }
}

/// One periodic task that is running.
pub struct TaskStatus<'a> {
    family: &'a Family<Labels<1>, Gauge>,
    labels: Labels<1>,
}

impl TaskStatus<'_> {
    pub fn succeeded(&self) {
        self.family.get_or_create(&self.labels).set(jiff::Timestamp::now().as_second());
    }
}

impl Drop for TaskStatus<'_> {
    fn drop(&mut self) {
        self.family.remove(&self.labels);
    }
}

/// The state at one scrape.
#[derive(Debug)]
pub struct Gauges(Registry);

impl Default for Gauges {
    fn default() -> Self {
        Self(Registry::with_prefix(PREFIX))
    }
}

impl Gauges {
    /// Starts a metric with no series.
    pub fn family(&mut self, name: &str, help: &str) -> GaugeFamily {
        GaugeFamily(add(&mut self.0, name, help, Family::default()))
    }

    /// Adds a metric that has too many series to collect first. `write` is called for the encoding,
    /// and must give each series once.
    pub fn stream(
        &mut self,
        name: &str,
        help: &str,
        write: impl Fn(&mut Series) -> fmt::Result + Send + Sync + 'static,
    ) {
        self.0.register(name, help, Streamed(write));
    }
}

/// Writes one series, from its labels and its value.
pub type Series<'a> = dyn FnMut(&[(&str, &str)], u64) -> fmt::Result + 'a;

struct Streamed<F>(F);

impl<F> fmt::Debug for Streamed<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Streamed")
    }
}

impl<F: Fn(&mut Series) -> fmt::Result> EncodeMetric for Streamed<F> {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        self.0(&mut |labels, value| encoder.encode_family(&labels)?.encode_gauge(&value))
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Gauge
    }
}

/// One metric of [`Gauges`].
#[derive(Debug)]
pub struct GaugeFamily(Family<Vec<(&'static str, String)>, Gauge<f64, AtomicU64>>);

impl GaugeFamily {
    /// Adds to a series, which starts at zero.
    pub fn add(&self, labels: &[(&'static str, &str)], amount: f64) {
        let labels = labels.iter().map(|&(name, value)| (name, value.to_owned())).collect();
        self.0.get_or_create(&labels).inc_by(amount);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_keeps_its_text_whatever_that_is() {
        let (metrics, mut gauges) = (Metrics::default(), Gauges::default());
        metrics.api_request("GET", "/", 200, Duration::ZERO);
        gauges.family("flavor", "A flavor").add(&[("name", "x regiond_api_requests \"y\"\n")], 1.0);
        let text = metrics.encode(&gauges).unwrap();
        assert!(text.contains(r#"{name="x regiond_api_requests \"y\"\n"} 1"#), "{text}");
        assert!(text.contains("# TYPE regiond_api_requests_total counter\n"), "{text}");
    }
}
