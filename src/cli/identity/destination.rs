//! Where a new credential goes. It is shown only once, so the place is secured before it is asked for.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::identity_table;
use crate::cli::Outcome;
use crate::cli::files::{Draft, PRIVATE, PUBLIC};
use crate::cli::output::{Output, say};
use crate::domain::text::decode_base64_text;
use crate::wire::identity::Identity;

#[derive(Debug, clap::Args)]
pub struct Destination {
    /// Write the credential here, with mode 0600 [default: clouds.yaml; with -o, it is in the output]
    #[arg(long, value_name = "FILE")]
    clouds_yaml: Option<PathBuf>,
    /// Print a Secret manifest of this name instead, for `kubectl apply -f -`
    #[arg(long, value_name = "NAME", conflicts_with = "clouds_yaml", value_parser = secret_name)]
    secret: Option<String>,
    /// Replace the file named by --clouds-yaml, whole, if it exists
    #[arg(long, requires = "clouds_yaml")]
    overwrite: bool,
}

/// A destination that is known to work.
pub enum Ready {
    File(Draft),
    Secret(String),
    Output,
}

impl Destination {
    pub fn prepare(self, output: Output) -> anyhow::Result<Ready> {
        let if_exists = (!self.overwrite)
            .then_some("name another with --clouds-yaml, or name this one and give --overwrite");
        Ok(match (self.clouds_yaml, self.secret, output) {
            (_, Some(name), _) => Ready::Secret(name),
            (Some(path), ..) => Ready::File(Draft::new(&path, if_exists)?),
            (None, None, Output::Table) => {
                Ready::File(Draft::new(Path::new("clouds.yaml"), if_exists)?)
            }
            (None, None, _) => Ready::Output,
        })
    }
}

impl Ready {
    pub fn deliver(self, mut identity: Identity, output: Output) -> anyhow::Result<Outcome> {
        let openstack = &mut identity.spec.openstack;
        let config = openstack.cloud_config.clone().context("the daemon sent no credential")?;
        match self {
            Self::Output => return print_credential(&output.render(&identity, String::new)?),
            Self::Secret(name) => {
                let mut data = json!({"clouds.yaml": config.expose_secret()});
                if let Some(ca_bundle) = &openstack.ca_bundle {
                    data["cacert"] = ca_bundle.as_str().into();
                }
                let annotations =
                    json!({"region.unikorn-cloud.org/identity": identity.metadata.id});
                let metadata = json!({"name": name, "annotations": annotations});
                let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data});
                let text = match output {
                    Output::Json => format!("{secret:#}\n"),
                    _ => serde_saphyr::to_string(&secret)?,
                };
                return print_credential(&text);
            }
            Self::File(draft) => {
                let (mut yaml, path) = (decode(config.expose_secret())?, draft.path.clone());
                if let Some(ca_bundle) = &openstack.ca_bundle {
                    let beside = std::path::absolute(path.with_added_extension("ca.pem"))?;
                    Draft::new(&beside, None)?.write(&decode(ca_bundle)?, PUBLIC)?;
                    yaml += &format!("    cacert: {}\n", Value::from(beside.to_string_lossy()));
                }
                draft.write(&yaml, PRIVATE)?;
                openstack.cloud_config = None;
                say(format!(
                    "Wrote {}; the cloud's name in it is {}.",
                    path.display(),
                    openstack.cloud
                ));
            }
        }
        output.show(&identity, || identity_table(std::slice::from_ref(&identity)))
    }
}

/// Unlike any other result, this one is lost if its reader has gone.
fn print_credential(text: &str) -> anyhow::Result<Outcome> {
    let mut out = std::io::stdout();
    let printed = out.write_all(text.as_bytes()).and_then(|()| out.flush());
    printed.map(|()| Outcome::Fine).context("the credential was issued, but nothing read it")
}

/// Kubernetes' rule for the name of a Secret.
fn secret_name(text: &str) -> Result<String, &'static str> {
    let is_label = |label: &str| {
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        label.starts_with(plain)
            && label.ends_with(plain)
            && label.chars().all(|c| plain(c) || c == '-')
    };
    (text.len() <= 253 && text.split('.').all(is_label))
        .then(|| text.to_owned())
        .ok_or("use up to 253 lower-case letters and digits, with dashes or dots only between them")
}

fn decode(base64: &str) -> anyhow::Result<String> {
    decode_base64_text(base64).context("the daemon sent bad base64")
}
