//! The command line.

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::config::Serve;
use crate::telemetry::logs;
use crate::telemetry::traces::Exporter;
use crate::{crd, daemon};

/// Flavors, verified images and per-cluster identities for OpenStack GPU clouds.
#[derive(Debug, Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run the daemon
    Serve(Box<Serve>),
    /// Print the custom resource definitions
    Crd,
}

/// Runs `regiond` with the process's arguments.
///
/// The exit code is 0 on success, 1 on failure and 2 on wrong usage.
pub fn main() -> ExitCode {
    let Cli { command } = Cli::parse();
    match run(command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("regiond: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Serve(config) => {
            // The exporter has threads of its own, so it starts and ends outside the runtime.
            let traces = config.otlp_endpoint.as_ref().map(Exporter::new).transpose()?;
            logs::init(config.log_level, config.log_format, traces.as_ref());
            tokio::runtime::Runtime::new()?.block_on(daemon::run(*config))
        }
        Command::Crd => Ok(std::io::stdout().write_all(crd::definitions()?.as_bytes())?),
    }
}
