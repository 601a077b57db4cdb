//! `check --provision`: one identity's whole life, by the daemon's own code, on a throwaway store.

use std::num::NonZeroU32;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use crate::backend::local::{EmbeddedStore, LedgerFiles};
use crate::catalog::{Catalog, Declaration, Timing};
use crate::domain::deletion::Consent;
use crate::domain::taint::{Operator, Toleration};
use crate::identity::{Accounts, Actor, CreateRequest, Identities, Limits};
use crate::wire::ProvisioningStatus;
use crate::wire::identity::IdentityRequest;

/// Longer than any trial, so that nothing runs in the background.
const NEVER: Duration = Duration::from_hours(1);

pub async fn run(declaration: &Declaration, config: &Path) -> anyhow::Result<()> {
    // Stopping half way would strand a project, and the trial takes only seconds.
    let _ignored = signal(SignalKind::interrupt())?;
    let state = tempfile::Builder::new().prefix("regiond-check-").tempdir()?;
    let store = Arc::new(EmbeddedStore::open(state.path(), None)?);
    let timing = Timing { refresh_interval: NEVER, max_stale: NEVER, health_threshold: NEVER };
    let catalog = Arc::new(Catalog::new(Arc::default(), timing, None));
    let limits = Limits {
        abandon_after: NEVER,
        drift_check_interval: NEVER,
        creations_per_minute: NonZeroU32::MIN,
        takes_claims: false,
    };
    let accounts = Accounts::alone(Arc::new(LedgerFiles::open(state.path())?), catalog.clone());
    let identities =
        Arc::new(Identities::new(store, catalog.clone(), Arc::default(), limits, accounts));
    let (declare, declared) = mpsc::channel(1);
    declare.send(vec![declaration.clone()]).await?;

    let id = &declaration.meta.id;
    let force = Consent { force: true, ..Consent::default() };
    let trial = async {
        let created = create(&catalog, &identities, id).await;
        for record in identities.list(&Actor::daemon().caller, id).await? {
            if let Err(error) = identities.delete(&Actor::daemon(), id, &record.id, force).await {
                let (config, state) = (config.display(), state.keep());
                let fix = format!("regiond serve --config {config} --state {}", state.display());
                return Err(anyhow!(
                    "the trial's project remains: {error}; to remove it, run: {fix}"
                ));
            }
        }
        created
    };
    tokio::select! {
        outcome = trial => outcome,
        () = catalog.follow(declared) => Err(anyhow!("the region's task stopped")),
    }
}

async fn create(catalog: &Catalog, identities: &Arc<Identities>, id: &str) -> anyhow::Result<()> {
    let changes = catalog.changes();
    let region = loop {
        match catalog.get(id) {
            Some(region) if region.status().0 != ProvisioningStatus::Provisioning => break region,
            _ => drop(changes.next().await),
        }
    };
    let every_taint = Toleration { operator: Operator::Exists, ..Toleration::default() };
    let request = IdentityRequest {
        name: Some("regiond check".to_owned()),
        tolerations: Some(vec![every_taint]),
        ..IdentityRequest::default()
    };
    let created =
        identities.create(&Actor::daemon(), region, CreateRequest::new(request, None)?).await;
    created.map(drop).context("an identity cannot be made")
}
