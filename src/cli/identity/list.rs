//! `identity list`.

use super::view::{identity_table, identity_table_by_region};
use crate::cli::Outcome;
use crate::cli::catalog::report;
use crate::cli::client::Client;
use crate::cli::output::Output;
use crate::wire::identity::{Identity, IdentityState, PageQuery};
use crate::wire::overview::IdentityList;

#[derive(Debug, clap::Args)]
pub struct List {
    /// List those of every region, a hub's sites included
    #[arg(short = 'A', long)]
    pub all_regions: bool,
    /// Only those with exactly this name
    #[arg(long)]
    name: Option<String>,
    /// Only those with this tag
    #[arg(long, value_name = "NAME[=VALUE]")]
    tag: Option<String>,
    /// Only those in this state
    #[arg(long)]
    state: Option<IdentityState>,
}

impl List {
    fn query(&self, after: Option<String>) -> PageQuery {
        PageQuery {
            limit: None,
            after,
            name: self.name.clone(),
            tag: self.tag.clone(),
            state: self.state,
        }
    }

    pub async fn run(&self, in_region: &Client, output: Output) -> anyhow::Result<Outcome> {
        let identities: Vec<Identity> = in_region.get(&[], &self.query(None)).await?;
        output.show(&identities, || identity_table(&identities))
    }

    /// A site that could not be asked makes the list incomplete, which the exit status says.
    pub async fn run_everywhere(&self, api: &Client, output: Output) -> anyhow::Result<Outcome> {
        let mut all = IdentityList::default();
        loop {
            let page: IdentityList = api.get(&["identities"], &self.query(all.next)).await?;
            all.identities.extend(page.identities);
            all.problems.extend(page.problems);
            all.next = page.next;
            if all.next.is_none() {
                break;
            }
        }
        output.show(&all.identities, || identity_table_by_region(&all.identities))?;
        report(&all.problems);
        Ok(Outcome::fine_if(all.problems.is_empty()))
    }
}
