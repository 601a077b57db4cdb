//! Deleting an identity or an orphan, after asking whoever is at the terminal.

use std::io::{IsTerminal, Write};

use anyhow::bail;
use serde_json::Value;

use super::Outcome;
use super::client::{Client, Refusal, as_flags};
use super::output::{Output, say, table, with_progress};
use crate::domain::deletion::{Consent, Item, Report};
use crate::wire::identity::DeleteQuery;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Deletion {
    #[command(flatten)]
    query: DeleteQuery,
    /// Do not ask before destroying servers or data
    #[arg(short, long)]
    yes: bool,
}

impl Deletion {
    pub async fn run(self, target: &Client, output: Output) -> anyhow::Result<Outcome> {
        let query = self.query;
        let may_harm = query.consent() != Consent::default() && !query.dry_run;
        if may_harm && !self.yes && std::io::stdin().is_terminal() {
            confirm(target, query).await?;
        }
        let reply = match query.dry_run {
            true => preview(target, query).await?,
            false => with_progress("Deleting", target.delete(&query)).await?,
        };
        let report: Report = serde_json::from_value(reply.clone())?;
        output.show(&reply, || match query.dry_run {
            true => describe(&report, ["blocks", "would go", "would stay"]),
            false => describe(&report, ["blocks", "removed", "abandoned"]) + "Deleted.\n",
        })?;
        Ok(Outcome::fine_if(report.blockers.is_empty()))
    }
}

async fn preview(target: &Client, query: DeleteQuery) -> anyhow::Result<Value> {
    let query = DeleteQuery { dry_run: true, ..query };
    let survey = target.send(|| target.request(reqwest::Method::DELETE, &[]).query(&query));
    with_progress("Surveying", survey).await
}

/// Fails unless the person agrees. A forced deletion has an effect even if it cannot go ahead.
async fn confirm(target: &Client, query: DeleteQuery) -> anyhow::Result<()> {
    const END_ACCESS: &str = "End its access now, and delete it with all that it then holds, \
        as far as these options allow, once that is possible?";
    let is_about_the_cloud =
        |error: &anyhow::Error| error.downcast_ref().is_some_and(|it: &Refusal| it.status >= 409);
    let question = match preview(target, query).await {
        Ok(reply) => {
            let report: Report = serde_json::from_value(reply)?;
            eprint!("{}", describe(&report, ["blocks", "would go", "would stay"]));
            match (report.blockers.is_empty(), query.force) {
                (true, _) => "Go ahead? It cannot be undone.",
                (false, true) => END_ACCESS,
                (false, false) => bail!("the deletion is blocked, and nothing was changed"),
            }
        }
        Err(error) if query.force && is_about_the_cloud(&error) => {
            say(format!("What it holds cannot be shown: {error}"));
            END_ACCESS
        }
        Err(error) => return Err(error),
    };
    eprint!("{question} [y/N] ");
    std::io::stderr().flush()?;
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => bail!("nothing was changed"),
    }
}

/// `fates` are the words for what blocks, what is removed and what is abandoned.
fn describe(report: &Report, fates: [&str; 3]) -> String {
    let row = |fate: &str, Item { kind, id, name, region }: &Item, reason: &str| {
        [fate, kind, name, id, region, &as_flags(reason)].map(str::to_owned)
    };
    let [blocks, goes, stays] = fates;
    let rows = report.blockers.iter().map(|blocker| row(blocks, &blocker.item, &blocker.reason));
    let rows = rows.chain(report.removes.iter().map(|item| row(goes, item, "")));
    let rows = rows.chain(report.abandons.iter().map(|item| row(stays, item, "")));
    table(["FATE", "KIND", "NAME", "ID", "REGION", "REASON"], rows)
}
