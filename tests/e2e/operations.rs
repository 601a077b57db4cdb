//! Logs, metrics, secrecy and shutdown.

use crate::support::proxy::Gate;
use crate::support::*;

#[tokio::test]
async fn no_secret_reaches_the_store_the_log_the_metrics_or_an_error() {
    let mut rig = Rig::new(&["--token-file=tokens.csv"]).await;
    rig.daemon.write("tokens.csv", "the-api-token,ann,1,regiond:admin");
    rig.token = Some("the-api-token");
    rig.start().await;
    let identity = rig.create(json!({})).await;
    let credentials = format!("{}/credentials", identity.path);
    let rotated = Identity::from(rig.api().post(&credentials, json!({})).await);

    // Clouds that echo what they were sent, or answer in the wrong shape.
    let mut errors = String::new();
    for (label, path) in [
        ("Keystone POST /v3/users", "/identities"),
        ("Keystone PATCH /v3/users/_", &credentials),
        (proxy::LOGIN, "/identities"),
    ] {
        rig.proxy.on(label, |call| {
            let echo = format!("{:?} {}", call.headers.get("x-auth-token"), call.body);
            Action::Answer(500, json!({"error": {"message": echo}}))
        });
        errors += &rig.api().post(path, json!({})).await.text();
    }
    assert_eq!(errors.matches("answered 500").count(), 3);
    assert!(!errors.contains("Rd7!"), "{errors}");
    rig.proxy.on("Keystone POST /v3/users/_/application_credentials", |_| {
        Action::alter(|body| {
            body["application_credential"] = body["application_credential"]["secret"].take()
        })
    });
    errors += &rig.api().post(&credentials, json!({})).await.text();
    errors += &rig.api().with_token("a-wrong-token").get("").await.text();
    errors += &rig.api().get("/identities").await.text();
    rig.daemon.write(
        "config/secret.json",
        rig.secret.to_string().replace("\"password\":\"", "\"password\":*"),
    );
    rig.daemon.logs("bad manifest file").await;

    let mut secrets = rig.proxy.secrets();
    assert!(secrets.contains(&rig.domain.password) && secrets.len() > 10);
    secrets.extend(["the-api-token", "a-wrong-token", "Rd7!"].map(String::from));
    secrets
        .extend([identity, rotated].map(|it| text(&it.json["spec"]["openstack"]["cloudConfig"])));
    assert!(!secrets.iter().any(|secret| errors.contains(secret)), "{errors}");
    rig.daemon.assert_keeps_none_of(secrets).await;
}

#[tokio::test]
async fn every_change_is_audited_and_counted() {
    let rig = Rig::quiet(&[]).await;
    let api = rig.api().with("x-request-id", "from-the-caller");
    let identity = Identity::from(api.post("/identities", json!({})).await);
    for (series, value) in [
        ("identities{region=\"demo\",state=\"provisioned\"}", 1),
        ("identities{region=\"demo\",state=\"error\"}", 0),
        ("flavors_advertised{region=\"demo\"}", 12),
        ("images_advertised{region=\"demo\"}", 5),
        ("flavors_excluded{region=\"demo\",reason=\"excluded_extra_spec\"}", 1),
        ("images_excluded{region=\"demo\",reason=\"invalid_signature\"}", 2),
        (
            "api_requests_total{method=\"POST\",route=\"/api/v1/regions/{region}/identities\",code=\"201\"}",
            1,
        ),
        (
            "api_request_duration_seconds_count{method=\"POST\",route=\"/api/v1/regions/{region}/identities\"}",
            1,
        ),
        // Once for the listing, and once for the networks that the new project can use.
        ("cloud_calls_total{service=\"neutron\",outcome=\"success\"}", 2),
        ("cloud_call_duration_seconds_count{service=\"neutron\",outcome=\"success\"}", 2),
    ] {
        assert_eq!(rig.daemon.metric(series).await, Some(value.into()), "{series}");
    }

    let credentials = format!("{}/credentials", identity.path);
    let rotated = rig.api().post(&credentials, json!({})).await;
    api.delete(&format!("{credentials}/{}", identity.credential_id)).await.ok();
    api.delete(&identity.path).await.ok();
    api.delete(&identity.path).await.fails(404, "");
    let lines = rig.daemon.events("change");
    assert!(lines.iter().all(|it| it["actor"] == "system:local" && it["identity"] == identity.id));
    let said = lines
        .iter()
        .map(|it| ["action", "outcome", "request_id"].map(|key| text(&it[key])).join(" "));
    let expected = [
        "create success from-the-caller",
        &format!("rotate success {}", rotated.header("x-request-id")),
        "revoke success from-the-caller",
        "delete success from-the-caller",
        "delete refused from-the-caller",
    ];
    assert_eq!(said.collect::<Vec<_>>(), expected);
    assert!(
        rig.daemon
            .events("cloud call")
            .iter()
            .any(|it| it["span"]["request_id"] == "from-the-caller")
    );
}

#[tokio::test]
async fn sigterm_finishes_the_requests_under_way_and_a_second_signal_does_not_wait() {
    let mut rig = Rig::new(&[]).await;
    for patient in [true, false] {
        rig.start().await;
        assert_eq!(rig.daemon.admin.get("/healthz").await.status, 200);
        let gate = Gate::new();
        let (hold, api) = (gate.clone(), rig.api());
        let last_call = "Keystone POST /v3/users/_/application_credentials";
        rig.proxy.on(last_call, move |_| Action::HoldAfter(hold.clone()));
        let stop = async {
            gate.reached().await;
            rig.daemon.signal("TERM").await;
            eventually("it drains", || async {
                rig.daemon.admin.get("/readyz").await.status == 503
            })
            .await;
            if patient { gate.open() } else { rig.daemon.signal("INT").await }
        };
        let (reply, ()) = tokio::join!(api.post("/identities", json!({})), stop);
        assert_eq!(reply.status, if patient { 201 } else { 0 });
        assert_eq!(rig.daemon.exited().await.success(), patient);
    }
}

#[tokio::test]
async fn a_start_that_cannot_work_says_why() {
    let mut first = Daemon::standalone(&[]);
    first.start().await;
    assert_contains(&first.refusal().await, "another regiond has it open");
    let taken = format!("--listen={}", first.root.base.trim_start_matches("http://"));
    assert_contains(&Daemon::standalone(&[&taken]).refusal().await, "choose another --listen");
    first.args.push(taken);
    assert_contains(&first.refusal().await, "another regiond has it open");
    assert_contains(
        &Daemon::standalone(&["--token-file=none.csv"]).refusal().await,
        "--token-file none.csv",
    );
    assert_contains(
        &Daemon::new(&["--config=none", "--state=s"]).refusal().await,
        "--config folder none",
    );
}

#[tokio::test]
async fn at_the_usual_level_only_failed_reads_are_logged_and_they_name_their_caller() {
    let mut daemon = Daemon::standalone(&["--log-level=info"]);
    daemon.start().await;
    daemon.says("/regions", "[]").await;
    let failed = daemon.api.get("/regions/none").await;
    let lines = daemon.events("request");
    assert!(lines.iter().all(|line| line["status"] != 200));
    let span = &lines.last().unwrap()["span"];
    assert_eq!(span["request_id"], failed.header("x-request-id"));
    assert_eq!(span["caller"], "system:local");
}
