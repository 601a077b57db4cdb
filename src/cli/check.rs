//! `check`.

mod trial;

use std::path::PathBuf;

use futures::future::join_all;
use secrecy::SecretString;
use serde::Serialize;

use super::Outcome;
use super::output::{Output, table, with_progress};
use crate::backend::local::Folder;
use crate::catalog::Declaration;
use crate::domain::finding::{Finding, Severity};
use crate::domain::peer::hub_id;
use crate::domain::region::Feature;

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
        let organizations = folder.organizations().organizations.into_values();
        faults.extend(organizations.filter_map(|it| it.limits.err()));
        let peers = folder.peer_declarations();
        if declarations.is_empty() && peers.is_empty() && faults.is_empty() {
            faults.push(format!(
                "{} defines no Region; write one with `regiond init`",
                self.config.display()
            ));
        }
        let about_files = faults
            .iter()
            .map(|it| Row { region: String::new(), finding: Severity::Error.of("files", it) });

        let needs_secret = !self.offline || folder.has_secrets();
        let checks = join_all(declarations.iter().map(|it| self.check(it, needs_secret)));
        let findings = declarations.iter().zip(with_progress("Checking", checks).await);
        let about_regions = findings.flat_map(|(declaration, findings)| {
            findings.into_iter().map(|finding| Row { region: declaration.meta.id.clone(), finding })
        });

        let about_peers = peers.iter().map(|peer| Row {
            region: hub_id(&peer.name, "*"),
            finding: check_peering("Peer", &peer.settings, &peer.token, needs_secret),
        });
        let about_hubs = folder.hub_declarations().into_iter().map(|hub| Row {
            finding: check_peering("Hub", &hub.route, &hub.token, needs_secret),
            region: hub.name,
        });
        let rows: Vec<Row> =
            about_files.chain(about_regions).chain(about_peers).chain(about_hubs).collect();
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

    async fn check(&self, declaration: &Declaration, needs_secret: bool) -> Vec<Finding> {
        let found = declaration.driver.check(declaration, self.offline).await;
        let (mut findings, of_region): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|finding| finding.check == "manifest");
        if findings.is_empty() {
            findings.push(Severity::Ok.of("manifest", "is valid"));
        }
        let warnings = declaration.warnings.iter();
        findings.extend(warnings.map(|warning| Severity::Warning.of("manifest", warning)));
        if let (Err(error), true) = (&declaration.credentials, needs_secret) {
            findings.push(Severity::Error.of("Secret", error));
        }
        findings.extend(of_region);

        let is_sound = findings.iter().all(|finding| finding.severity < Severity::Error);
        if self.provision && is_sound && declaration.meta.capabilities.has(Feature::Identities) {
            findings.push(match trial::run(declaration, &self.config).await {
                Ok(()) => Severity::Ok.of("provision", "an identity was made and removed"),
                Err(error) => Severity::Error.of("provision", format!("{error:#}")),
            });
        }
        findings
    }
}

/// The other end is not contacted: `regiond peer list` says how that goes.
fn check_peering<T>(
    kind: &'static str,
    settings: &Result<T, String>,
    token: &Result<SecretString, String>,
    needs_secret: bool,
) -> Finding {
    match (settings, token) {
        (Err(error), _) => Severity::Error.of(kind, error),
        (_, Err(error)) if needs_secret => Severity::Error.of("Secret", error),
        _ => Severity::Ok.of(kind, "is valid"),
    }
}
