//! OIDC, TLS and CORS. The Kubernetes API server is the real issuer.

use std::sync::{Arc, Mutex};

use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, ECDSA_P521_SHA512_FIXED_SIGNING, EcdsaKeyPair, KeyPair,
};
use axum::routing::get;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use crate::support::tls::certificate;
use crate::support::*;

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

fn encode(part: &Value) -> String {
    URL_SAFE_NO_PAD.encode(part.to_string())
}

fn decode(token: &str, part: usize) -> Value {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(part).unwrap()).unwrap())
        .unwrap()
}

fn sign_rsa(key: &aws_lc_rs::rsa::KeyPair, header: &Value, claims: &Value) -> String {
    let message = format!("{}.{}", encode(header), encode(claims));
    let (padding, random) =
        (&aws_lc_rs::signature::RSA_PKCS1_SHA256, aws_lc_rs::rand::SystemRandom::new());
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(padding, &random, message.as_bytes(), &mut signature).unwrap();
    format!("{message}.{}", URL_SAFE_NO_PAD.encode(signature))
}

#[tokio::test]
async fn only_sound_tokens_of_the_real_issuer_are_accepted() {
    let (kube, namespace) = (Kube::shared(), unique("oidc"));
    kube.namespace(&namespace).await;
    let issuer = format!("--oidc-issuer={}", kube.api.base);
    let mut daemon = Daemon::standalone(&[
        &issuer,
        "--oidc-audience=regiond",
        "--oidc-ca-file=ca.pem",
        "--bindings=b.yaml",
    ]);
    daemon.write("ca.pem", &kube.ca);
    let user = format!("oidc:system:serviceaccount:{namespace}:ci");
    daemon.write("b.yaml", json!({"bindings": [{"users": [user], "role": "viewer"}]}));
    daemon.start().await;
    let call = async |token: &str| daemon.api.with_token(token).get("/regions").await;

    let token = kube.token(&namespace, "ci", &["regiond"]).await;
    call(&token).await.ok();
    call(&kube.token(&namespace, "other", &["regiond"]).await).await.fails(403, "viewer role");
    call(&kube.token(&namespace, "ci", &["another"]).await).await.fails(401, "is not for regiond");

    // The issuer will not make bad tokens, so these are signed with its own key.
    let pem = PrivateKeyDer::from_pem_file(kube.setting("KUBE_LAB_SA_KEY")).unwrap();
    let real_key = aws_lc_rs::rsa::KeyPair::from_pkcs8(pem.secret_der()).unwrap();
    let (header, claims) = (decode(&token, 0), decode(&token, 1));
    let altered = |name: &str, value: Value| {
        let mut claims = claims.as_object().unwrap().clone();
        claims.insert(name.into(), value);
        claims.retain(|_, value| !value.is_null());
        sign_rsa(&real_key, &header, &claims.into())
    };
    call(&altered("jti", json!("unharmed"))).await.ok();
    let other_key = aws_lc_rs::rsa::KeyPair::generate(aws_lc_rs::rsa::KeySize::Rsa2048).unwrap();
    let public_as_secret = EncodingKey::from_secret(real_key.public_key().as_ref()).unwrap();
    for (forged, cause) in [
        (altered("exp", json!(now() - 60)), "has expired"),
        (altered("nbf", json!(now() + 600)), "is not valid yet"),
        (altered("exp", Value::Null), "has no exp claim"),
        (altered("aud", Value::Null), "has no aud claim"),
        (altered("sub", Value::Null), "has no sub claim"),
        (altered("iss", json!("https://issuer.example")), "not known"),
        (format!("{}.{}.", encode(&json!({"alg": "none"})), encode(&claims)), "accepted algorithm"),
        (format!("{}.{}.", encode(&header), encode(&claims)), "not signed by"),
        (sign_rsa(&other_key, &header, &claims), "not signed by"),
        (
            jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &public_as_secret)
                .unwrap(),
            "accepted algorithm",
        ),
    ] {
        call(&forged).await.fails(401, cause);
    }

    daemon.write("b.yaml", "bindings: []");
    eventually("the binding is withdrawn", || async { call(&token).await.status == 403 }).await;
    daemon.assert_keeps_none_of([token]).await;
}

/// The real issuer cannot be made to rotate or lose its keys, so this one is canned.
#[tokio::test]
async fn a_rotated_key_is_picked_up_and_an_absent_issuer_fails_closed() {
    // Each key's ID is its algorithm.
    let keys =
        [("ES256", &ECDSA_P256_SHA256_FIXED_SIGNING), ("ES512", &ECDSA_P521_SHA512_FIXED_SIGNING)]
            .map(|(id, algorithm)| (id, EcdsaKeyPair::generate(algorithm).unwrap()));
    let jwk = |(id, key): &(&str, EcdsaKeyPair)| {
        let point = &key.public_key().as_ref()[1..];
        let ((x, y), curve) =
            (point.split_at(point.len() / 2), if *id == "ES256" { "P-256" } else { "P-521" });
        json!({"kty": "EC", "crv": curve, "kid": id, "x": URL_SAFE_NO_PAD.encode(x), "y": URL_SAFE_NO_PAD.encode(y)})
    };
    let documents = Arc::new(Mutex::new((json!({}), 0)));
    let served = documents.clone();
    let issuer = serve(axum::Router::new().fallback(get(async move || {
        served.lock().unwrap().1 += 1;
        axum::Json(served.lock().unwrap().0.clone())
    })))
    .await;
    let publish = |key| {
        let keys = [json!({"kty": "unheard-of"}), jwk(key)];
        documents.lock().unwrap().0 =
            json!({"issuer": issuer, "jwks_uri": format!("{issuer}/keys"), "keys": keys});
    };
    let flags = [
        &format!("--oidc-issuer={issuer}"),
        "--oidc-audience=regiond",
        "--oidc-groups-claim=realm_access.roles",
        "--bindings=b.yaml",
    ];
    let mut daemon = Daemon::standalone(&flags);
    daemon.write("b.yaml", "bindings: [{groups: [staff], role: viewer}]");
    daemon.start().await;
    let call = async |(id, key): &(&str, EcdsaKeyPair)| {
        let claims = json!({"iss": issuer, "aud": "regiond", "exp": now() + 600, "sub": unique("u"), "realm_access": {"roles": ["staff", "regiond:admin"]}});
        let message = format!("{}.{}", encode(&json!({"alg": id, "kid": id})), encode(&claims));
        let signature =
            key.sign(&aws_lc_rs::rand::SystemRandom::new(), message.as_bytes()).unwrap();
        daemon
            .api
            .with_token(&format!("{message}.{}", URL_SAFE_NO_PAD.encode(signature)))
            .get("/regions")
            .await
    };

    call(&keys[0]).await.fails(503, "cannot be checked");
    publish(&keys[0]);
    eventually("the keys are fetched", || async { call(&keys[0]).await.is_ok() }).await;
    let fetches = documents.lock().unwrap().1;
    call(&keys[0]).await.ok();
    assert_eq!(documents.lock().unwrap().1, fetches, "known keys are not fetched again");

    publish(&keys[1]);
    eventually("the new key works", || async { call(&keys[1]).await.is_ok() }).await;
    call(&keys[0]).await.fails(401, "not signed by");

    daemon.write("b.yaml", "bindings: []");
    eventually("no group has a role", || async { call(&keys[1]).await.status == 403 }).await;
}

#[tokio::test]
async fn a_renewed_certificate_is_served_without_a_restart() {
    let mut daemon = Daemon::standalone(&["--tls-cert=tls.crt", "--tls-key=tls.key"]);
    let [first, second] = [certificate(), certificate()];
    daemon.write("tls.crt", &first.1);
    daemon.write("tls.key", &second.2);
    assert_contains(&daemon.refusal().await, "not a usable pair");
    daemon.write("tls.key", &first.2);
    daemon.start().await;
    let api = Api::new(daemon.api.base.replace("http:", "https:"));
    let trusts = async |ca: &str| api.trusting(ca).get("/regions").await.is_ok();
    assert!(trusts(&first.0).await && !trusts(&second.0).await);

    daemon.write("tls.crt", &second.1);
    daemon.logs("its last good content stays").await;
    assert!(trusts(&first.0).await);
    daemon.write("tls.key", &second.2);
    eventually("it is renewed", || trusts(&second.0)).await;
}

#[tokio::test]
async fn only_listed_origins_may_call_from_a_page() {
    let mut daemon =
        Daemon::standalone(&["--token-file=t.csv", "--cors-origins=https://console.example/"]);
    daemon.write("t.csv", "t,ann,1,regiond:viewer");
    daemon.start().await;
    for (origin, allowed) in [("https://console.example", true), ("https://other.example", false)] {
        let page = daemon.api.with("origin", origin);
        let preflight = page.with("access-control-request-method", "POST");
        let preflight =
            Reply::to(preflight.request(reqwest::Method::OPTIONS, "/regions/r/identities")).await;
        assert_contains(preflight.header("access-control-allow-headers"), "authorization");
        for reply in
            [preflight, page.with_token("t").get("/regions").await, page.get("/regions").await]
        {
            assert_eq!(
                reply.headers.get("access-control-allow-origin").is_some_and(|it| it == origin),
                allowed
            );
        }
    }
}
