//! The order of the steps, on a cloud in memory and the real embedded store.

mod cloud;

use tempfile::TempDir;

use self::cloud::FakeCloud;
use super::*;
use crate::backend::local::{EmbeddedStore, LedgerFiles};
use crate::catalog::fake::{Remote, Running, Settings, declaration};
use crate::domain::deletion::{Class, Consent, Item, Report, Resource};
use crate::domain::quota::QuotaPolicy;
use crate::domain::region::IdentityPolicy;
use crate::domain::suspension::Selection;
use crate::ports::{Cloud, CloudError, TenancySettings};
use crate::wire::identity::IdentityRequest;

const CREATION: [&str; 5] = ["project", "user", "grant", "server group", "credential"];
const DELETION: [&str; 4] = ["disable", "remove", "delete project", "delete user"];
const FORCE: Consent = Consent { force: true, purge: false, abandon: false };

struct Rig {
    identities: Arc<Identities>,
    cloud: FakeCloud,
    running: Running,
    _state: TempDir,
}

impl Rig {
    async fn new() -> Self {
        let (cloud, state) = (FakeCloud::default(), tempfile::tempdir().unwrap());
        let identities = IdentityPolicy {
            roles: Vec::new(),
            server_group_policy: String::new(),
            quotas: QuotaPolicy::default(),
            gpus: Default::default(),
        };
        let settings = TenancySettings {
            identities,
            networks: Default::default(),
            gpu_descriptors: Vec::new(),
            address_version: String::new(),
        };
        let region = Cloud { tenancy: Arc::new(cloud.clone()), settings: Arc::new(settings) };
        let settings = Settings { cloud: Some(region), ..Settings::default() };
        let running = Running::start(declaration(settings, &Remote::default())).await;
        let hour = Duration::from_hours(1);
        let limits = Limits {
            abandon_after: hour,
            drift_check_interval: hour,
            creations_per_minute: NonZeroU32::MAX,
            takes_claims: false,
        };
        let store = Arc::new(EmbeddedStore::open(state.path(), None).unwrap());
        let ledgers = Arc::new(LedgerFiles::open(state.path()).unwrap());
        let accounts = Accounts::alone(ledgers, running.catalog.clone());
        let identities = Arc::new(Identities::new(
            store,
            running.catalog.clone(),
            Arc::default(),
            limits,
            accounts,
        ));
        Self { identities, cloud, running, _state: state }
    }

    /// One identity, whose project holds something of this class. No write has been seen yet.
    async fn holding(class: Class) -> (Self, String) {
        let rig = Self::new().await;
        let id = rig.create().await.unwrap().id;
        let item = Item { kind: "thing".to_owned(), id: "1".to_owned(), ..Item::default() };
        let thing = Resource { item, class, obstacle: None, needs: Vec::new(), serves: Vec::new() };
        rig.cloud.state().resources.push(thing);
        rig.cloud.state().writes.clear();
        (rig, id)
    }

    async fn create(&self) -> Result<Identity, Error> {
        let request = CreateRequest::new(IdentityRequest::default(), Some("key".to_owned()))?;
        let region = self.running.catalog.get("r").unwrap();
        Ok(self.identities.create(&Actor::daemon(), region, request).await?.0)
    }

    async fn delete(&self, id: &str, consent: Consent) -> Result<Report, Error> {
        self.identities.delete(&Actor::daemon(), "r", id, consent).await
    }

    async fn change(&self, id: &str, asked: AccessChange) -> Result<Identity, Error> {
        self.identities.change_access(&Actor::daemon(), "r", id, asked).await
    }

    async fn records(&self) -> Vec<Identity> {
        self.identities.store.list("r").await.unwrap()
    }

    fn writes(&self) -> Vec<&'static str> {
        self.cloud.state().writes.iter().map(|(name, _)| *name).collect()
    }

    fn lose_reply_to(&self, write: &'static str) {
        self.cloud.state().fault = Some((write, CloudError::Unavailable("lost".to_owned())));
    }

    async fn assert_clean(&self) {
        assert_eq!(self.records().await, []);
        let state = self.cloud.state();
        assert_eq!((state.project, state.user), (None, None));
    }
}

#[tokio::test]
async fn an_adoption_that_fails_at_any_step_or_is_deleted_half_way_leaves_the_project() {
    for (write, is_refused) in CREATION.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        let rig = Rig::new().await;
        rig.cloud.state().project = Some(true);
        let cause = if is_refused { CloudError::Refused } else { CloudError::Unavailable };
        rig.cloud.state().fault = Some((write, cause("no".to_owned())));
        let request =
            IdentityRequest { adopt: Some("project".to_owned()), ..IdentityRequest::default() };
        let (request, region) =
            (CreateRequest::new(request, None).unwrap(), rig.running.catalog.get("r").unwrap());
        rig.identities.create(&Actor::daemon(), region, request).await.unwrap_err();
        for record in rig.records().await {
            rig.delete(&record.id, Consent { purge: true, ..FORCE }).await.unwrap();
        }
        assert_eq!(rig.records().await, [], "{write}");
        assert_eq!(rig.writes().last(), Some(&"unmark"), "{write}");
        let state = rig.cloud.state();
        assert_eq!((state.project, state.user), (Some(true), None), "{write}");
    }
}

#[tokio::test]
async fn a_release_that_was_cut_short_is_finished_without_touching_the_cloud() {
    let (rig, id) = Rig::holding(Class::Plumbing).await;
    let mut record = rig.records().await.remove(0);
    (record.released, record.phase) = (true, crate::domain::identity::Phase::Deprovisioning);
    rig.identities.store.update(&mut record).await.unwrap();
    rig.delete(&id, FORCE).await.unwrap();
    assert_eq!((rig.records().await, rig.writes()), (Vec::new(), Vec::new()));
}

#[tokio::test]
async fn a_key_that_has_lapsed_is_not_taken_for_a_retry() {
    let rig = Rig::new().await;
    let mut record =
        Identity { organization: Some("acme".to_owned()), ..rig.create().await.unwrap() };
    for (age, has_key) in [(23, true), (24, false)] {
        record.created = jiff::Timestamp::now() - Duration::from_hours(age);
        rig.identities.store.update(&mut record).await.unwrap();
        assert_eq!(
            rig.identities.allotments("acme", None).await.unwrap()[0].key.is_some(),
            has_key
        );
    }
}

#[tokio::test]
async fn the_credential_is_made_last() {
    let rig = Rig::new().await;
    rig.create().await.unwrap();
    assert_eq!(rig.writes(), CREATION);
}

#[tokio::test]
async fn a_creation_that_loses_any_reply_has_a_record_and_a_retry_finishes_it() {
    for write in CREATION {
        let rig = Rig::new().await;
        rig.lose_reply_to(write);
        rig.create().await.unwrap_err();
        let [unfinished] = &rig.records().await[..] else { panic!("no record after {write}") };
        let finished = rig.create().await.unwrap();
        assert_eq!(finished.id, unfinished.id, "{write}");
        assert_eq!(rig.cloud.state().credentials, [finished.credentials[0].id.clone()], "{write}");
    }
}

#[tokio::test]
async fn a_creation_that_is_refused_at_any_step_is_undone_at_once() {
    for write in CREATION {
        let rig = Rig::new().await;
        rig.cloud.state().fault = Some((write, CloudError::Refused("no".to_owned())));
        assert_eq!(rig.create().await.unwrap_err().to_string(), "no");
        rig.assert_clean().await;
    }
}

#[tokio::test]
async fn a_deletion_that_is_blocked_changes_nothing() {
    let (rig, id) = Rig::holding(Class::Workload).await;
    let before = rig.records().await;
    assert!(matches!(rig.delete(&id, Consent::default()).await, Err(Error::Blocked(_))));
    assert_eq!((rig.writes(), rig.records().await), (vec![], before));
}

#[tokio::test]
async fn a_deletion_goes_on_when_its_record_is_written_during_the_survey() {
    let (rig, id) = Rig::holding(Class::Plumbing).await;
    let (identities, suspended) = (rig.identities.clone(), id.clone());
    rig.cloud.state().meanwhile = Some(Box::pin(async move {
        identities.apply_to_access(&suspended, &AccessChange::Suspend).await.unwrap();
    }));
    rig.delete(&id, Consent::default()).await.unwrap();
    rig.assert_clean().await;
}

#[tokio::test]
async fn a_purge_succeeds_when_the_cleanup_carries_it_out_first() {
    let (rig, id) = Rig::holding(Class::Data).await;
    rig.delete(&id, FORCE).await.unwrap_err();
    let cleanup = rig.identities.turns.change(&id, async {
        while !rig.records().await[0].purge {
            tokio::task::yield_now().await;
        }
        let mut job = rig.identities.job(rig.records().await.remove(0)).await?;
        job.delete(Consent::default(), &mut Report::default()).await
    });
    let purge = Consent { purge: true, ..Consent::default() };
    let (finished, asked) = tokio::join!(cleanup, rig.delete(&id, purge));
    finished.unwrap();
    asked.unwrap();
    rig.assert_clean().await;
}

#[tokio::test]
async fn force_ends_access_and_still_keeps_data() {
    let (rig, id) = Rig::holding(Class::Data).await;
    assert!(matches!(rig.delete(&id, FORCE).await, Err(Error::Blocked(_))));
    assert_eq!(rig.cloud.state().writes, [("disable", false)]);
    rig.delete(&id, Consent { purge: true, ..FORCE }).await.unwrap();
    assert_eq!(rig.writes(), DELETION);
}

#[tokio::test]
async fn a_deletion_that_loses_any_reply_keeps_its_record_until_it_is_finished() {
    for write in DELETION {
        let (rig, id) = Rig::holding(Class::Workload).await;
        rig.lose_reply_to(write);
        rig.delete(&id, FORCE).await.unwrap_err();
        assert!(rig.records().await[0].force, "{write}");
        rig.delete(&id, Consent::default()).await.unwrap();
        rig.assert_clean().await;
    }
}

#[tokio::test]
async fn no_credential_works_at_any_moment_of_a_revocation_during_a_suspension() {
    for lost in ["nothing", "password", "disable", "enable", "revoke"] {
        let (rig, id) = Rig::holding(Class::Workload).await;
        rig.change(&id, AccessChange::Suspend).await.unwrap();
        rig.lose_reply_to(lost);
        let revoke = || rig.change(&id, AccessChange::Revoke(Selection::ALL));
        assert_eq!(revoke().await.is_ok(), lost == "nothing");
        revoke().await.unwrap();
        rig.change(&id, AccessChange::Resume).await.unwrap();

        let state = rig.cloud.state();
        assert!(
            state.writes.iter().all(|(_, has_access)| !has_access),
            "{lost}: {:?}",
            state.writes
        );
        assert_eq!((state.project, state.user), (Some(true), Some(true)), "{lost}");
    }
}
