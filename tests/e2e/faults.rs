//! One driver that breaks every cloud call and store write of every operation, in every way.
//!
//! It first runs an operation unharmed to learn its calls, so a new step is covered without a new
//! test. Each case then breaks one call, lets the caller or the daemon recover, and has an
//! administrator count what the cloud holds.
//!
//! `make faults` runs every case. `make test` has time for a [`sample`].

mod changes;
mod cluster;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use futures::future::join_all;
use strum::VariantArray;

use crate::support::furnish::Furniture;
use crate::support::proxy::Gate;
use crate::support::*;

/// Much of a case is spent waiting out the second after a password change.
const WORKERS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operation {
    Create(Caller, Quotas),
    Rotate,
    Revoke,
    Suspend,
    /// Every credential, while the identity is suspended.
    RevokeAll,
    Resume,
    /// Its quotas and its tags.
    Update,
    /// With this in the project, and the option that it needs.
    Delete(Option<Furniture>, Quotas),
}

/// What the caller does when its creation fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Caller {
    Retries,
    GivesUp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Quotas {
    None,
    Set,
}

impl Quotas {
    fn request(self) -> Value {
        if self == Self::Set { json!({"quotas": {"cores": 77}}) } else { json!({}) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
enum Fault {
    /// The call fails without effect, and so do its retries.
    FailsBefore,
    /// The call takes effect, and its caller never hears so.
    ReplyLost,
    /// The call takes effect, and the daemon is killed.
    Kill,
}

/// The `nth` call with this label within an operation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Point {
    label: String,
    nth: usize,
}

impl Point {
    fn all(labels: &[String]) -> Vec<Self> {
        let nth = |index: usize| labels[..index].iter().filter(|it| **it == labels[index]).count();
        (0..labels.len())
            .map(|index| Self { label: labels[index].clone(), nth: nth(index) })
            .collect()
    }

    /// A read changes nothing, so a kill or a lost reply there is like one at the call before.
    fn faults(&self, wanted: &[Fault]) -> Vec<Fault> {
        let is_distinct = |it: &Fault| *it == Fault::FailsBefore || !self.label.contains(" GET ");
        wanted.iter().copied().filter(is_distinct).collect()
    }

    /// A survey's lists are repeated by the same code, and a wait polls as often as it has to. The
    /// list of server groups stands for the later surveys.
    fn is_repetition(&self) -> bool {
        let is_own_step =
            self.label.starts_with("Keystone") || self.label.ends_with("os-server-groups");
        self.nth > 0 && self.label.contains(" GET ") && !is_own_step
    }

    /// Breaks this call. Returns whether it has come yet, and the gate at which a kill waits.
    fn arm(
        &self,
        proxy: &Proxy,
        label: impl Fn(&proxy::Call) -> String + Send + 'static,
        fault: Fault,
    ) -> (Arc<AtomicBool>, Gate) {
        let (fired, gate) = (Arc::new(AtomicBool::new(false)), Gate::new());
        let (point, firing, hold, mut passed) = (self.clone(), fired.clone(), gate.clone(), 0);
        proxy.rule(move |call| {
            if label(call) != point.label {
                return Action::Pass;
            }
            passed += 1;
            if passed <= point.nth
                || firing.swap(true, Ordering::SeqCst) && fault != Fault::FailsBefore
            {
                return Action::Pass;
            }
            match fault {
                Fault::FailsBefore => Action::fail(500),
                Fault::ReplyLost => Action::LoseReply,
                Fault::Kill => Action::HoldAfter(hold.clone()),
            }
        });
        (fired, gate)
    }
}

/// Of the cases, in the order of their points: those that `make test` runs. It takes one fault
/// for every third write, in turn. Another test fails each read of a survey, at less cost.
fn sample<T>(mut cases: Vec<T>, point: impl Fn(&T) -> &Point) -> Vec<T> {
    if std::env::var_os("ALL_FAULTS").is_some() {
        return cases;
    }
    cases.retain(|case| !point(case).label.contains(" GET "));
    let chosen: Vec<bool> = (cases.chunk_by(|a, b| point(a) == point(b)).enumerate())
        .flat_map(|(turn, same)| {
            (0..same.len()).map(move |index| turn % 3 == 0 && index == turn / 3 % same.len())
        })
        .collect();
    cases.into_iter().zip(chosen).filter_map(|(case, it)| it.then_some(case)).collect()
}

fn assert_documented(title: &str, points: usize, cases: usize) {
    let row = format!("| {title} | {points} | {cases} |");
    let documented = std::fs::read_to_string(repository("docs/architecture.md")).unwrap();
    assert!(documented.contains(&row), "docs/architecture.md should say {row}");
}

#[derive(Debug)]
struct Case {
    operation: Operation,
    point: Point,
    fault: Fault,
}

#[tokio::test]
async fn every_fault_in_a_creation_ends_in_one_identity_when_it_is_retried() {
    let operations = [Quotas::None, Quotas::Set].map(|it| Operation::Create(Caller::Retries, it));
    drive("Creation, retried", &[], &operations, Fault::VARIANTS).await;
}

/// Kills alone leave every state that the other faults can.
#[tokio::test]
async fn a_kill_at_any_point_of_a_creation_is_undone_or_finished_when_nobody_retries() {
    let operations = [Quotas::None, Quotas::Set].map(|it| Operation::Create(Caller::GivesUp, it));
    drive("Creation, abandoned", &[], &operations, &[Fault::Kill]).await;
}

#[tokio::test]
async fn every_fault_in_a_rotation_leaves_exactly_the_recorded_credentials() {
    drive("Rotation and revocation", &[], &[Operation::Rotate, Operation::Revoke], Fault::VARIANTS)
        .await;
}

#[tokio::test]
async fn no_fault_in_a_suspension_or_a_revocation_brings_a_credential_back() {
    let operations = [Operation::RevokeAll, Operation::Suspend, Operation::Resume];
    drive("Suspending, revoking all and resuming", &[], &operations, Fault::VARIANTS).await;
}

#[tokio::test]
#[ignore = "slow; `make faults` runs it"]
async fn no_fault_in_an_update_reports_a_quota_that_the_cloud_lacks() {
    drive("Update", &[], &[Operation::Update], Fault::VARIANTS).await;
}

#[tokio::test]
async fn every_fault_in_a_deletion_ends_in_a_clean_cloud() {
    let mut operations =
        vec![Operation::Delete(None, Quotas::None), Operation::Delete(None, Quotas::Set)];
    operations.extend(deletions(|it| matches!(it, Furniture::KeyPair | Furniture::Server)));
    drive("Deletion", &[], &operations, Fault::VARIANTS).await;
}

#[tokio::test]
#[ignore = "slow; `make faults` runs it"]
async fn every_fault_in_the_removal_of_each_kind_ends_in_a_clean_cloud() {
    use Furniture::*;
    // The others make no call of their own.
    let operations = deletions(|it| {
        !matches!(
            it,
            KeyPair | KeyPairElsewhere | Server | WiredServer | ServerElsewhere | ServerOnVolume
        )
    });
    let parts = &[Part::Cinder, Part::Octavia];
    drive("The removal of each kind", parts, &operations, Fault::VARIANTS).await;
}

fn deletions(is_wanted: fn(&Furniture) -> bool) -> Vec<Operation> {
    let contents = Furniture::VARIANTS.iter().copied().filter(is_wanted);
    contents.map(|furniture| Operation::Delete(Some(furniture), Quotas::None)).collect()
}

/// Each operation is broken at the calls that no earlier one in the list makes. With `parts`,
/// the calls that every deletion makes are left out.
async fn drive(title: &str, parts: &'static [Part], operations: &[Operation], faults: &[Fault]) {
    let mut workers = join_all((0..WORKERS).map(|_| Worker::start(operations[0], parts))).await;
    let is_wanted = |point: &Point| {
        let is_common = ["Keystone", "Nova", "Store"].iter().any(|it| point.label.starts_with(it));
        (parts.is_empty() || !is_common) && !point.is_repetition()
    };
    let (mut seen, mut total, mut cases) = (BTreeSet::new(), 0, Vec::new());
    for &operation in operations {
        let mut points = workers[0].run(operation, None).await;
        // These have calls of the same name, each of which does something else.
        if matches!(operation, Operation::Suspend | Operation::Resume) {
            seen.clear();
        }
        points.retain(|point| is_wanted(point) && seen.insert(point.clone()));
        total += points.len();
        assert!(!points.is_empty(), "{operation:?} makes no call of its own");
        for point in points {
            cases.extend(point.faults(faults).into_iter().map(|fault| Case {
                operation,
                point: point.clone(),
                fault,
            }));
        }
    }
    let has_writes = seen.iter().any(|point| point.label.starts_with("Store"));
    assert!(has_writes || !parts.is_empty(), "store writes are not seen");
    let count = cases.len();

    let cases = Mutex::new(sample(cases, |case| &case.point));
    let next = || cases.lock().unwrap().pop();
    let work = workers.iter_mut().map(async |worker| {
        while let Some(case) = next() {
            println!("{}: {case:?}", worker.rig.domain.id);
            worker.run(case.operation, Some(&case)).await;
        }
        worker.rig.daemon.assert_keeps_none_of(worker.rig.proxy.secrets()).await;
    });
    join_all(work).await;
    assert_documented(title, total, count);
}

struct Worker {
    rig: Rig,
}

impl Worker {
    async fn start(operation: Operation, parts: &'static [Part]) -> Self {
        // A retry must find its half-made identity, rather than race the rollback.
        let abandon =
            if matches!(operation, Operation::Create(Caller::Retries, _)) { "1h" } else { "2s" };
        let abandon = format!("--abandon-after={abandon}");
        let args = [UNDISTURBED, &[&abandon, "--creations-per-minute=999"]].concat();
        let mut rig =
            if parts.is_empty() { Rig::new(&args).await } else { Rig::with(parts, &args).await };
        rig.daemon
            .env
            .push(("REGIOND_STORE_FAULT_DRIVER".into(), rig.proxy.endpoint(Service::Store)));
        rig.openstack()["identity"] = json!({"quotas": {"ceiling": {"cores": 99}}});
        if !matches!(operation, Operation::Create(..)) {
            // Each further role would only repeat a grant, and Keystone is the slowest part.
            rig.openstack()["identity"]["clusterRoles"] = json!(["member"]);
        }
        rig.start().await;
        Self { rig }
    }

    /// Runs one case from start to finish, and returns the points that the operation passed.
    async fn run(&mut self, operation: Operation, case: Option<&Case>) -> Vec<Point> {
        match operation {
            Operation::Create(caller, quotas) => self.create(caller, quotas, case).await,
            Operation::Rotate | Operation::Revoke => self.change_credentials(operation, case).await,
            Operation::Suspend | Operation::RevokeAll | Operation::Resume => {
                self.change_access(operation, case).await
            }
            Operation::Update => self.update(case).await,
            Operation::Delete(contents, quotas) => self.delete(contents, quotas, case).await,
        }
    }

    /// Identities are left in place, so each case counts what it added.
    async fn create(&mut self, caller: Caller, quotas: Quotas, case: Option<&Case>) -> Vec<Point> {
        let (key, before) = (unique("key"), self.rig.identities().await.len());
        let request =
            async |api: Api| api.with_key(&key).post("/identities", quotas.request()).await;
        let (mut reply, points) = self.attempt(request(self.rig.api()), case).await;
        if caller == Caller::Retries && !reply.is_ok() {
            reply = request(self.rig.api()).await;
            assert!(reply.is_ok(), "{case:?}: {}", reply.text());
        }
        let rig = &self.rig;
        let is_settled = |it: &Value| it["metadata"]["provisioningStatus"] == "provisioned";
        eventually("it settles", || async { rig.identities().await.iter().all(is_settled) }).await;

        // A credential that exists may have been delivered, so its identity is finished.
        let is_issued = rig.proxy.count("Keystone POST /v3/users/_/application_credentials") > 0;
        let added = usize::from(reply.is_ok() || is_issued);
        assert_eq!(rig.identities().await.len(), before + added, "{case:?}");
        assert_eq!(rig.domain.census().await, (before + added, before + added), "{case:?}");
        let mut groups = 0;
        for project_id in rig.proxy.take_created_projects() {
            groups += rig.domain.server_groups(&project_id).await.len();
        }
        assert_eq!(groups, added, "{case:?}");
        if reply.is_ok() {
            let identity = Identity::from(reply);
            assert!(identity.works().await, "{case:?}");
            assert!(self.credentials_match_the_record(&identity).await, "{case:?}");
            if quotas == Quotas::Set {
                let set = rig
                    .domain
                    .admin
                    .nova
                    .get(&format!("/os-quota-sets/{}", identity.project_id))
                    .await;
                assert_eq!(set.ok()["quota_set"]["cores"], 77, "{case:?}");
            }
        }
        points
    }

    async fn change_credentials(
        &mut self,
        operation: Operation,
        case: Option<&Case>,
    ) -> Vec<Point> {
        let identity = self.rig.create(json!({})).await;
        let path = format!("{}/credentials", identity.path);
        let rotate = async |api: Api| api.post(&path, json!({})).await;
        let points = if operation == Operation::Rotate {
            let (reply, points) = self.attempt(rotate(self.rig.api()), case).await;
            assert!(!reply.is_ok() || Identity::from(reply).works().await, "{case:?}");
            points
        } else {
            let spare = Identity::from(rotate(self.rig.api()).await);
            let revoke =
                async |api: Api| api.delete(&format!("{path}/{}", spare.credential_id)).await;
            let (reply, points) = self.attempt(revoke(self.rig.api()), case).await;
            if !reply.is_ok() {
                revoke(self.rig.api()).await.ok();
            }
            assert!(!spare.works().await, "{case:?}");
            points
        };
        eventually(&format!("no stray is left: {case:?}"), || {
            self.credentials_match_the_record(&identity)
        })
        .await;
        assert!(identity.works().await, "{case:?}");
        // A chore that this case left must not meet the next case's fault.
        self.rig.api().delete(&format!("{path}/{}", identity.credential_id)).await.ok();
        points
    }

    async fn delete(
        &mut self,
        contents: Option<Furniture>,
        quotas: Quotas,
        case: Option<&Case>,
    ) -> Vec<Point> {
        let identity = self.rig.create(quotas.request()).await;
        if let Some(furniture) = contents {
            self.rig.furnish(&identity, furniture).await;
        }
        let option = contents.map(Furniture::option).filter(|option| !option.is_empty());
        let query = option.map(|option| format!("?{option}=true")).unwrap_or_default();
        let (api, path) = (self.rig.api(), format!("{}{query}", identity.path));
        let (_, points) = self.attempt(api.delete(&path), case).await;
        // A deletion that was never recorded has harmed nothing, and needs its caller again.
        let status =
            self.rig.api().get(&identity.path).await.json["metadata"]["provisioningStatus"].take();
        if status == "provisioned" {
            assert!(
                case.is_some() && self.rig.proxy.count("Keystone PATCH /v3/users/_") == 0,
                "{case:?}"
            );
            assert!(identity.works().await);
            self.rig.api().delete(&path).await.ok();
        }
        self.rig.ends_clean().await;
        if contents.is_some() {
            assert_eq!(self.rig.holdings(&identity).await, BTreeSet::new(), "{case:?}");
        }
        points
    }

    /// Sends a request with the case's fault armed, and asserts that the fault fired.
    async fn attempt(
        &mut self,
        request: impl Future<Output = Reply>,
        case: Option<&Case>,
    ) -> (Reply, Vec<Point>) {
        let proxy = self.rig.proxy.clone();
        proxy.take_calls();
        // A login or a grant is a different step for the service account than for the identity.
        let service = self.rig.domain.user_id.clone();
        let label = move |call: &proxy::Call| match format!("{}{}", call.path, call.body)
            .contains(&service)
        {
            true => format!("{} (service account)", call.label()),
            false => call.label(),
        };
        let Some(Case { operation, point, fault }) = case else {
            let reply = request.await;
            assert!(reply.is_ok(), "{}", reply.text());
            let labels: Vec<String> = proxy.take_calls().iter().map(&label).collect();
            return (reply, Point::all(&labels));
        };

        let (fault, (fired, gate)) = (*fault, point.arm(&proxy, label, *fault));
        let kill = async {
            if fault == Fault::Kill {
                gate.reached().await;
                self.rig.daemon.kill().await;
            }
        };
        let (reply, ()) = tokio::join!(request, kill);
        proxy.pass_all();
        assert!(fired.load(Ordering::SeqCst), "the fault never fired: {case:?}");
        // A change of access goes ahead whether or not the project can be read.
        let is_optional = point.label == "Keystone GET /v3/projects/_"
            && matches!(operation, Operation::Suspend | Operation::Resume | Operation::RevokeAll);
        assert!(
            fault == Fault::ReplyLost || is_optional || !reply.is_ok(),
            "the fault had no effect: {case:?}"
        );
        if fault == Fault::Kill {
            eventually("the cloud is done", || async { proxy.is_idle() }).await;
            self.rig.start().await;
        }
        (reply, Vec::new())
    }

    async fn credentials_match_the_record(&self, identity: &Identity) -> bool {
        let ids = |all: &[Value]| all.iter().map(|it| text(&it["id"])).collect::<BTreeSet<_>>();
        let recorded = self.rig.api().get(&format!("{}/credentials", identity.path)).await.ok();
        ids(recorded.as_array().unwrap())
            == ids(&self.rig.domain.credentials(&identity.user_id).await)
    }
}
