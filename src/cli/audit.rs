//! `audit`.

use reqwest::Method;

use super::Outcome;
use super::client::InRegion;
use super::output::{Output, cell, table, with_progress};
use crate::api::identity::{Drift, Orphan, OrphanQuery};
use crate::domain::text::{enumerate, printable};

#[derive(Debug, clap::Args)]
pub struct Audit {
    /// Delete this orphan's project and user, with all that is in them
    #[arg(long, value_name = "ID")]
    delete: Option<String>,
    /// Only say what would be deleted
    #[arg(long, requires = "delete")]
    dry_run: bool,
    /// Delete its remaining servers too
    #[arg(long, requires = "delete")]
    force: bool,
    #[command(flatten)]
    target: InRegion,
}

impl Audit {
    pub async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let client = self.target.client().await?;
        if let Some(id) = &self.delete {
            let query = OrphanQuery { dry_run: self.dry_run, force: self.force };
            let delete =
                client.send(|| client.request(Method::DELETE, &["orphans", id]).query(&query));
            let orphan: Orphan = with_progress("Deleting", delete).await?;
            let verb = if self.dry_run { "Would delete" } else { "Deleted" };
            return output.show(&orphan, || format!("{verb} {}\n", printable(&parts(&orphan))));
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
        let damaged = drift.damaged.iter().map(|it| {
            (
                "damaged",
                &it.id,
                format!("the cloud has lost its {}; delete the identity", enumerate(&it.missing)),
            )
        });
        let removed = drift.removed_regions.iter().map(|id| {
            (
                "removed region",
                id,
                "it left projects or users here; restore the Region to audit it".to_owned(),
            )
        });
        let rows: Vec<_> = orphans
            .chain(damaged)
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
