//! Records and replies that a later release wrote.

use redb::{ReadableDatabase, ReadableTable};

use crate::support::hub::{Hub, site};
use crate::support::site::{merge, region};
use crate::support::*;

const PLACES: [&str; 5] = ["", "/quotas", "/realm", "/tags/0", "/credentials/0"];

fn extend(record: &mut Value) {
    for place in PLACES {
        record.pointer_mut(place).unwrap()["future"] = place.into();
    }
}

#[track_caller]
fn assert_extended(record: &Value) {
    assert_eq!(record["credentials"].as_array().unwrap().len(), 2, "it was written again");
    for place in PLACES {
        assert_eq!(record.pointer(place).unwrap()["future"], place, "{record}");
    }
}

fn tagged() -> Value {
    json!({"tags": [{"name": "team", "value": "ml"}]})
}

#[tokio::test]
async fn the_embedded_store_keeps_fields_that_it_does_not_know() {
    const IDENTITIES: redb::TableDefinition<&str, (u64, &str)> =
        redb::TableDefinition::new("identities");
    let mut rig = Rig::ready(&[]).await;
    let identity = rig.create(tagged()).await;
    let (path, id) = (rig.daemon.path("state/regiond.redb"), identity.id.as_str());
    rig.daemon.stop().await;
    {
        let database = redb::Database::open(&path).unwrap();
        let transaction = database.begin_write().unwrap();
        let mut table = transaction.open_table(IDENTITIES).unwrap();
        let mut record: Value = table.get(id).unwrap().unwrap().value().1.parse().unwrap();
        extend(&mut record);
        table.insert(id, (7, &*record.to_string())).unwrap();
        drop(table);
        transaction.commit().unwrap();
    }
    rig.start().await;
    rig.api().post(&format!("{}/credentials", identity.path), json!({})).await.ok();
    rig.daemon.stop().await;
    let database = redb::Database::open(&path).unwrap();
    let table = database.begin_read().unwrap().open_table(IDENTITIES).unwrap();
    assert_extended(&table.get(id).unwrap().unwrap().value().1.parse().unwrap());
}

#[tokio::test]
async fn an_identity_resource_keeps_fields_that_it_does_not_know() {
    let site = Site::install(Kube::shared(), json!({})).await;
    let daemon = site.replica().await;
    let identity = Identity::from(region(&daemon).post("/identities", tagged()).await);
    let path = format!("/{}", identity.id);
    let read = async || site.identities.get(&path).await.ok()["status"]["record"].take();
    let mut record = read().await;
    extend(&mut record);
    merge(&site.identities, &path, json!({"status": {"record": record}})).await.ok();
    region(&daemon).post(&format!("{}/credentials", identity.path), json!({})).await.ok();
    assert_extended(&read().await);
}

/// What a later site might add to a reply.
fn from_the_future(reply: &mut Value) {
    match reply {
        Value::Array(items) if items.first().is_some_and(|it| it.get("reason").is_some()) => {
            items[0]["reason"] = "future".into();
            items.push(
                json!({"kind": "future", "id": "", "name": "", "reason": "denied", "message": ""}),
            );
        }
        Value::Array(items) => items.iter_mut().for_each(from_the_future),
        Value::Object(fields) if fields.contains_key("error") => fields["error"] = "future".into(),
        Value::Object(fields) if fields.contains_key("metadata") => {
            let spec = &mut reply["spec"];
            if let Some(signature) = spec.get_mut("signature") {
                signature["covers"] = "future".into();
            }
            if let Some(tags) = spec.get_mut("tags") {
                tags[0]["future"] = true.into();
                spec["quotas"] = json!({"cores": 4, "fpgas": 8});
                reply["status"]["missing"] = json!(["future"]);
                reply["metadata"]["provisioningStatus"] = "future".into();
            }
        }
        _ => {}
    }
}

#[tokio::test]
async fn a_hub_passes_over_what_it_does_not_know_in_a_sites_replies() {
    let (mut rig, hub) = tokio::join!(site("leeds", &[]), Hub::start());
    rig.region["spec"]["sharing"]["exclusions"] = true.into();
    rig.start().await;
    let upstream = rig.daemon.root.clone();
    let later_site = axum::Router::new().fallback(async move |request: axum::extract::Request| {
        let (mut parts, body) = request.into_parts();
        parts.headers.remove("if-none-match");
        let call = upstream.request(parts.method, &parts.uri.to_string()).headers(parts.headers);
        let mut reply =
            Reply::to(call.body(axum::body::to_bytes(body, 1 << 20).await.unwrap())).await;
        from_the_future(&mut reply.json);
        (axum::http::StatusCode::from_u16(reply.status).unwrap(), axum::Json(reply.json))
    });
    hub.apply("leeds", "hub-token", json!({"endpoint": serve(later_site).await}));
    hub.serves("leeds").await;

    let api = hub.region("leeds");
    for listing in ["/images", "/exclusions"] {
        let count = |all: Value| all.as_array().unwrap().len();
        assert_eq!(count(api.get(listing).await.ok()), count(rig.api().get(listing).await.ok()));
    }
    assert_contains(&api.get("/exclusions").await.text(), r#""reason":"other""#);
    let identity = Identity::from(api.post("/identities", tagged()).await);
    assert_eq!(identity.json["spec"]["quotas"], json!({"cores": 4}));
    assert!(identity.works().await);
    api.get("/identities/unknown").await.fails(404, "no such identity");
}

#[tokio::test]
async fn a_request_still_has_no_unknown_field() {
    let rig = Rig::ready(&[]).await;
    let tags = json!({"tags": [{"name": "a", "value": "b", "future": 1}]});
    for body in [tags, json!({"quotas": {"future": 1}})] {
        rig.api().post("/identities", body).await.fails(400, "unknown field `future`");
    }
}
