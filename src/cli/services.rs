//! `services`.

use std::path::PathBuf;

use super::Outcome;
use super::catalog::report;
use super::client::Connection;
use super::files::{self, Draft};
use super::output::{Output, cell, print, table};
use crate::domain::service::{Ingress, Presence};
use crate::wire::service::{Service, ServiceList};

#[derive(Debug, clap::Args)]
pub struct Services {
    /// Print their DNS records as a zone file
    #[arg(long)]
    zone: bool,

    /// Replace this file with the zone, in one step. A failure leaves it as it is
    #[arg(long, value_name = "FILE", requires = "zone")]
    file: Option<PathBuf>,

    #[command(flatten)]
    connection: Connection,
}

impl Services {
    pub async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let client = self.connection.client()?;
        if self.zone {
            let zone = client.text(&["services", "zone"]).await?;
            let Some(path) = &self.file else { return print(&zone) };
            return Draft::new(path, None)?.write(&zone, files::PUBLIC).map(|()| Outcome::Fine);
        }
        let list: ServiceList = client.get(&["services"], &()).await?;
        report(&list.problems);
        let header = ["NAMESPACE", "NAME", "REGION", "READY", "INGRESS", "ZONES", "DNS NAME"];
        output.show(&list, || table(header, list.services.iter().flat_map(rows)))
    }
}

fn rows(service: &Service) -> impl Iterator<Item = [String; 7]> {
    let joined = |items: Vec<String>| cell(Some(items.join(",")).filter(|all| !all.is_empty()));
    let shown =
        |ingress: &Ingress| ingress.ip.map_or(ingress.hostname.clone(), |ip| Some(ip.to_string()));
    service.regions.iter().map(move |Presence { region, zones, ingress, ready }| {
        [
            service.namespace.clone(),
            service.name.clone(),
            region.clone(),
            ready.to_string(),
            joined(ingress.iter().filter_map(shown).collect()),
            joined(zones.to_vec()),
            cell(service.dns_name.as_ref()),
        ]
    })
}
