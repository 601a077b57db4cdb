//! The ways to a cluster: its addresses by client network, and a proxy that wants headers.

use crate::kubernetes::{apply, reader_token, write_secret};
use crate::support::hub::{Hub, SyncMode};
use crate::support::*;

async fn endpoint_for(
    region: &Api,
    source: [u8; 4],
    header: Option<(&'static str, &str)>,
) -> Value {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let mut api = header.map_or(region.clone(), |(name, value)| region.with(name, value));
    api.client = client.local_address(std::net::IpAddr::from(source)).build().unwrap();
    api.get("").await.ok()["spec"]["apiEndpoint"].take()
}

#[tokio::test]
async fn regiond_and_each_caller_get_the_address_for_their_own_network() {
    let (kube, trust) = (Kube::shared(), "--trusted-proxies=127.0.0.3");
    let (mut site, mut hub) = (Daemon::standalone(&[trust]), Hub::new(SyncMode::Pull));
    // Nothing listens at these, so only the right entry gives a region that works.
    let dead = [(); 3].map(|()| format!("https://{}", free_address()));
    let entries = [
        ("0.0.0.0/0", dead[0].as_str()),
        ("127.0.0.2/32", &dead[1]),
        ("127.0.0.0/24", &kube.api.base.replace("https://", "")),
        ("2001:db8::/32", "2001:db8::1"),
        ("2001:db8:1::/48", "six.example:6443"),
    ]
    .map(|(network, address)| json!({"clientCIDR": network, "serverAddress": address}));
    let mut section = json!({"apiEndpoint": dead[2], "serverAddressByClientCIDRs": entries});
    let secret = json!({"token": reader_token(&kube).await, "caBundle": kube.ca});
    apply(&site, section.clone(), secret.clone());
    hub.0.args.push(trust.into());
    tokio::join!(site.start(), hub.restart());
    hub.peer("leeds", "hub", &site, json!({}));
    hub.0.says("/regions/leeds.edge", "\"provisioned\"").await;

    for region in [site.api.under("/regions/edge"), hub.0.api.under("/regions/leeds.edge")] {
        for (last, header, expected) in [
            (1, None, kube.api.base.as_str()),
            (2, None, &dead[1]),
            (2, Some(("x-forwarded-for", "192.0.2.1")), &dead[1]),
            (3, Some(("x-forwarded-for", "127.0.0.2, 192.0.2.1")), &dead[0]),
            (3, Some(("x-forwarded-for", "2001:db8:2::1")), "https://[2001:db8::1]"),
            (
                3,
                Some(("forwarded", "proto=https;For=\"[2001:db8:1::1]\"")),
                "https://six.example:6443",
            ),
            (3, Some(("x-forwarded-for", "fd00::1")), &dead[2]),
        ] {
            assert_eq!(
                endpoint_for(&region, [127, 0, 0, last], header).await,
                expected,
                "{header:?}"
            );
        }
    }
    assert_eq!(site.api.get("/regions").await.ok()[0]["spec"]["apiEndpoint"], kube.api.base);

    section["serverAddressByClientCIDRs"][1]["clientCIDR"] = "10.0.0.0/33".into();
    apply(&site, section, secret.clone());
    site.says("/regions/edge", "serverAddressByClientCIDRs[1].clientCIDR must be like").await;
    apply(&site, json!({"apiEndpoint": kube.api.base}), secret);
    let region = site.says("/regions/edge", "\"provisioned\"").await;
    assert_eq!(region["spec"], json!({"type": "kubernetes"}));
}

#[tokio::test]
async fn a_proxy_gets_the_headers_in_a_secret_and_no_message_quotes_them() {
    let (kube, proxy) = (Kube::shared(), Tunnel::start("http").await);
    let mut daemon = Daemon::standalone(&[]);
    let section = json!({"apiEndpoint": kube.api.base, "proxyURL": proxy.url, "proxyHeaderSecret": {"name": "door"}});
    apply(&daemon, section, json!({"token": reader_token(&kube).await, "caBundle": kube.ca}));
    write_secret(&daemon, "door", json!({"headers": "X-Site: leeds\nhunter2"}));
    daemon.start().await;
    let region = daemon.says("/regions/edge", "line 2 is not like Name: value").await;
    assert!(!region.to_string().contains("hunter2") && !proxy.was_used());

    let headers = "X-Site: leeds\r\n\r\nProxy-Authorization:  Bearer hunter2 \r\n";
    write_secret(&daemon, "door", json!({"headers": headers}));
    daemon.says("/regions/edge", "\"provisioned\"").await;
    let head = proxy.head.lock().unwrap().clone();
    assert_contains(&head, "x-site: leeds\r\nproxy-authorization: Bearer hunter2\r\n");
    daemon.assert_keeps_none_of(["hunter2".to_owned()]).await;
}
