//! `audit`.

use super::Outcome;
use super::client::InRegion;
use super::deletion::Deletion;
use super::output::{Output, cell, table, with_progress};
use crate::wire::drift::{Drift, Orphan};

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("deletion")
    .args(["force", "purge", "abandon", "dry_run", "yes"])
    .multiple(true)
    .requires("delete"))]
pub struct Audit {
    /// Delete this orphan's project and user, by the rules of `identity delete`
    #[arg(long, value_name = "ID")]
    delete: Option<String>,
    #[command(flatten)]
    deletion: Deletion,
    #[command(flatten)]
    target: InRegion,
}

impl Audit {
    pub async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let client = self.target.client().await?;
        if let Some(id) = &self.delete {
            return self.deletion.run(&client.under(&["orphans", id]), output).await;
        }

        let drift: Drift = with_progress("Auditing", client.get(&["drift"], &())).await?;
        let orphans = drift.orphans.iter().map(|it| {
            (
                "orphan",
                &it.id,
                format!(
                    "{} have no record; see `regiond audit --delete {} --dry-run`",
                    parts(it),
                    it.id
                ),
            )
        });
        let damaged = drift.damaged.iter().map(|it| ("damaged", &it.id, it.message()));
        let unchecked = drift.unchecked.iter().map(|it| ("unchecked", &it.id, it.message.clone()));
        let removed = drift.removed_regions.iter().map(|id| {
            (
                "removed region",
                id,
                "it left projects or users here; restore the Region to audit it".to_owned(),
            )
        });
        let store =
            drift.store_warning.iter().map(|loss| ("store", &drift.installation, loss.clone()));
        let rows: Vec<_> = store
            .chain(orphans)
            .chain(damaged)
            .chain(unchecked)
            .chain(removed)
            .map(|(kind, id, why)| [kind.into(), id.clone(), why])
            .collect();
        let outcome = Outcome::fine_if(rows.is_empty());
        output.show(&drift, || match outcome {
            Outcome::Fine => "The records and the cloud agree.\n".to_owned(),
            Outcome::Finding => table(["FINDING", "ID", "DETAIL"], rows),
        })?;
        Ok(outcome)
    }
}

fn parts(orphan: &Orphan) -> String {
    format!(
        "project {} and user {}",
        cell(orphan.project_id.as_ref()),
        cell(orphan.user_id.as_ref())
    )
}
