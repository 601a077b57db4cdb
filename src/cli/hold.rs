//! `hold list` and `hold release`.

use super::Outcome;
use super::client::Connection;
use super::output::{Output, cell, table};
use crate::domain::text::is_plain_name;
use crate::wire::hold::{self as wire, HeldAllocation};

#[derive(Debug, clap::Subcommand)]
pub enum Hold {
    /// List your holds and those of your organizations
    List(Connection),
    /// Give a hold's room back
    Release {
        /// The hold's ID
        #[arg(value_parser = hold_id)]
        id: String,

        #[command(flatten)]
        connection: Connection,
    },
}

impl Hold {
    pub async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        match self {
            Self::List(connection) => {
                let holds: Vec<wire::Hold> = connection.client()?.get(&["holds"], &()).await?;
                let header =
                    ["ID", "OWNER", "FOR", "EXPIRES", "REGION", "FLAVOR", "HELD", "UNCERTAIN"];
                output.show(&holds, || table(header, holds.iter().flat_map(rows)))
            }
            Self::Release { id, connection } => {
                let hold = connection.client()?.under(&["holds", &id]).delete(&()).await?;
                output.show(&hold, || format!("Released {id}.\n"))
            }
        }
    }
}

/// One for each region, or one alone for a hold that keeps nothing.
fn rows(hold: &wire::Hold) -> impl Iterator<Item = [String; 8]> {
    let row = |part: Option<&HeldAllocation>| {
        [
            hold.id.clone(),
            hold.owner.clone(),
            cell(hold.claim.as_ref().map(ToString::to_string).or(hold.identity.clone())),
            hold.expiry_time.to_string(),
            cell(part.map(|it| &it.region)),
            cell(part.map(|it| &it.flavor_name)),
            cell(part.map(|it| format!("{} of {}", it.remaining, it.servers))),
            cell(part.map(|it| it.uncertain)),
        ]
    };
    let none = hold.allocations.is_empty().then_some(None);
    hold.allocations.iter().map(Some).chain(none).map(row)
}

fn hold_id(text: &str) -> Result<String, &'static str> {
    let id = is_plain_name(text).then(|| text.to_owned());
    id.ok_or("give an ID that `regiond hold list` shows")
}
