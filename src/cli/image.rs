//! `image keygen`, `sign` and `verify`.

mod sign;

use std::path::{Path, PathBuf};

use secrecy::ExposeSecret;
use serde_json::json;

use self::sign::Sign;
use super::files::{self, Draft, PRIVATE, PUBLIC};
use super::output::{Output, table, with_progress};
use super::{Login, Outcome};
use crate::domain::image::{Coverage, ImagePolicy, RawImage};
use crate::domain::rule::Ruling;
use crate::domain::signature::{PublicKey, Verdicts};
use crate::domain::signing::{Curve, PrivateKey};
use crate::domain::text::printable;

#[derive(Debug, clap::Subcommand)]
pub enum Image {
    /// Make a signing key: FILE, with mode 0600, and its public half FILE.pub
    Keygen {
        file: PathBuf,
        /// P-256, P-384 or P-521
        #[arg(long, default_value = "P-384")]
        curve: Curve,
    },
    /// Sign the content of an image in Glance
    Sign(Sign),
    /// Check an image's signatures in Glance
    Verify(Verify),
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
    /// The Region's versionProperty, if it has one, which a content signature must cover
    #[arg(long, value_name = "PROPERTY")]
    version_property: Option<String>,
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

impl Verify {
    async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let policy = self.policy()?;
        let fetch = async { self.login.log_in().await?.image(&self.image).await };
        let image = with_progress("Reading", fetch).await?;

        let verdicts = &Verdicts::default();
        let checks = [
            (Coverage::Id, policy.check_id(&image, verdicts)),
            (Coverage::Content, policy.check_content(&image, verdicts)),
        ];
        let rulings = checks.map(|(covers, outcome)| {
            let signer = outcome.map(|verified| format!("signed by {}", verified.key));
            Ruling::new(&covers.to_string(), signer)
        });
        let fault = policy.check_signature(&image, verdicts).err().map(|it| it.message);
        let verified = fault.is_none();
        let row = |it: &Ruling| {
            [it.rule.as_str(), if it.passed { "valid" } else { "no" }, &it.detail]
                .map(str::to_owned)
        };
        let RawImage { id, name, .. } = &image;
        output.show(
            &json!({"id": id, "name": name, "verified": verified, "rules": rulings}),
            || {
                let verdict = match &fault {
                    None => format!("{name} ({id}) is verified"),
                    Some(fault) => format!("{name} ({id}) is not verified: {fault}"),
                };
                let details = table(["SIGNATURE", "RESULT", "DETAIL"], rulings.iter().map(row));
                format!("{}\n\n{details}", printable(&verdict))
            },
        )?;
        Ok(Outcome::fine_if(verified))
    }

    /// The rules of a Region that says what these flags do.
    fn policy(&self) -> anyhow::Result<ImagePolicy> {
        let keys = self.key.iter().map(|path| files::read(path, PublicKey::parse));
        let mut policy =
            ImagePolicy { keys: keys.collect::<Result<_, _>>()?, ..ImagePolicy::default() };
        if self.require_content {
            policy.required_coverage = Coverage::Content;
        }
        if let Some(name) = &self.digest_property {
            policy.digest_properties = vec![name.clone()];
        }
        if let Some(name) = &self.version_property {
            policy.version_properties = vec![name.clone()];
        }
        Ok(policy)
    }
}
