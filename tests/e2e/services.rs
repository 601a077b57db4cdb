//! Exported Services, from two real API servers to the answers of a real DNS server.

use std::process::Stdio;

use tokio::process::{Child, Command};

use crate::kubernetes::{apply, gpu_node, reader_token};
use crate::support::browser::Browser;
use crate::support::hub::{leading_to, manifests};
use crate::support::kube::OwnLab;
use crate::support::site::merge;
use crate::support::*;

/// One cluster's part of the namespace that both have.
struct Namespace(Kube, String);

impl Namespace {
    fn slices(&self) -> Api {
        self.0.api.under(&format!("/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices", self.1))
    }

    /// No controller runs, so this also writes what they would.
    async fn add(&self, name: &str, kind: &str, label: &str, ingress: Value) {
        let services = self.0.api.under(&format!("/api/v1/namespaces/{}/services", self.1));
        let metadata = json!({"name": name, "labels": {"region.unikorn-cloud.org/export": label}});
        let spec = json!({"type": kind, "ports": [{"port": 80}]});
        services.post("", json!({"metadata": metadata, "spec": spec})).await.ok();
        let status = json!({"status": {"loadBalancer": {"ingress": ingress}}});
        merge(&services, &format!("/{name}/status"), status).await.ok();
        let metadata = json!({"name": name, "labels": {"kubernetes.io/service-name": name}});
        let slice = json!({"metadata": metadata, "addressType": "IPv4", "endpoints": [{"addresses": ["10.0.0.1"]}]});
        self.slices().post("", slice).await.ok();
    }

    async fn set_ready(&self, name: &str, is_ready: bool) {
        let endpoint = json!({"addresses": ["10.0.0.1"], "conditions": {"ready": is_ready}});
        merge(&self.slices(), &format!("/{name}"), json!({"endpoints": [endpoint]})).await.ok();
    }
}

/// CoreDNS, on the file that the command keeps current.
struct Dns {
    shell: Shell,
    port: String,
    _server: Child,
}

impl Dns {
    async fn start(shell: Shell) -> Self {
        let port = free_address().replace("127.0.0.1:", "");
        shell.regiond("services --zone --file zone").await.ok();
        let config =
            format!("gpu.test:{port} {{\nbind 127.0.0.1\nfile zone {{\nreload 200ms\n}}\n}}");
        shell.write("Corefile", config);
        let mut server = Command::new("coredns");
        server.current_dir(shell.path("")).stdout(Stdio::null()).kill_on_drop(true);
        Self { _server: server.spawn().unwrap(), shell, port }
    }

    /// Waits until `dig` gives these lines, in any order.
    async fn answers(&self, name: &str, kind: &str, expected: &[&str]) {
        let query = format!("@127.0.0.1 -p {} +short +time=1 {name} {kind}", self.port);
        eventually(&format!("{name} {kind} is {expected:?}"), || async {
            self.shell.regiond("services --zone --file zone").await;
            let answer = self.shell.run("dig", &query).await;
            let lines = Vec::from_iter(answer.out.lines().map(|line| line.trim_end_matches('.')));
            answer.code == 0
                && lines.len() == expected.len()
                && lines.iter().all(|it| expected.contains(it))
        })
        .await;
    }
}

#[tokio::test]
async fn dig_follows_a_service_as_it_loses_its_endpoints_and_a_cluster_goes_down() {
    let (kube, name) = (Kube::shared(), unique("team"));
    let values = json!({"healthThreshold": "1s", "dns": {"domain": "gpu.test", "nameservers": ["ns.example"]}});
    let ((lab, own), hub) = tokio::join!(OwnLab::start(9), Site::install(kube.clone(), values));
    let (uk, leeds) = (Namespace(own.clone(), name.clone()), Namespace(kube.clone(), name.clone()));
    tokio::join!(own.namespace(&name), kube.namespace(&name));
    let hosts = json!([{"ip": "192.0.2.1"}, {"ip": "2001:db8::1"}]);
    uk.add("web", "LoadBalancer", "true", hosts).await;
    uk.add("named", "LoadBalancer", "true", json!([{"hostname": "localhost"}])).await;
    uk.add("private", "LoadBalancer", "false", json!([{"ip": "192.0.2.9"}])).await;
    uk.add("inner", "ClusterIP", "true", json!([])).await;
    leeds.add("web", "LoadBalancer", "true", json!([{"ip": "192.0.2.2"}])).await;
    for zone in ["a", "b"] {
        own.api.post("/api/v1/nodes", gpu_node(zone, zone)).await.ok();
    }
    own.define("about.k8s.io", "ClusterProperty", "clusterproperties", "Cluster").await;
    let property = json!({"apiVersion": "about.k8s.io/v1alpha1", "kind": "ClusterProperty", "metadata": {"name": "cluster.clusterset.k8s.io"}, "spec": {"value": "uk-1"}});
    own.api.post("/apis/about.k8s.io/v1alpha1/clusterproperties", property).await.ok();
    kube.define("externaldns.k8s.io", "DNSEndpoint", "dnsendpoints", "Namespaced").await;

    // One cluster is the hub's own region, and the other is a site's.
    own.apply_example("cluster-reader").await;
    let token = own.token("kube-system", "regiond-reader", &[]).await;
    let secret =
        json!({"metadata": {"name": "uk"}, "stringData": {"token": token, "caBundle": own.ca}});
    hub.secrets.post("", secret).await.ok();
    let section = json!({"apiEndpoint": own.api.base, "kubeConfigSecret": {"name": "uk"}, "exportServices": true});
    let region = json!({"apiVersion": "region.unikorn-cloud.org/v1alpha1", "kind": "Region", "metadata": {"name": "uk"}, "spec": {"provider": "kubernetes", "kubernetes": section}});
    hub.regions.post("", region).await.ok();
    let mut site = Daemon::standalone(&["--token-file=tokens.csv"]);
    site.write("tokens.csv", "hub-token,hub,1,regiond:peer");
    let secret = json!({"token": reader_token(&kube).await, "caBundle": kube.ca});
    kube.apply_example("cluster-services").await;
    apply(&site, json!({"apiEndpoint": kube.api.base, "exportServices": true}), secret);
    site.start().await;
    let mut spec = leading_to(&site);
    spec["ttl"] = "6s".into();
    let [peer, secret] = manifests("leeds", "hub-token", spec);
    let in_namespace =
        |group| kube.api.under(&format!("/apis/{group}/v1alpha1/namespaces/{}", hub.namespace));
    hub.secrets.post("", secret).await.ok();
    in_namespace("region.unikorn-cloud.org").post("/peers", peer).await.ok();

    let mut daemon = hub.replica().await;
    daemon.says("/services", "apply deploy/examples/cluster-services.yaml").await;
    assert_eq!(daemon.api.get("/regions/uk").await.ok()["status"]["cluster"]["id"], "uk-1");
    own.apply_example("cluster-services").await;
    daemon.says("/services", "\"problems\":[]").await;
    let mut list = daemon.says("/services", "192.0.2.2").await["services"].take();
    list.as_array_mut().unwrap().retain(|service| service["namespace"] == name);
    let named = |place: &str| format!("web.{name}.svc.{place}gpu.test");
    let (global, regional, zonal) = (named(""), named("uk."), named("b.uk."));
    assert_eq!(
        (&list[0]["name"], &list[1]["dnsName"], &list[2]),
        (&json!("named"), &json!(global), &Value::Null)
    );
    let ingress = json!([{"ip": "192.0.2.1"}, {"ip": "2001:db8::1"}]);
    assert_eq!(
        list[1]["regions"][1],
        json!({"region": "uk", "zones": ["a", "b"], "ingress": ingress, "ready": true})
    );
    assert_eq!(daemon.metric("exported_services{region=\"uk\",ready=\"true\"}").await, Some(2.0));

    let mut shell = Shell::new();
    shell.write("ca.crt", site::published_ca(&kube, &hub.namespace, "regiond-ca").await);
    for (variable, value) in
        [("URL", &*daemon.root.base), ("TOKEN", &hub.token), ("CA_FILE", "ca.crt")]
    {
        shell.export(&format!("REGIOND_{variable}"), value);
    }
    assert_contains(&shell.regiond("services").await.ok(), "192.0.2.1,2001:db8::1");
    let dns = Dns::start(shell).await;
    let published = async |dns_name: &str, kind: &str, targets: &[&str]| {
        let path = format!("/dnsendpoints/regiond.web.{name}");
        let wanted =
            json!({"dnsName": dns_name, "recordType": kind, "recordTTL": 180, "targets": targets});
        eventually(&format!("the DNSEndpoint has {wanted}"), || async {
            let object = in_namespace("externaldns.k8s.io").get(&path).await.json;
            object["spec"]["endpoints"].as_array().is_some_and(|all| all.contains(&wanted))
        })
        .await;
    };
    dns.answers(&global, "A", &["192.0.2.1", "192.0.2.2"]).await;
    dns.answers(&zonal, "A", &["192.0.2.1"]).await;
    dns.answers(&named("a.uk."), "AAAA", &["2001:db8::1"]).await;
    dns.answers(&global.replace("web.", "named."), "A", &["127.0.0.1"]).await;
    dns.answers("gpu.test", "NS", &["ns.example"]).await;
    published(&global, "A", &["192.0.2.1", "192.0.2.2"]).await;

    uk.set_ready("web", false).await;
    dns.answers(&zonal, "A", &[&regional, &global, "192.0.2.2"]).await;
    published(&zonal, "CNAME", &[&regional]).await;
    uk.set_ready("web", true).await;
    dns.answers(&zonal, "A", &["192.0.2.1"]).await;

    // A site's names outlast its offer.
    site.signal("STOP").await;
    daemon.says("/services", "its offer has lapsed").await;
    dns.answers(&named("leeds.edge."), "A", &[&global, "192.0.2.1"]).await;
    site.signal("CONT").await;
    dns.answers(&named("leeds.edge."), "A", &["192.0.2.2"]).await;

    let services = own.api.under(&format!("/api/v1/namespaces/{name}/services"));
    services.delete("/named").await.ok();
    let (objects, gone) =
        (in_namespace("externaldns.k8s.io"), format!("/dnsendpoints/regiond.named.{name}"));
    eventually("its DNSEndpoint goes", || async { objects.get(&gone).await.status == 404 }).await;

    lab.run("stop-api").await;
    dns.answers(&zonal, "A", &[&regional, &global, "192.0.2.2"]).await;
    published(&zonal, "CNAME", &[&regional]).await;
    // A new process has never seen that cluster's zones.
    daemon.stop().await;
    hub.serves(&mut daemon).await;
    published(&zonal, "CNAME", &[&global]).await;
    assert!(!daemon.log().contains("API answered 403"), "a right is missing");
}

#[tokio::test]
async fn the_console_lists_services_and_no_zone_is_served_before_each_cluster_has_answered() {
    let (kube, name) = (Kube::shared(), unique("team"));
    kube.namespace(&name).await;
    let namespace = Namespace(kube.clone(), name);
    namespace.add("shown", "LoadBalancer", "true", json!([{"ip": "192.0.2.7"}])).await;
    let secret = json!({"token": reader_token(&kube).await, "caBundle": kube.ca});
    kube.apply_example("cluster-services").await;
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let section = |endpoint: &str| json!({"apiEndpoint": endpoint, "exportServices": true});
    let mut daemon = Daemon::standalone(&["--dns-domain=gpu.test", "--dns-federation=fed"]);
    apply(&daemon, section(&format!("https://{}", silent.local_addr().unwrap())), secret.clone());
    daemon.start().await;
    daemon.api.get("/services/zone").await.fails(503, "the region edge is still being read");

    apply(&daemon, section(&kube.api.base), secret);
    daemon.says("/services/zone", "192.0.2.7").await;
    let browser = Browser::start().await;
    browser.open(&format!("{}/console/#/services", daemon.root.base)).await;
    browser.shows("td", "edge Ready\n192.0.2.7").await;
    browser.shows("td", &format!("shown.{}.fed.svc.gpu.test", namespace.1)).await;
    assert_eq!(browser.take_complaints().await, [] as [Value; 0]);

    let refused = Daemon::standalone(&["--dns-domain=gpu.test", "--dns-nameservers=ns.gpu.test"]);
    assert_contains(&refused.refusal().await, "must be outside --dns-domain");
}
