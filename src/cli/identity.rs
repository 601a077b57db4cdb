//! `identity`.

mod destination;
mod list;
mod quotas;
mod view;

use anyhow::{Context, bail};
use reqwest::{Method, RequestBuilder};

use self::destination::Destination;
use self::list::List;
use self::quotas::QuotaFlags;
use self::view::{identity_table, show};
use super::Outcome;
use super::client::{Client, InRegion, Refusal};
use super::deletion::Deletion;
use super::output::{Output, say, with_progress};
use crate::domain::taint::Toleration;
use crate::domain::text::enumerate;
use crate::domain::units::parse_duration;
use crate::wire::identity::{
    self as wire, CredentialRequest, IdentityPatch, IdentityRequest, QuotaRequest, TagRequest,
};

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
    /// Give a project that exists in the domain a user and a credential, and manage it from then on
    Adopt {
        /// The project's ID
        project: String,
        #[command(flatten)]
        create: Create,
    },
    /// Forget an identity, and leave its project and its credentials as they are
    Release {
        /// Its ID, or its name if no other has it
        identity: String,
    },
    /// List your identities, or everyone's for an admin
    List(List),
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
    /// Revoke one credential, or all
    Revoke {
        /// Its ID, or its name if no other has it
        identity: String,
        /// The credential's ID, as `show` lists it
        #[arg(required_unless_present = "all")]
        credential: Option<String>,
        /// Revoke every credential, also while the identity is suspended
        #[arg(long, conflicts_with = "credential")]
        all: bool,
    },
    /// Stop all its access at once, and keep everything
    Suspend {
        /// Its ID, or its name if no other has it
        identity: String,
    },
    /// End a suspension
    Resume {
        /// Its ID, or its name if no other has it
        identity: String,
    },
    /// Change its name, organization, tags, ttl or quotas
    Update {
        /// Its ID, or its name if no other has it
        identity: String,
        #[command(flatten)]
        update: Update,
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
    /// The organization that it belongs to [default: your only one]
    #[arg(long, value_name = "NAME")]
    organization: Option<String>,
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
    #[command(flatten)]
    quotas: QuotaFlags,
    /// Go past a taint of the region; can be repeated
    #[arg(long, value_name = "KEY[=VALUE][:EFFECT]")]
    tolerate: Vec<Toleration>,

    /// Running again with the same key resumes or returns the same identity [default: a new one]
    #[arg(long, value_name = "KEY", value_parser = key)]
    idempotency_key: Option<String>,
    #[command(flatten)]
    destination: Destination,
}

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true).args([
    "name", "tags", "no_tags", "ttl", "no_ttl", "instances", "cores", "ram", "gpus", "reset_quotas",
    "organization", "no_organization",
]))]
struct Update {
    /// A new name for people
    #[arg(long)]
    name: Option<String>,
    /// Give it to this organization
    #[arg(long, value_name = "NAME")]
    organization: Option<String>,
    /// Give it back to its owner
    #[arg(long, conflicts_with = "organization")]
    no_organization: bool,
    /// Replace all its tags with these; can be repeated
    #[arg(long = "tag", value_name = "NAME=VALUE", value_parser = tag)]
    tags: Vec<TagRequest>,
    /// Remove all its tags
    #[arg(long, conflicts_with = "tags")]
    no_tags: bool,
    /// Let it expire this long from now, such as 4h
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    ttl: Option<String>,
    /// Let it never expire
    #[arg(long, conflicts_with = "ttl")]
    no_ttl: bool,
    #[command(flatten)]
    quotas: QuotaFlags,
    /// Set its quotas again, where the cloud has others
    #[arg(long)]
    reset_quotas: bool,
}

impl From<Update> for IdentityPatch {
    fn from(update: Update) -> Self {
        Self {
            name: update.name,
            organization: Some(update.organization)
                .filter(|it| update.no_organization || it.is_some()),
            tags: Some(update.tags).filter(|tags| update.no_tags || !tags.is_empty()),
            ttl: Some(update.ttl).filter(|ttl| update.no_ttl || ttl.is_some()),
            quotas: update.quotas.request().or(update.reset_quotas.then(QuotaRequest::default)),
        }
    }
}

impl Identity {
    pub async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        if let Action::List(list @ List { all_regions: true, .. }) = &self.action {
            return list.run_everywhere(&self.target.connection.client()?, output).await;
        }
        let all = self.target.client().await?.under(&["identities"]);
        match self.action {
            Action::Create(create) => create.run(None, &all, output).await,
            Action::Adopt { project, create } => create.run(Some(project), &all, output).await,
            Action::Release { identity } => {
                let one = find(&all, &identity).await?;
                let release = one.send(|| one.request(Method::POST, &["release"]));
                let reply: wire::Identity = with_progress("Releasing", release).await?;
                output.show(&reply, || {
                    "Released. Its project and its credentials are as they were.\n".to_owned()
                })
            }
            Action::List(list) => list.run(&all, output).await,
            Action::Show { identity } => show(&find(&all, &identity).await?, output).await,
            Action::Rotate { identity, ttl, destination } => {
                let (one, ready) = (find(&all, &identity).await?, destination.prepare(output)?);
                let body = CredentialRequest { ttl };
                let rotate = one.send(|| one.request(Method::POST, &["credentials"]).json(&body));
                ready.deliver(with_progress("Rotating", rotate).await?, output)
            }
            Action::Suspend { identity } => {
                let request = |one: &Client| one.request(Method::POST, &["suspend"]);
                change("Suspending", &find(&all, &identity).await?, request, output).await
            }
            Action::Resume { identity } => {
                let request = |one: &Client| one.request(Method::POST, &["resume"]);
                change("Resuming", &find(&all, &identity).await?, request, output).await
            }
            Action::Update { identity, update } => {
                let patch = IdentityPatch::from(update);
                let request = |one: &Client| one.request(Method::PATCH, &[]).json(&patch);
                change("Updating", &find(&all, &identity).await?, request, output).await
            }
            Action::Revoke { identity, credential: None, .. } => {
                let one = find(&all, &identity).await?;
                let revoke = one.persist(|| one.request(Method::DELETE, &["credentials"]));
                let reply: wire::Identity = with_progress("Revoking", revoke).await?;
                output.show(&reply, || "Revoked every credential.\n".to_owned())
            }
            Action::Revoke { identity, credential: Some(credential), .. } => {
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
    async fn run(
        self,
        adopt: Option<String>,
        all: &Client,
        output: Output,
    ) -> anyhow::Result<Outcome> {
        let Self { name, organization, tags, ttl, purge, credential_ttl, .. } = self;
        let quotas = self.quotas.request();
        let tolerations = Some(self.tolerate).filter(|all| !all.is_empty());
        let body = IdentityRequest {
            name,
            organization,
            adopt,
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

/// Sends a change that is safe to repeat, and shows the identity after it.
async fn change(
    doing: &str,
    one: &Client,
    request: impl Fn(&Client) -> RequestBuilder,
    output: Output,
) -> anyhow::Result<Outcome> {
    let identity: wire::Identity = with_progress(doing, one.persist(|| request(one))).await?;
    output.show(&identity, || identity_table(std::slice::from_ref(&identity)))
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
