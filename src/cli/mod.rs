//! The command line.

mod audit;
mod catalog;
mod check;
mod client;
mod cluster;
mod deletion;
mod files;
mod hold;
mod identity;
mod image;
mod init;
mod kubeconfig;
mod output;
mod peer;
mod placement;
mod pool;
mod services;
mod templates;
mod usage;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::output::{Output, print};
use crate::daemon::config::Serve;
use crate::domain::text::printable;
use crate::provider::openstack::{Operator, OsCloud};
use crate::telemetry::logs;
use crate::telemetry::traces::Exporter;
use crate::{daemon, manifest};

/// Flavors, verified images and per-cluster identities for OpenStack GPU clouds.
#[derive(Debug, Parser)]
#[command(
    version,
    after_help = "Exit codes: 0 when fine, 1 on a finding or a failure, 2 on wrong usage."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// How results are printed
    #[arg(
        short,
        long,
        global = true,
        env = "REGIOND_OUTPUT",
        value_name = "FORMAT",
        default_value = "table"
    )]
    output: Output,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Look at a cloud, and write a Region and a Secret for it
    Init(init::Init),
    /// Check manifests against their clouds
    Check(check::Check),
    /// Run the daemon
    Serve(Box<Serve>),
    /// List regions
    Regions(client::Connection),
    /// List the flavors that are fit to use
    Flavors(catalog::Flavors),
    /// List the trusted images
    Images(catalog::Images),
    /// Show each rule, and how it decided on a flavor or an image
    Explain(catalog::Explain),
    /// Show how much capacity a region has
    Capacity(client::InRegion),
    /// Plan which regions would take some replicas, and perhaps hold that room
    Place(placement::Place),
    /// List and release holds
    #[command(subcommand)]
    Hold(hold::Hold),
    /// Write the manifests of a Cluster API cluster
    #[command(subcommand)]
    Cluster(Box<cluster::Cluster>),
    /// Write the manifests of an HTCondor pool
    #[command(subcommand)]
    Pool(pool::Pool),
    /// Create, rotate and delete identities
    Identity(identity::Identity),
    /// List organizations, or show what one has against its limits
    Organizations(usage::Organizations),
    /// Show server hours and GPU hours
    Usage(usage::Usage),
    /// Compare the records with the cloud, and delete orphans
    Audit(audit::Audit),
    /// Write a kubeconfig that reaches a cluster through the daemon
    Kubeconfig(kubeconfig::Kubeconfig),
    /// List the Services that clusters export, or write their DNS zone
    Services(services::Services),
    /// Invite a hub or a site, and list peerings
    Peer(peer::Peer),
    /// Make keys, and sign and verify images
    #[command(subcommand)]
    Image(image::Image),
    /// Print the custom resource definitions
    Crd,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// An operator's own login to a cloud.
#[derive(Debug, clap::Args)]
struct Login {
    /// The cloud's name in clouds.yaml; without one, the OS_* variables are used
    #[arg(long, env = "OS_CLOUD", value_name = "NAME")]
    os_cloud: Option<String>,
}

impl Login {
    async fn log_in(&self) -> anyhow::Result<Operator> {
        Operator::log_in(OsCloud::find(self.os_cloud.as_deref())?).await
    }
}

/// How a command that ran to its end came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Fine,
    Finding,
}

impl Outcome {
    fn fine_if(is_fine: bool) -> Self {
        if is_fine { Self::Fine } else { Self::Finding }
    }
}

/// Runs `regiond` with the process's arguments.
///
/// The exit code is 0 when all is fine, 1 on a finding or a failure, and 2 on wrong usage.
pub fn main() -> ExitCode {
    let Cli { command, output } = Cli::parse();
    match run(command, output) {
        Ok(Outcome::Fine) => ExitCode::SUCCESS,
        Ok(Outcome::Finding) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("regiond: {}", printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command, output: Output) -> anyhow::Result<Outcome> {
    match command {
        Command::Serve(config) => {
            // The exporter has threads of its own, so it starts and ends outside the runtime.
            let traces = config.otlp_endpoint.as_ref().map(Exporter::new).transpose()?;
            logs::init(config.log_level, config.log_format, traces.as_ref());
            let runtime = tokio::runtime::Runtime::new()?;
            let outcome = runtime.block_on(daemon::run(*config));
            // Dropping it would wait for any computation, however long.
            runtime.shutdown_timeout(std::time::Duration::from_secs(2));
            outcome.map(|()| Outcome::Fine)
        }
        Command::Init(init) => block_on(init.run(output)),
        Command::Check(check) => block_on(check.run(output)),
        Command::Regions(connection) => block_on(catalog::regions(&connection, output)),
        Command::Flavors(flavors) => block_on(flavors.run(output)),
        Command::Images(images) => block_on(images.run(output)),
        Command::Explain(explain) => block_on(explain.run(output)),
        Command::Capacity(target) => block_on(placement::capacity(&target, output)),
        Command::Place(place) => block_on(place.run(output)),
        Command::Hold(hold) => block_on(hold.run(output)),
        Command::Identity(identity) => block_on(identity.run(output)),
        Command::Cluster(cluster) => block_on(cluster.run(output)),
        Command::Organizations(organizations) => block_on(organizations.run(output)),
        Command::Usage(usage) => block_on(usage.run(output)),
        Command::Audit(audit) => block_on(audit.run(output)),
        Command::Kubeconfig(kubeconfig) => block_on(kubeconfig.run(output)),
        Command::Services(services) => block_on(services.run(output)),
        Command::Pool(pool) => block_on(pool.run(output)),
        Command::Peer(peer) => block_on(peer.run(output)),
        Command::Image(image) => block_on(image.run(output)),
        Command::Crd => print(&manifest::definitions()?),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "regiond", &mut script);
            print(&String::from_utf8_lossy(&script))
        }
    }
}

fn block_on(command: impl Future<Output = anyhow::Result<Outcome>>) -> anyhow::Result<Outcome> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arguments_are_consistent_and_each_flag_of_the_daemon_has_a_variable() {
        Cli::command().debug_assert();
        for flag in Cli::command().find_subcommand("serve").unwrap().get_arguments() {
            let variable =
                format!("REGIOND_{}", flag.get_long().unwrap().to_uppercase().replace('-', "_"));
            assert_eq!(flag.get_env(), Some(variable.as_ref()));
        }
    }
}
