//! The command line.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::config::Serve;
use crate::daemon;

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
    Serve(Serve),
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
    let runtime = tokio::runtime::Runtime::new()?;
    match command {
        Command::Serve(config) => runtime.block_on(daemon::run(config)),
    }
}
