//! Metrics, alerts, the dashboard and traces, with the real Prometheus.

use std::collections::BTreeSet;
use std::fs;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use tokio::process::Command;

use crate::support::*;

/// Every `expr` in a dashboard or a rule file.
fn expressions(value: &Value) -> Vec<String> {
    match value {
        Value::Object(fields) => match fields.get("expr") {
            Some(expression) => vec![text(expression)],
            None => fields.values().flat_map(expressions).collect(),
        },
        Value::Array(items) => items.iter().flat_map(expressions).collect(),
        _ => Vec::new(),
    }
}

#[tokio::test]
async fn prometheus_scrapes_it_and_every_query_names_series_that_exist() {
    let mut rig = Rig::new(&[]).await;
    crate::kubernetes::add_edge(&rig.daemon).await;
    // The lab's cluster may have no nodes, so the capacity comes from the Peer.
    crate::console::add_leeds(&rig.daemon).await;
    rig.region["spec"]["sharing"] = json!({"peers": ["hub"]});
    rig.daemon.write(
        "config/acme.json",
        organization("acme", json!({"limits": {"identities": 1, "gpus": 1}})),
    );
    rig.start().await;
    rig.daemon.says("/regions/edge", "provisioned").await;
    rig.daemon.says("/regions/leeds.pods", "provisioned").await;
    rig.create(json!({"credentialTtl": "1d", "ttl": "2d"})).await;
    rig.api().get("/drift").await.ok();
    rig.daemon.write("metrics.txt", rig.daemon.admin.get("/metrics").await.text());
    let metrics = fs::File::open(rig.daemon.path("metrics.txt")).unwrap();
    output(Command::new("promtool").args(["check", "metrics"]).stdin(metrics)).await;

    let target = rig.daemon.admin.base.trim_start_matches("http://");
    let job = json!({"job_name": "regiond", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]});
    rig.daemon.write("prometheus.yml", json!({"scrape_configs": [job]}));
    let address = free_address();
    let mut prometheus = Command::new("prometheus");
    prometheus.current_dir(rig.daemon.path("")).arg(format!("--web.listen-address={address}"));
    let _running = prometheus.stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let api = Api::new(format!("http://{address}/api/v1"));
    let query = |query: &str| {
        Reply::to(api.request(reqwest::Method::GET, "/query").query(&[("query", query)]))
    };
    let has_series = async |text: &str| query(text).await.json["data"]["result"][0].is_object();
    eventually("it has scraped twice", || has_series("count_over_time(regiond_leader[1m]) > 2"))
        .await;

    let read = |file| {
        serde_saphyr::from_str(
            &fs::read_to_string(repository("deploy/chart/files").join(file)).unwrap(),
        )
        .unwrap()
    };
    let (panels, alerts) =
        (expressions(&read("dashboard.json")), expressions(&read("alerts.yaml")));
    assert!(panels.len() > 10 && alerts.len() > 10);
    for panel in &panels {
        let panel = panel.replace("$region", ".*").replace("$__rate_interval", "1m");
        // A scrape that times out hides every series until the next.
        eventually(&format!("{panel} has a series"), || has_series(&panel)).await;
    }
    let name = regex::Regex::new(r"regiond_\w+").unwrap();
    let names: BTreeSet<&str> =
        alerts.iter().flat_map(|it| name.find_iter(it)).map(|it| it.as_str()).collect();
    for name in names {
        eventually(&format!("{name} has a series"), || has_series(name)).await;
    }
    // RegiondAuditStale tells the audited regions from the others by this.
    assert!(!has_series(r#"last_over_time(regiond_identities_damaged{region!="demo"}[1h])"#).await);
}

#[tokio::test]
async fn the_alert_rules_pass_their_unit_tests() {
    let promtool = |args: &str| {
        let mut command = Command::new("promtool");
        command.current_dir(repository("deploy")).args(args.split(' '));
        command
    };
    output(&mut promtool("check rules chart/files/alerts.yaml")).await;
    assert_contains(&output(&mut promtool("test rules alerts.test.yaml")).await, "SUCCESS");
}

#[tokio::test]
async fn a_trace_runs_from_the_caller_through_to_the_cloud() {
    const TRACE_ID: &str = "4142434445464748494a4b4c4d4e4f50";
    let received = Arc::new(Mutex::new(String::new()));
    let sink = received.clone();
    let collect =
        async move |body: bytes::Bytes| *sink.lock().unwrap() += &String::from_utf8_lossy(&body);
    let collector =
        serve(axum::Router::new().route("/v1/traces", axum::routing::post(collect))).await;
    let mut rig = Rig::quiet(&[&format!("--otlp-endpoint={collector}")]).await;
    rig.proxy.take_calls();
    let api = rig.api().with("traceparent", &format!("00-{TRACE_ID}-0102030405060708-01"));
    api.post("/identities", json!({})).await.ok();
    let calls = rig.proxy.take_calls();
    assert!(
        calls.iter().all(|call| call.headers["traceparent"].to_str().unwrap().contains(TRACE_ID))
    );
    assert!(rig.daemon.events("cloud call").last().unwrap()["span"]["request_id"].is_string());

    rig.daemon.stop().await;
    let spans = received.lock().unwrap();
    // In protobuf the ID is raw bytes, and these spell the alphabet.
    assert_eq!(spans.matches("ABCDEFGHIJKLMNOP").count(), calls.len() + 2);
    for name in ["POST /api/v1/regions/{region}/identities", "Keystone POST /projects", "refresh"] {
        assert!(spans.contains(name), "{name}");
    }
    assert!(!rig.proxy.secrets().iter().any(|secret| spans.contains(secret)));
}
