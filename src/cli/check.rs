//! `check`.

mod trial;

use std::path::PathBuf;
use std::sync::Arc;

use futures::future::join_all;
use serde::Serialize;

use super::Outcome;
use super::output::{Output, table, with_progress};
use crate::backend::local::{Folder, Pins};
use crate::catalog::Snapshot;
use crate::domain::exclusion::Kind;
use crate::domain::peer::{PeerDeclaration, hub_id};
use crate::domain::region::{Credentials, Declaration, Rules};
use crate::domain::signature::Verdicts;
use crate::ports::ClusterConnector;
use crate::provider::kubernetes::Kubernetes;
use crate::provider::kubernetes::capacity::{ClusterAccess, ClusterSettings, survey};
use crate::provider::openstack::OpenStack;
use crate::provider::openstack::review::{Finding, Severity, review, review_booting};

#[derive(Debug, clap::Args)]
pub struct Check {
    /// The folder of Region and Secret manifests
    #[arg(long, env = "REGIOND_CONFIG", value_name = "DIR", default_value = "regions")]
    config: PathBuf,
    /// Check only the manifests, which then need no Secrets beside them
    #[arg(long)]
    offline: bool,
    /// Also make and remove one identity in each region
    #[arg(long, conflicts_with = "offline")]
    provision: bool,
}

#[derive(Serialize)]
struct Row {
    /// Empty for a finding about the folder.
    region: String,
    #[serde(flatten)]
    finding: Finding,
}

impl Check {
    pub async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let folder = Folder::open(&self.config)?;
        let declarations = folder.declarations();
        let mut faults: Vec<String> = folder.errors().cloned().collect();
        let (peers, _) = folder.peer_declarations(&Pins::default());
        if declarations.is_empty() && peers.is_empty() && faults.is_empty() {
            faults.push(format!(
                "{} defines no Region; write one with `regiond init`",
                self.config.display()
            ));
        }
        let about_files = faults
            .iter()
            .map(|it| Row { region: String::new(), finding: Severity::Error.of("files", it) });

        // One connector for all, so that Regions that share a wrong password try it once.
        let openstack = Arc::new(OpenStack::new(Arc::default()));
        let needs_secret = !self.offline || folder.has_secrets();
        let checks =
            join_all(declarations.iter().map(|it| self.check(it, needs_secret, &openstack)));
        let findings = declarations.iter().zip(with_progress("Checking", checks).await);
        let about_regions = findings.flat_map(|(declaration, findings)| {
            findings.into_iter().map(|finding| Row { region: declaration.meta.id.clone(), finding })
        });

        let about_peers = peers.iter().map(|peer| Row {
            region: hub_id(&peer.name, "*"),
            finding: check_peer(peer, needs_secret),
        });
        let rows: Vec<Row> = about_files.chain(about_regions).chain(about_peers).collect();
        let open = rows.iter().filter(|row| row.finding.severity > Severity::Ok).count();
        output.show(&rows, || {
            let cells = |Row { region, finding }: &Row| {
                [
                    region.clone(),
                    finding.severity.to_string(),
                    finding.check.into(),
                    finding.message.clone(),
                ]
            };
            let summary =
                if open == 0 { "All is fine.".to_owned() } else { format!("{open} to fix.") };
            format!(
                "{}\n{summary}\n",
                table(["REGION", "RESULT", "CHECK", "DETAIL"], rows.iter().map(cells))
            )
        })?;
        Ok(Outcome::fine_if(open == 0))
    }

    async fn check(
        &self,
        declaration: &Declaration,
        needs_secret: bool,
        openstack: &Arc<OpenStack>,
    ) -> Vec<Finding> {
        let fault = match &declaration.rules {
            Ok(rules) => rules.openstack().and_then(|settings| {
                // The cloud's own check of the roles says this too.
                let roles = settings.identities.check_roles().err().filter(|_| self.offline);
                settings.fault.clone().or(roles)
            }),
            Err(error) => Some(error.clone()),
        };
        let mut findings = vec![match fault {
            None => Severity::Ok.of("manifest", "is valid"),
            Some(fault) => Severity::Error.of("manifest", fault),
        }];
        findings.extend(declaration.warnings.iter().map(|it| Severity::Warning.of("manifest", it)));
        if let (Err(error), true) = (&declaration.credentials, needs_secret) {
            findings.push(Severity::Error.of("Secret", error));
        }
        let (settings, account) = match (&declaration.rules, &declaration.credentials) {
            _ if self.offline => return findings,
            (Ok(Rules::OpenStack(settings)), Ok(Credentials::OpenStack(account))) => {
                (settings, account)
            }
            (Ok(Rules::Kubernetes(settings)), Ok(Credentials::Kubernetes(access))) => {
                return [findings, check_cluster(settings, access).await].concat();
            }
            _ => return findings,
        };

        let Some(inventory) = openstack.diagnose(settings, account, &mut findings).await else {
            return findings;
        };
        findings.extend(review(&inventory, settings));
        let snapshot = Snapshot::build(&inventory, settings, &Verdicts::default());
        findings.extend(summarize(&snapshot));
        findings.extend(review_booting(&inventory, settings, snapshot.exclusions.items()));
        if settings.images.keys.is_empty() {
            findings
                .push(Severity::Ok.of("keys", "none is configured, so no signature is checked"));
        }
        if self.provision && findings.iter().all(|finding| finding.severity < Severity::Error) {
            findings.push(match trial::run(declaration, openstack.clone(), &self.config).await {
                Ok(()) => Severity::Ok.of("provision", "an identity was made and removed"),
                Err(error) => Severity::Error.of("provision", format!("{error:#}")),
            });
        }
        findings
    }
}

/// The site is not contacted: `regiond peer list` says how that goes.
fn check_peer(peer: &PeerDeclaration, needs_secret: bool) -> Finding {
    match (&peer.settings, &peer.token) {
        (Err(error), _) => Severity::Error.of("Peer", error),
        (_, Err(error)) if needs_secret => Severity::Error.of("Secret", error),
        _ => Severity::Ok.of("Peer", "is valid"),
    }
}

async fn check_cluster(settings: &ClusterSettings, access: &ClusterAccess) -> Vec<Finding> {
    let state = match async { Kubernetes.connect(access)?.read().await }.await {
        Ok(state) => state,
        Err(error) => return vec![Severity::Error.of("cluster", error)],
    };
    let has_nodes =
        |id: &String| state.nodes.iter().any(|(node, _)| node.class.as_ref() == Some(id));
    let unused = settings.declared.iter().filter(|flavor| !has_nodes(&flavor.id)).map(|flavor| {
        Severity::Warning.of(
            "flavors",
            format!("no node has the class {:?}; label some, or remove it", flavor.id),
        )
    });
    let uncounted = survey(&state, settings).1.message.map(|it| Severity::Warning.of("GPUs", it));
    let found = format!("runs {} on {} nodes", state.facts.version, state.nodes.len());
    std::iter::once(Severity::Ok.of("cluster", found)).chain(unused).chain(uncounted).collect()
}

fn summarize(snapshot: &Snapshot) -> Vec<Finding> {
    let count = |check, kind, advertised: usize| {
        let mut hidden =
            snapshot.exclusions.items().iter().filter(|exclusion| exclusion.kind == kind);
        match (advertised, hidden.clone().count(), hidden.next()) {
            (0, _, Some(first)) => Severity::Warning
                .of(check, format!("all are hidden; {:?} because {}", first.name, first.message)),
            (0, _, None) => {
                Severity::Warning.of(check, "the service project sees none; add a public one")
            }
            (_, hidden, _) => {
                Severity::Ok.of(check, format!("{advertised} advertised, {hidden} hidden"))
            }
        }
    };
    let counts = [
        count("flavors", Kind::Flavor, snapshot.flavors.items().len()),
        count("images", Kind::Image, snapshot.images.items().len()),
    ];
    snapshot.warnings.iter().map(|it| Severity::Warning.of("GPUs", it)).chain(counts).collect()
}
