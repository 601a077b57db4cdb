//! `image keygen`, `sign` and `verify`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use secrecy::ExposeSecret;
use serde_json::json;

use super::files::{self, Draft, PRIVATE, PUBLIC};
use super::output::{Output, say, table, with_progress};
use super::{Login, Outcome};
use crate::domain::content::{self, EXTRA_PROPERTY, SIGNATURE_PROPERTY};
use crate::domain::image::{Coverage, ImagePolicy, RawImage};
use crate::domain::rule::Ruling;
use crate::domain::signature::{PublicKey, Verdicts};
use crate::domain::signing::{Curve, PrivateKey};
use crate::domain::text::{is_uuid, printable};

#[derive(Debug, clap::Subcommand)]
pub enum Image {
    /// Make a signing key: FILE, with mode 0600, and its public half FILE.pub
    Keygen {
        file: PathBuf,
        /// P-256, P-384 or P-521
        #[arg(long, default_value = "P-384")]
        curve: Curve,
    },
    /// Sign an image in Glance: its ID, and its content
    Sign(Sign),
    /// Check an image's signatures in Glance
    Verify(Verify),
}

#[derive(Debug, clap::Args)]
pub struct Sign {
    /// The image's name or ID
    image: String,
    /// A private key in PEM: PKCS#8 or SEC1
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// Only print the signature of an ID; this needs no cloud
    #[arg(long, conflicts_with = "cover")]
    print: bool,
    /// Cover this property too, beside those that are advertised; can be repeated
    #[arg(long, value_name = "PROPERTY", value_delimiter = ',', value_parser = property)]
    cover: Vec<String>,
    /// The property for the signature of the ID
    #[arg(long, value_name = "PROPERTY", default_value = "digest")]
    digest_property: String,
    #[command(flatten)]
    login: Login,
}

#[derive(Debug, clap::Args)]
pub struct Verify {
    /// The image's name or ID
    image: String,
    /// A public key in PEM; can be repeated
    #[arg(long, value_name = "FILE", required = true)]
    key: Vec<PathBuf>,
    /// Fail unless the content is signed too
    #[arg(long)]
    require_content: bool,
    /// The property with the signature of the ID [default: digest, else unikorn:digest]
    #[arg(long, value_name = "PROPERTY")]
    digest_property: Option<String>,
    #[command(flatten)]
    login: Login,
}

impl Image {
    pub async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        match self {
            Self::Keygen { file, curve } => keygen(&file, curve, output),
            Self::Sign(sign) => sign.run(output).await,
            Self::Verify(verify) => verify.run(output).await,
        }
    }
}

fn property(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|name| !name.is_empty()).ok_or("name a property")
}

fn keygen(path: &Path, curve: Curve, output: Output) -> anyhow::Result<Outcome> {
    let public_path = path.with_added_extension("pub");
    let [private, public] =
        [path, &public_path].map(|it| Draft::new(it, Some("a key is never overwritten")));
    let (private, public, key) = (private?, public?, PrivateKey::generate(curve)?);
    private.write(key.to_pem()?.expose_secret(), PRIVATE)?;
    public.write(&key.public_pem()?, PUBLIC)?;
    let id = PublicKey::parse(&key.public_pem()?)?.id().to_owned();
    output.show(&json!({"privateKey": path, "publicKey": public_path, "key": id}), || {
        let (private, public) = (path.display(), public_path.display());
        format!("Wrote {private}, to keep secret, and {public}, for image.signingKeys ({id}).\n")
    })
}

impl Sign {
    async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let key = files::read(&self.key, PrivateKey::parse)?;
        if self.print {
            ensure!(
                is_uuid(&self.image),
                "--print needs the image's ID as Glance shows it, not its name"
            );
            if self.image != self.image.to_lowercase() {
                say(
                    "The ID is signed as typed. That holds only if Glance has it in upper case too.",
                );
            }
            let digest = key.sign(self.image.as_bytes())?;
            return output
                .show(&json!({"id": self.image, "digest": digest}), || format!("{digest}\n"));
        }
        let signing = async {
            let operator = self.login.log_in().await?;
            let mut image = operator.image(&self.image).await?;
            operator.set_properties(&image.id.clone(), &self.signatures(&key, &mut image)?).await?;
            anyhow::Ok(image)
        };
        let image = with_progress("Signing", signing).await?;

        // The signer is vouching for these, so they are shown.
        let properties = content::covered(&image).into_iter();
        let properties =
            properties.filter_map(|name| Some((name, image.properties.get(name)?.as_str())));
        let (owner, hash) =
            (image.owner.as_deref(), image.hash.as_ref().map(|(_, hash)| hash.as_str()));
        let facts = [
            ("id", Some(&image.id[..])),
            ("name", Some(&image.name)),
            ("owner", owner),
            ("os_hash_value", hash),
        ];
        let facts: Vec<_> = facts
            .into_iter()
            .filter_map(|(name, it)| Some((name, it?)))
            .chain(properties)
            .collect();
        let value: serde_json::Value = facts.iter().copied().collect();
        output.show(&value, || {
            table(
                ["SIGNED", "VALUE"],
                facts.iter().map(|(name, it)| [name, it].map(|it| it.to_string())),
            )
        })
    }

    /// The properties to set.
    fn signatures(
        &self,
        key: &PrivateKey,
        image: &mut RawImage,
    ) -> anyhow::Result<Vec<(&str, String)>> {
        let mut properties = Vec::new();
        if !self.cover.is_empty() {
            let earlier =
                image.properties.get(EXTRA_PROPERTY).into_iter().flat_map(|it| it.split(','));
            let all: BTreeSet<&str> =
                earlier.chain(self.cover.iter().map(String::as_str)).collect();
            let list = Vec::from_iter(all).join(",");
            for absent in self.cover.iter().filter(|name| !image.properties.contains_key(*name)) {
                say(format!(
                    "The image has no property {absent}; what is signed is that it has none."
                ));
            }
            image.properties.insert(EXTRA_PROPERTY.to_owned(), list.clone());
            properties.push((EXTRA_PROPERTY, list));
        }
        let covered = content::covered(image);
        let signs_itself =
            covered.contains(SIGNATURE_PROPERTY) || covered.contains(&self.digest_property[..]);
        ensure!(
            !signs_itself,
            "a signature cannot cover a signature's own property; change --cover"
        );
        let message = content::message(image).with_context(|| {
            format!("Glance has no hash of the image, whose status is {}; upload its data to Glance first", image.status)
        })?;
        properties.push((&self.digest_property, key.sign(image.id.as_bytes())?));
        properties.push((SIGNATURE_PROPERTY, key.sign(message.as_bytes())?));
        Ok(properties)
    }
}

impl Verify {
    /// A content signature that is there but broken always fails, since it means an edit.
    async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let keys = self.key.iter().map(|path| files::read(path, PublicKey::parse));
        let mut policy =
            ImagePolicy { keys: keys.collect::<Result<_, _>>()?, ..ImagePolicy::default() };
        if let Some(name) = self.digest_property {
            policy.digest_properties = vec![name];
        }
        let fetch = async { self.login.log_in().await?.image(&self.image).await };
        let image = with_progress("Reading", fetch).await?;

        let verdicts = &Verdicts::default();
        let checks = [
            (Coverage::Id, policy.check_id(&image, verdicts)),
            (Coverage::Content, policy.check_content(&image, verdicts)),
        ];
        let [id, content] = checks.map(|(covers, outcome)| {
            Ruling::new(
                &covers.to_string(),
                outcome.map(|verified| format!("signed by {}", verified.key)),
            )
        });
        let needs_content =
            self.require_content || image.properties.contains_key(SIGNATURE_PROPERTY);
        let verified = if needs_content { content.passed } else { id.passed };
        let rulings = [id, content];
        let row = |it: &Ruling| {
            [it.rule.as_str(), if it.passed { "valid" } else { "no" }, &it.detail]
                .map(str::to_owned)
        };
        output.show(
            &json!({"id": image.id, "name": image.name, "verified": verified, "rules": rulings}),
            || {
                let verdict = format!(
                    "{} ({}) is {}verified",
                    image.name,
                    image.id,
                    if verified { "" } else { "not " }
                );
                format!(
                    "{}\n\n{}",
                    printable(&verdict),
                    table(["SIGNATURE", "RESULT", "DETAIL"], rulings.iter().map(row))
                )
            },
        )?;
        Ok(Outcome::fine_if(verified))
    }
}
