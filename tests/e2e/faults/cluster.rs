//! The same faults in each write to the Kubernetes store, and in the delivery of a Secret.
//!
//! Most of this work is the daemon's own, so a fault lasts only until it has fired.

use super::*;
use crate::support::rig::{decode, log_in_with};
use crate::support::site::{self, reaches, region};

const WORKERS: usize = 2;

#[derive(Clone, Copy, Debug, strum::VariantArray)]
enum Operation {
    Create,
    Delete,
    Declare,
    /// Its Secret is deleted.
    Redeliver,
    /// With `kubectl delete`.
    Withdraw,
}

#[tokio::test]
async fn every_fault_in_the_kubernetes_store_or_a_delivery_is_recovered_from() {
    let mut workers = join_all((0..WORKERS).map(|_| Worker::start())).await;
    let (mut count, mut cases) = (0, Vec::new());
    for &operation in Operation::VARIANTS {
        let points = workers[0].run(operation, None).await;
        assert!(!points.is_empty(), "{operation:?} writes nothing");
        count += points.len();
        for point in points {
            cases.extend(Fault::VARIANTS.iter().map(|&fault| (operation, point.clone(), fault)));
        }
    }
    assert!(cases.iter().any(|(_, point, _)| point.label.ends_with("/secrets")));
    let (total, cases) = (cases.len(), Mutex::new(sample(cases, |case| &case.1)));
    let next = || cases.lock().unwrap().pop();
    let work = workers.iter_mut().map(async |worker| {
        while let Some((operation, point, fault)) = next() {
            println!("{}: {operation:?} {point:?} {fault:?}", worker.site.namespace);
            worker.run(operation, Some((&point, fault))).await;
        }
        worker.daemon.assert_keeps_none_of(worker.site.proxy.secrets()).await;
    });
    join_all(work).await;
    assert_documented("The Kubernetes store and Secrets", count, total);
}

/// Empty for all but a write to a record, a Secret or an idempotency key.
fn label(call: &proxy::Call) -> String {
    let is_key = format!("{}{}", call.path, call.body).contains("regiond-key-");
    let is_ours = is_key || call.path.contains("/identities") || call.path.contains("/secrets");
    let is_write = call.method != "GET" && !call.path.contains("dryRun");
    match call.service == Service::Kube && is_write && is_ours {
        true => call.label(),
        false => String::new(),
    }
}

struct Worker {
    site: Site,
    daemon: Daemon,
}

impl Worker {
    async fn start() -> Self {
        let site = Site::install(Kube::shared(), json!({})).await;
        let roles = json!({"spec": {"openstack": {"identity": {"clusterRoles": ["member"]}}}});
        site::merge(&site.regions, "/demo", roles).await.ok();
        let mut daemon = site::replica(&site.kube, &site.namespace).await;
        let mut config: Value =
            std::fs::read_to_string(daemon.path("kubeconfig")).unwrap().parse().unwrap();
        config["clusters"][0]["cluster"] = json!({"server": site.proxy.endpoint(Service::Kube)});
        daemon.write("kubeconfig", config);
        site.serves(&mut daemon).await;
        Self { site, daemon }
    }

    /// Identities are left in place, so each case counts what it added.
    async fn run(&mut self, operation: Operation, fault: Option<(&Point, Fault)>) -> Vec<Point> {
        let (name, before) = (unique("case"), self.site.domain.census().await.0);
        let api = |daemon: &Daemon| region(daemon).with_key(&name);
        let spec = json!({"region": "demo", "secretName": name});
        let (mut path, mut earlier) = (format!("/identities/{name}"), None);
        match operation {
            Operation::Create | Operation::Declare => {}
            Operation::Delete => {
                path = Identity::from(api(&self.daemon).post("/identities", json!({})).await).path
            }
            Operation::Redeliver | Operation::Withdraw => {
                self.site.declare(&name, spec.clone()).await;
                earlier = Some(self.delivered(&name).await);
            }
        }

        let (site, first) = (self.site.clone(), api(&self.daemon));
        site.proxy.take_calls();
        let request = async {
            match operation {
                Operation::Create => drop(first.post("/identities", json!({})).await),
                Operation::Delete => drop(first.delete(&path).await),
                Operation::Declare => site.declare(&name, spec).await,
                Operation::Redeliver => drop(site.secrets.delete(&format!("/{name}")).await.ok()),
                Operation::Withdraw => drop(site.identities.delete(&format!("/{name}")).await.ok()),
            }
        };
        match fault {
            Some((point, fault)) => self.suffer(request, point, fault).await,
            None => request.await,
        }

        let remains = match operation {
            Operation::Create if fault.is_none() => true,
            Operation::Create => {
                Identity::from(api(&self.daemon).post("/identities", json!({})).await).works().await
            }
            Operation::Declare | Operation::Redeliver => {
                let clouds_yaml = self.delivered(&name).await;
                for clouds_yaml in earlier.iter().chain([&clouds_yaml]) {
                    log_in_with(clouds_yaml).await.ok();
                }
                true
            }
            Operation::Delete | Operation::Withdraw => {
                // A deletion that was never recorded needs its caller again.
                if api(&self.daemon).get(&path).await.json["metadata"]["provisioningStatus"]
                    == "provisioned"
                {
                    api(&self.daemon).delete(&path).await.ok();
                }
                let object = path.trim_start_matches("/identities");
                eventually("it is gone", || async {
                    site.identities.get(object).await.status == 404
                })
                .await;
                false
            }
        };
        let count = before + usize::from(remains);
        assert_eq!(site.domain.census().await, (count, count));
        assert_eq!(site.identities.list("", "items").await.len(), count);
        let labels = site
            .proxy
            .take_calls()
            .iter()
            .map(label)
            .filter(|it| !it.is_empty())
            .collect::<Vec<_>>();
        Point::all(&labels)
    }

    async fn suffer(&mut self, request: impl Future<Output = ()>, point: &Point, fault: Fault) {
        let (fired, gate) = point.arm(&self.site.proxy, label, fault);
        let strike = async {
            eventually(&format!("{point:?} comes"), || async { fired.load(Ordering::SeqCst) })
                .await;
            if fault == Fault::Kill {
                gate.reached().await;
                self.daemon.kill().await;
            }
            self.site.proxy.pass_all();
        };
        tokio::join!(request, strike);
        if fault == Fault::Kill {
            // Rather than wait until the dead replica's Leases lapse.
            let leases = self.site.kubectl("get leases -o name").await;
            let held: Vec<&str> =
                leases.lines().filter(|name| !name.contains("regiond-key-")).collect();
            self.site.kubectl(&format!("delete {}", held.join(" "))).await;
            self.site.serves(&mut self.daemon).await;
        }
    }

    /// The Secret's clouds.yaml, once regiond has nothing left to write.
    async fn delivered(&self, name: &str) -> String {
        let secret = async || self.site.secrets.get(&format!("/{name}")).await;
        eventually("it is delivered and protected", || async {
            let metadata = secret().await.json["metadata"].take();
            metadata["finalizers"].is_array() && metadata["deletionTimestamp"].is_null()
        })
        .await;
        eventually("earlier credentials are retired", || async {
            let object = self.site.identities.get(&format!("/{name}")).await.ok();
            let all = object["status"]["record"]["credentials"].as_array().unwrap().iter();
            all.filter(|credential| credential["replaced"].is_null()).count() == 1
        })
        .await;
        reaches(&self.site.identities, name, "Provisioned", "").await;
        decode(&secret().await.ok()["data"]["clouds.yaml"])
    }
}
