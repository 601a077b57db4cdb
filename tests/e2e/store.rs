//! The embedded store across releases and mishaps.

use std::fs;
use std::io::Read;

use crate::support::*;

const STORE: &str = "state/regiond.redb";

/// A daemon that is about to open a store which a release wrote.
fn with_format_1() -> (Daemon, Vec<u8>) {
    let packed = fs::File::open(repository("fixtures/store/format-1.redb.gz")).unwrap();
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(packed).read_to_end(&mut bytes).unwrap();
    let daemon = Daemon::standalone(&[]);
    fs::create_dir(daemon.path("state")).unwrap();
    fs::write(daemon.path(STORE), &bytes).unwrap();
    (daemon, bytes)
}

#[tokio::test]
async fn a_store_of_format_1_opens_whole() {
    let (mut daemon, _) = with_format_1();
    daemon.start().await;
    let expected = fs::read(repository("fixtures/store/format-1.json")).unwrap();
    let expected: Value = serde_json::from_slice(&expected).unwrap();
    assert_eq!(daemon.events("listening")[0]["installation"], expected["installation"]);
    for (path, reply) in expected["replies"].as_object().unwrap() {
        assert_includes(&daemon.api.get(path).await.ok(), reply, path);
    }
}

#[tokio::test]
async fn identity_resources_of_format_1_open_whole() {
    let site = Site::install(Kube::shared(), json!({})).await;
    let stored = fs::read(repository("fixtures/store/format-1-cluster.json")).unwrap();
    let stored: Value = serde_json::from_slice(&stored).unwrap();
    let config_maps = format!("/api/v1/namespaces/{}/configmaps", site.namespace);
    site.kube.api.post(&config_maps, stored["installation"].clone()).await.ok();
    for identity in stored["identities"].as_array().unwrap() {
        site.identities.post("", identity.clone()).await.ok();
    }
    let daemon = site.replica().await;
    assert_eq!(daemon.events("listening")[0]["installation"], stored["installation"]["data"]["id"]);
    for (path, reply) in stored["replies"].as_object().unwrap() {
        assert_includes(&daemon.api.get(path).await.ok(), reply, path);
    }
}

/// Later releases may add fields to a reply, but lose none.
fn assert_includes(actual: &Value, expected: &Value, at: &str) {
    match expected {
        Value::Object(fields) => {
            fields
                .iter()
                .for_each(|(key, it)| assert_includes(&actual[key], it, &format!("{at}.{key}")));
        }
        Value::Array(items) => {
            assert_eq!(actual.as_array().map(Vec::len), Some(items.len()), "{at}");
            items
                .iter()
                .enumerate()
                .for_each(|(index, it)| assert_includes(&actual[index], it, at));
        }
        scalar => assert_eq!(actual, scalar, "{at}"),
    }
}

#[tokio::test]
async fn a_store_of_a_newer_format_is_refused_and_left_untouched() {
    let (daemon, _) = with_format_1();
    let database = redb::Database::open(daemon.path(STORE)).unwrap();
    let transaction = database.begin_write().unwrap();
    let meta = redb::TableDefinition::<&str, &str>::new("meta");
    transaction.open_table(meta).unwrap().insert("format", "2").unwrap();
    transaction.commit().unwrap();
    let as_after_a_crash = fs::read(daemon.path(STORE)).unwrap();
    drop(database);

    for bytes in [fs::read(daemon.path(STORE)).unwrap(), as_after_a_crash] {
        fs::write(daemon.path(STORE), &bytes).unwrap();
        assert_contains(
            &daemon.refusal().await,
            "it has format 2, and this release reads up to format 1",
        );
        assert!(fs::read(daemon.path(STORE)).unwrap() == bytes);
    }
}

#[tokio::test]
async fn a_corrupt_store_is_refused_and_left_untouched() {
    let (daemon, whole) = with_format_1();
    let mut altered = whole.clone();
    for at in (0..whole.len()).filter(|&at| whole[at..].starts_with(b"training")) {
        altered[at] = b'T';
    }
    assert!(altered != whole);
    for bytes in
        [altered, whole[..whole.len() / 3].to_vec(), b"not a database".to_vec(), Vec::new()]
    {
        fs::write(daemon.path(STORE), &bytes).unwrap();
        assert_contains(&daemon.refusal().await, "left untouched: it is corrupt");
        assert!(fs::read(daemon.path(STORE)).unwrap() == bytes);
    }
}
