//! `cluster manifests`.

use reqwest::Method;

use super::Outcome;
use super::client::Connection;
use super::output::{Output, print, say};
use crate::domain::cluster::Request;
use crate::domain::placement::Allocation;
use crate::support::yaml::escape_unprintable;
use crate::wire::cluster::ClusterManifests;

#[derive(Debug, clap::Subcommand)]
pub enum Cluster {
    /// Plan a cluster, and print all that `kubectl apply` needs for it
    Manifests {
        #[command(flatten)]
        request: Request,

        #[command(flatten)]
        connection: Connection,
    },
}

impl Cluster {
    /// Only the manifests go to standard output, so that they can be piped or committed.
    pub async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let Self::Manifests { request, connection } = self;
        // JSON would turn a number that is not finite into no need at all.
        let request = request.checked().map_err(anyhow::Error::msg)?;
        let client = connection.client()?.under(&["clusters", "manifests"]);
        let reply: ClusterManifests =
            client.send(|| client.request(Method::POST, &[]).json(&request)).await?;
        if output == Output::Json {
            return output.show(&reply, String::new);
        }
        say(summary("Workers", &reply.workers));
        say(summary("Control plane", &reply.control_plane));
        reply.notes.iter().for_each(|note| say(format!("Note: {note}.")));
        if let Some(hold) = &reply.hold {
            say(format!("Held until {} as {}.", hold.expiry_time, hold.id));
        }
        print(&escape_unprintable(&reply.manifests))
    }
}

fn summary(role: &str, pool: &Allocation) -> String {
    let Allocation { replicas, region, flavor_name, image_name, zone, .. } = pool;
    let [flavor, image] = [flavor_name, image_name].map(|it| it.as_deref().unwrap_or_default());
    let zone = zone.as_ref().map(|zone| format!(", zone {zone}")).unwrap_or_default();
    format!("{role}: {replicas} of {flavor} with {image}, in {region}{zone}.")
}
