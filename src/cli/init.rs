//! `init`.

use std::collections::BTreeMap;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use serde_json::json;

use super::files::{self, Draft, PRIVATE, PUBLIC};
use super::output::{Output, table, with_progress};
use super::templates::{self, Findings};
use super::{Login, Outcome};
use crate::backend::local::Folder;
use crate::domain::signature::PublicKey;
use crate::domain::text::{enumerate, is_plain_name, printable, unwrap_pem};
use crate::provider::openstack::admin::proposal::{self, Verdict};
use crate::provider::openstack::{
    Account, Bootstrap, Connection, OpenStack, Operator, Step, bootable, policy,
};

const TAKEN: &str = "it is kept, so give another --name or --config";

#[derive(Debug, clap::Args)]
pub struct Init {
    /// The folder to write NAME.yaml and NAME.secret.yaml into
    #[arg(long, env = "REGIOND_CONFIG", value_name = "DIR", default_value = "regions")]
    config: PathBuf,
    /// The region's ID [default: from the cloud's name]
    #[arg(long, value_parser = region_id)]
    name: Option<String>,
    /// The Keystone domain for clusters [default: the user's own; with --bootstrap, regiond]
    #[arg(long)]
    domain: Option<String>,
    /// Trust only images whose content this public key has signed; can be repeated
    #[arg(long, value_name = "FILE")]
    signing_key: Vec<PathBuf>,
    /// As an admin, first create the domain, a service project, a manager and its grants
    #[arg(long)]
    bootstrap: bool,
    /// Give an existing manager a new password, and write the Secret again
    #[arg(long, requires = "bootstrap")]
    reset_password: bool,
    /// Only say what --bootstrap would create
    #[arg(long, requires = "bootstrap")]
    dry_run: bool,
    #[command(flatten)]
    login: Login,
}

impl Init {
    pub async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let read_key =
            |pem: &str| PublicKey::parse(pem).map(|_| unwrap_pem(pem).unwrap_or_default());
        let keys = self.signing_key.iter().map(|path| files::read(path, read_key));
        let keys: Vec<String> = keys.collect::<Result<_, _>>()?;
        let operator = with_progress("Logging in", self.login.log_in()).await?;
        let name = self.name.clone().unwrap_or_else(|| default_name(&operator));

        let folder = self.config.exists().then(|| Folder::open(&self.config)).transpose()?;
        if let Some(folder) = &folder {
            check_existing(folder, &name, &keys)?;
        }

        let secret = self.secret_name(&operator, &name, folder.as_ref()).await?;
        let account = self.account(&operator, &secret, folder.as_ref());
        let (account, mut steps) = with_progress("Preparing the account", account).await?;
        let mut undecided = Vec::new();
        let mut overrides = Vec::from_iter(policy::CAPACITY.iter().filter(|_| self.bootstrap));
        let existing = folder.and_then(|folder| folder.file_of_region(&name));
        let path = existing.clone().unwrap_or_else(|| self.config.join(format!("{name}.yaml")));
        if existing.is_some() || self.dry_run {
            let outcome =
                if existing.is_some() { "exists, and is kept" } else { "would be written" };
            steps.push(Step { what: path.display().to_string(), outcome });
        } else {
            let cloud = Connection::new(operator.address(), &account, Arc::default())?;
            let inventory = with_progress("Reading the cloud", cloud.reader.fetch(None)).await;
            let inventory = inventory.context("fix this, and run the same command again")?;
            let proposals = proposal::propose(&inventory.flavors);
            let quotas = bootable::propose(&inventory);
            let is_unified = inventory.default_quotas.is_ok_and(|it| !it.registered.is_empty());
            let for_quotas =
                if is_unified { &policy::UNIFIED_LIMITS } else { &policy::NOVA_QUOTAS };
            overrides.extend(quotas.are_needed.then_some(for_quotas));
            let classes = operator.resource_classes().await.ok();
            let findings = Findings { flavors: inventory.flavors, proposals, quotas, classes };
            let region = templates::region(&name, &secret, operator.address(), &findings, &keys);
            Draft::new(&path, Some(TAKEN))?.write(&region, PUBLIC)?;
            steps.push(Step { what: path.display().to_string(), outcome: "written" });
            let open = findings
                .proposals
                .into_iter()
                .filter(|it| !matches!(it.verdict, Verdict::Gpu { .. }));
            undecided.extend(open.map(|proposal| proposal.name));
        }

        let policies =
            self.write_policies(&name, policy::files(overrides.into_iter()), &mut steps)?;
        let report = json!({"region": name, "steps": steps, "undecided": undecided, "policyFiles": policies});
        output.show(&report, || {
            let mut text = table(
                ["WHAT", "OUTCOME"],
                steps.iter().map(|it| [it.what.clone(), it.outcome.into()]),
            );
            if !undecided.is_empty() {
                let names = printable(&enumerate(&undecided));
                text += &format!(
                    "\nThese are not counted as GPUs; see DECIDE in {}: {names}\n",
                    path.display()
                );
            }
            if !policies.is_empty() {
                text += "\nInstall these policy overrides in the cloud. Until then capacity is unknown, \
                    and if the Region sets quotas, no identity can be created.\n";
                text.extend(policies.iter().map(|(path, rules)| format!("\n==> {path} <==\n{rules}")));
            }
            if !self.dry_run {
                text += &format!("\nNext: regiond check --config {}\n", self.config.display());
            }
            text
        })
    }

    /// Returns each file's text by its path. The folder's manifests are read from its top level only.
    fn write_policies(
        &self,
        region: &str,
        files: BTreeMap<&str, String>,
        steps: &mut Vec<Step>,
    ) -> anyhow::Result<BTreeMap<String, String>> {
        let folder = self.config.join(format!("{region}.policy"));
        let mut written = BTreeMap::new();
        for (service, mut text) in files {
            let path = folder.join(format!("{service}.yaml"));
            let outcome = if path.exists() {
                text = files::read(&path, |kept| anyhow::Ok(kept.to_owned()))?;
                "exists, and is kept"
            } else if self.dry_run {
                "would be written"
            } else {
                let created = std::fs::create_dir_all(&folder);
                created.with_context(|| format!("cannot create {}", folder.display()))?;
                Draft::new(&path, Some(TAKEN))?.write(&text, PUBLIC).map(|()| "written")?
            };
            steps.push(Step { what: path.display().to_string(), outcome });
            written.insert(path.display().to_string(), text);
        }
        Ok(written)
    }

    fn bootstrap<'a>(&'a self, admin: &'a Operator, known: Option<Account>) -> Bootstrap<'a> {
        Bootstrap {
            admin,
            domain: self.domain.as_deref().unwrap_or("regiond"),
            dry_run: self.dry_run,
            reset_password: self.reset_password,
            known,
            steps: Vec::new(),
        }
    }

    /// The Region's own name, unless another Region's Secret already holds the manager's password.
    async fn secret_name(
        &self,
        operator: &Operator,
        name: &str,
        folder: Option<&Folder>,
    ) -> anyhow::Result<String> {
        let lacks_own = |folder: &&Folder| self.bootstrap && folder.file_of_secret(name).is_none();
        let Some(folder) = folder.filter(lacks_own) else { return Ok(name.to_owned()) };
        let manager = self.bootstrap(operator, None).existing().await?;
        let holds_it = |secret: &&str| {
            stored_account(folder, secret)
                .is_ok_and(|it| Some((it.domain_id, it.user_id)) == manager)
        };
        Ok(folder.secret_names().find(holds_it).unwrap_or(name).to_owned())
    }

    /// Finds or makes the account, and writes its Secret before anything else can fail.
    async fn account(
        &self,
        operator: &Operator,
        name: &str,
        folder: Option<&Folder>,
    ) -> anyhow::Result<(Account, Vec<Step>)> {
        let existing = folder.and_then(|folder| folder.file_of_secret(name));
        let known = folder
            .filter(|_| existing.is_some())
            .map(|folder| stored_account(folder, name))
            .transpose()?;
        let (path, is_alone) =
            existing.unwrap_or((self.config.join(format!("{name}.secret.yaml")), true));
        let shared = format!(
            "{} holds more than this Secret, so it is not rewritten; move the Secret to a file of its own",
            path.display()
        );
        ensure!(is_alone || !self.reset_password, shared);
        let draft = (!self.dry_run).then(|| {
            let created =
                std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.config);
            created.with_context(|| format!("cannot create {}", self.config.display()))?;
            Draft::new(&path, known.is_none().then_some(TAKEN))
        });
        let draft = draft.transpose()?;
        let mut bootstrap = self.bootstrap(operator, known.clone());
        let account = match self.bootstrap {
            true => bootstrap.ensure_account().await?,
            false => {
                let account = operator.as_account(self.domain.as_deref()).await?;
                let cloud = Connection::new(operator.address(), &account, Arc::default())?;
                cloud.tenancy.check_account().await.map(|()| account)?
            }
        };

        let is_same =
            known.as_ref().is_some_and(|known| known.fingerprint() == account.fingerprint());
        ensure!(
            known.is_none_or(|known| known.user_id == account.user_id),
            "{} is another user's; give another --name or --config",
            path.display()
        );
        ensure!(is_alone || is_same, shared);
        let outcome = match draft {
            _ if is_same => "exists, and is kept",
            None => "would be written",
            Some(draft) => {
                draft.write(&templates::secret(name, &account), PRIVATE).map(|()| "written")?
            }
        };
        if self.bootstrap {
            bootstrap.ensure_grants(&account).await?;
        }
        bootstrap.steps.push(Step { what: path.display().to_string(), outcome });
        Ok((account, bootstrap.steps))
    }
}

/// What is in the folder is kept, so it must be readable, and must already trust the given keys.
fn check_existing(folder: &Folder, name: &str, keys: &[String]) -> anyhow::Result<()> {
    if let Some(error) = folder.errors().next() {
        bail!("{error}; fix that first, since it may define this region");
    }
    let Some(region) = folder.declarations().into_iter().find(|it| it.meta.id == name) else {
        return Ok(());
    };
    let settings = region.settings::<OpenStack>().ok();
    for pem in keys {
        let id = PublicKey::parse(pem)?.id().to_owned();
        ensure!(
            settings.as_ref().is_some_and(|it| it.images.keys.iter().any(|key| key.id() == id)),
            "the Region {name} exists and does not list that key; add it under image.signingKeys, \
             with requiredSignature: content, or delete the Region's file to have it written again"
        );
    }
    Ok(())
}

fn region_id(text: &str) -> Result<String, &'static str> {
    is_plain_name(text)
        .then(|| text.to_owned())
        .ok_or("use up to 63 lower-case letters, digits and dashes")
}

fn default_name(operator: &Operator) -> String {
    let name = operator.cloud.name.as_ref().or(operator.address().region_name.as_ref());
    let name = name.map(|it| it.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-"));
    name.and_then(|name| region_id(name.trim_matches('-')).ok())
        .unwrap_or_else(|| "cloud".to_owned())
}

fn stored_account(folder: &Folder, name: &str) -> anyhow::Result<Account> {
    let secret = folder.secret_named(name).map_err(anyhow::Error::msg)?;
    Account::from_secret(&secret).map_err(|why| anyhow::anyhow!("Secret {name:?} {why}"))
}
