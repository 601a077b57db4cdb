//! `usage` and `organizations`.

use super::Outcome;
use super::catalog::report;
use super::client::Connection;
use super::output::{Output, cell, print, table};
use crate::domain::gpu_quota::GpuQuota;
use crate::domain::limits::Allotment;
use crate::domain::text::printable;
use crate::wire::usage::{self as wire, Hours, Organization, UsageQuery};

const HEADER: [&str; 8] = [
    "ORGANIZATION",
    "REGION",
    "IDENTITY",
    "NAME",
    "SERVER HOURS",
    "MODEL",
    "GPU HOURS",
    "UNCOUNTED HOURS",
];

#[derive(Debug, clap::Args)]
pub struct Usage {
    #[command(flatten)]
    query: UsageQuery,
    /// What each row is for
    #[arg(long, value_name = "LEVEL", default_value = "identity")]
    by: Level,
    /// Print the table as CSV, for a spreadsheet
    #[arg(long)]
    csv: bool,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Level {
    Organization,
    Region,
    Identity,
}

#[derive(Debug, clap::Args)]
pub struct Organizations {
    /// Show what this one has against its limits
    name: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Usage {
    /// Figures that are too low are still printed, and the exit status says so.
    pub async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let usage: wire::Usage = self.connection.client()?.get(&["usage"], &self.query).await?;
        match self.csv {
            true => print(&csv(rows(&usage, self.by, 6))?)?,
            false => output.show(&usage, || table(HEADER, rows(&usage, self.by, 2)))?,
        };
        report(&usage.problems);
        Ok(Outcome::fine_if(usage.problems.is_empty()))
    }
}

/// One row for each model. Only the first has the hours of servers, so that every column adds up.
fn rows(usage: &wire::Usage, level: Level, decimals: usize) -> Vec<[String; 8]> {
    let mut rows = Vec::new();
    for it in &usage.organizations {
        let hub = it.peer.iter().map(|hub| format!("{hub}/")).collect::<String>();
        let organization = hub + it.name.as_deref().unwrap_or_default();
        let parts: Vec<([&str; 3], &Hours)> = match level {
            Level::Organization => vec![([""; 3], &it.hours)],
            Level::Region => {
                it.regions.iter().map(|it| ([it.id.as_str(), "", ""], &it.hours)).collect()
            }
            Level::Identity => it
                .identities
                .iter()
                .map(|it| ([&*it.region, &it.id, &it.name], &it.hours))
                .collect(),
        };
        for ([region, id, name], hours) in parts {
            let mut once = Some((hours.server_hours, hours.uncounted_hours));
            let models = hours.gpu_hours.iter().map(|(model, hours)| (model.as_str(), *hours));
            for (model, gpus) in models.chain(hours.gpu_hours.is_empty().then_some(("", 0.0))) {
                let (servers, uncounted) = once.take().unwrap_or_default();
                let [servers, gpus, uncounted] =
                    [servers, gpus, uncounted].map(|it| format!("{it:.decimals$}"));
                rows.push(
                    [&organization, region, id, name, &servers, model, &gpus, &uncounted]
                        .map(str::to_owned),
                );
            }
        }
    }
    rows
}

fn csv(rows: Vec<[String; 8]>) -> anyhow::Result<String> {
    // With every text in quotes, a spreadsheet that splits at semicolons cannot start a cell inside one.
    let mut writer =
        csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    writer.write_record(HEADER.map(|title| title.to_lowercase().replace(' ', "_")))?;
    for row in rows {
        writer.write_record(row.map(|cell| inert(&printable(&cell))))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// Puts an apostrophe before each sign that could start a formula: at the start, and after a separator.
fn inert(text: &str) -> String {
    let (mut safe, mut starts_cell) = (String::new(), true);
    for c in text.chars() {
        if starts_cell && matches!(c, '=' | '+' | '-' | '@' | '＝' | '＋' | '－' | '＠') {
            safe.push('\'');
        }
        safe.push(c);
        starts_cell = c == ';' || starts_cell && (c.is_whitespace() || c == '"');
    }
    safe
}

impl Organizations {
    pub async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let api = self.connection.client()?.under(&["organizations"]);
        let Some(name) = self.name else {
            let all: Vec<Organization> = api.get(&[], &()).await?;
            return output.show(&all, || organization_table(&all));
        };
        let one: Organization = api.get(&[&name], &()).await?;
        output.show(&one, || {
            let row = |it: &Allotment| {
                let in_use = GpuQuota::ByModel(it.gpus_in_use.clone()).normalized();
                [
                    it.region.clone(),
                    it.id.clone(),
                    it.name.clone(),
                    cell(it.gpus.as_ref()),
                    in_use.to_string(),
                ]
            };
            let identities = table(
                ["REGION", "IDENTITY", "NAME", "GPU QUOTA", "IN USE"],
                one.identities.iter().flatten().chain(&one.holds).chain(&one.pools).map(row),
            );
            format!("{}\n{identities}", organization_table(std::slice::from_ref(&one)))
        })
    }
}

fn organization_table(all: &[Organization]) -> String {
    let row = |Organization { name, namespaces, limits, message, .. }: &Organization| {
        let limits = limits.clone().unwrap_or_default();
        [
            name.clone(),
            cell(limits.identities),
            cell(limits.gpus),
            namespaces.join(","),
            message.clone().unwrap_or_default(),
        ]
    };
    table(["NAME", "IDENTITY LIMIT", "GPU LIMIT", "NAMESPACES", "MESSAGE"], all.iter().map(row))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_can_become_a_formula() {
        for (name, expected) in [
            ("=1+1", "'=1+1"),
            ("  @SUM(A1)", "  '@SUM(A1)"),
            ("-2", "'-2"),
            ("a;=1", "a;'=1"),
            ("a;\"+1", "a;\"'+1"),
            ("\t=1", "\\t=1"),
            ("gpu-1, a=b", "gpu-1, a=b"),
        ] {
            let text = csv(vec![[name; 8].map(str::to_owned)]).unwrap();
            let row =
                csv::Reader::from_reader(text.as_bytes()).into_records().next().unwrap().unwrap();
            assert_eq!(&row[3], expected);
        }
    }
}
