//! `identity`.

mod destination;

use anyhow::{Context, bail};
use reqwest::Method;

use self::destination::Destination;
use super::Outcome;
use super::client::{Client, InRegion, Refusal};
use super::deletion::Deletion;
use super::output::{Output, cell, say, table, with_progress};
use crate::api::identity::{
    self as wire, Credential, CredentialRequest, IdentityRequest, QuotaRequest, TagRequest,
};
use crate::domain::taint::Toleration;
use crate::domain::text::enumerate;
use crate::domain::units::parse_duration;

#[derive(Debug, clap::Args)]
pub struct Identity {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    target: InRegion,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Create a project, a user and a credential for one cluster
    Create(Create),
    /// List your identities, or everyone's for an admin
    List,
    /// Show one identity and its credentials
    Show {
        /// Its ID, or its name if no other has it
        identity: String,
    },
    /// Issue another credential; earlier ones keep working
    Rotate {
        /// Its ID, or its name if no other has it
        identity: String,
        /// The new credential stops working after this long, such as 90d
        #[arg(long, value_name = "DURATION", value_parser = duration)]
        ttl: Option<String>,
        #[command(flatten)]
        destination: Destination,
    },
    /// Revoke one credential
    Revoke {
        /// Its ID, or its name if no other has it
        identity: String,
        /// The credential's ID, as `show` lists it
        credential: String,
    },
    /// Delete an identity, unless its project holds servers, load balancers or data
    Delete {
        /// Its ID, or its name if no other has it
        identity: String,
        #[command(flatten)]
        deletion: Deletion,
    },
}

#[derive(Debug, clap::Args)]
struct Create {
    /// A name for people
    name: Option<String>,
    /// A label of your own; can be repeated
    #[arg(long = "tag", value_name = "NAME=VALUE", value_parser = tag)]
    tags: Vec<TagRequest>,
    /// End its access after this long, such as 4h, and delete it as --force would
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    ttl: Option<String>,
    /// Let its expiry destroy its data too
    #[arg(long, requires = "ttl")]
    purge: bool,
    /// Its credential stops working after this long
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    credential_ttl: Option<String>,
    /// The quota of servers
    #[arg(long, value_name = "N")]
    instances: Option<u32>,
    /// The quota of CPUs
    #[arg(long, value_name = "N")]
    cores: Option<u32>,
    /// The quota of memory
    #[arg(long, value_name = "MIB")]
    ram: Option<u32>,
    /// Go past a taint of the region; can be repeated
    #[arg(long, value_name = "KEY[=VALUE][:EFFECT]")]
    tolerate: Vec<Toleration>,

    /// Running again with the same key resumes or returns the same identity [default: a new one]
    #[arg(long, value_name = "KEY", value_parser = key)]
    idempotency_key: Option<String>,
    #[command(flatten)]
    destination: Destination,
}

impl Identity {
    pub async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let all = self.target.client().await?.under(&["identities"]);
        match self.action {
            Action::Create(create) => create.run(&all, output).await,
            Action::List => list(&all, output).await,
            Action::Show { identity } => show(&find(&all, &identity).await?, output).await,
            Action::Rotate { identity, ttl, destination } => {
                let (one, ready) = (find(&all, &identity).await?, destination.prepare(output)?);
                let body = CredentialRequest { ttl };
                let rotate = one.send(|| one.request(Method::POST, &["credentials"]).json(&body));
                ready.deliver(with_progress("Rotating", rotate).await?, output)
            }
            Action::Revoke { identity, credential } => {
                let credential = find(&all, &identity).await?.under(&["credentials", &credential]);
                let reply = with_progress("Revoking", credential.delete(&())).await?;
                output.show(&reply, || "Revoked.\n".to_owned())
            }
            Action::Delete { identity, deletion } => {
                deletion.run(&find(&all, &identity).await?, output).await
            }
        }
    }
}

impl Create {
    async fn run(self, all: &Client, output: Output) -> anyhow::Result<Outcome> {
        let Self { name, tags, ttl, purge, credential_ttl, instances, cores, ram, .. } = self;
        let quotas = Some(QuotaRequest { instances, cores, ram });
        let tolerations = Some(self.tolerate).filter(|all| !all.is_empty());
        let body = IdentityRequest {
            name,
            tags: Some(tags),
            ttl,
            purge,
            credential_ttl,
            quotas,
            tolerations,
        };
        let key = self.idempotency_key.unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
        let ready = self.destination.prepare(output)?;

        let create = all
            .persist(|| all.request(Method::POST, &[]).header("idempotency-key", &key).json(&body));
        let interruptible = async {
            tokio::select! {
                created = create => created,
                _ = tokio::signal::ctrl_c() => bail!("interrupted"),
            }
        };
        let outcome =
            with_progress("Creating", interruptible).await.and_then(|it| ready.deliver(it, output));
        if outcome
            .as_ref()
            .is_err_and(|error| error.downcast_ref().is_none_or(|it: &Refusal| it.status == 503))
        {
            say(format!(
                "It may exist. To resume rather than make another, add --idempotency-key {key}"
            ));
        }
        outcome
    }
}

async fn find(all: &Client, wanted: &str) -> anyhow::Result<Client> {
    let identities: Vec<wire::Identity> = all.get(&[], &()).await?;
    let ids = identities.iter().map(|identity| &identity.metadata);
    let named: Vec<&str> =
        ids.clone().filter(|it| it.name == wanted).map(|it| it.id.as_str()).collect();
    match named.as_slice() {
        _ if ids.clone().any(|it| it.id == wanted) => Ok(all.under(&[wanted])),
        [only] => Ok(all.under(&[only])),
        [] => bail!("you have no identity {wanted:?} in this region; see `regiond identity list`"),
        several => {
            bail!("several identities are named {wanted:?}; give one ID of: {}", enumerate(several))
        }
    }
}

async fn list(all: &Client, output: Output) -> anyhow::Result<Outcome> {
    let identities: Vec<wire::Identity> = all.get(&[], &()).await?;
    output.show(&identities, || identity_table(&identities))
}

fn identity_table(identities: &[wire::Identity]) -> String {
    let row = |wire::Identity { metadata, spec, status }: &wire::Identity| {
        [
            metadata.id.clone(),
            metadata.name.clone(),
            cell(metadata.provisioning_status.map(<&str>::from)),
            spec.owner.clone(),
            cell(spec.openstack.project_id.as_ref()),
            metadata.creation_time.to_string(),
            cell(spec.expiry_time),
            status.message.clone().unwrap_or_default(),
        ]
    };
    let header = ["ID", "NAME", "STATUS", "OWNER", "PROJECT", "CREATED", "EXPIRES", "MESSAGE"];
    table(header, identities.iter().map(row))
}

async fn show(one: &Client, output: Output) -> anyhow::Result<Outcome> {
    let identity: wire::Identity = one.get(&[], &()).await?;
    let credentials: Vec<Credential> = one.get(&["credentials"], &()).await?;
    let mut whole = serde_json::to_value(&identity)?;
    whole["credentials"] = serde_json::to_value(&credentials)?;
    output.show(&whole, || {
        let wire::Identity { metadata, spec, status } = identity;
        let tags: Vec<String> =
            spec.tags.iter().map(|tag| format!("{}={}", tag.name, tag.value)).collect();
        let with_data = if spec.purge { ", with its data" } else { "" };
        let facts = [
            ("Name", Some(metadata.name)),
            ("Status", metadata.provisioning_status.map(|it| <&str>::from(it).to_owned())),
            ("Message", status.message),
            ("Owner", Some(spec.owner)),
            ("Created", Some(metadata.creation_time.to_string())),
            ("Expires", spec.expiry_time.map(|time| format!("{time}{with_data}"))),
            ("Tags", Some(tags.join(", ")).filter(|tags| !tags.is_empty())),
            ("Project", spec.openstack.project_id),
            ("User", spec.openstack.user_id),
            ("Roles", Some(spec.openstack.roles.join(", "))),
            ("Server group", spec.openstack.server_group_id),
            ("External network", spec.openstack.external_network_id),
        ];
        let facts = facts.into_iter().filter_map(|(name, value)| Some([name.to_owned(), value?]));
        let row = |it: Credential| [it.id, it.creation_time.to_string(), cell(it.expiry_time)];
        let credentials =
            table(["CREDENTIAL", "CREATED", "EXPIRES"], credentials.into_iter().map(row));
        format!("{}\n{credentials}", table(["ID", &metadata.id], facts))
    })
}

fn tag(text: &str) -> anyhow::Result<TagRequest> {
    let (name, value) = text.split_once('=').context("write it as NAME=VALUE")?;
    Ok(TagRequest { name: name.to_owned(), value: value.to_owned() })
}

fn key(text: &str) -> Result<String, &'static str> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_graphic());
    is_plain.then(|| text.to_owned()).ok_or("use ASCII letters, digits and punctuation")
}

fn duration(text: &str) -> Result<String, String> {
    parse_duration(text).map(|_| text.to_owned())
}
