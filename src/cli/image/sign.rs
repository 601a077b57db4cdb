//! `image sign`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use aws_lc_rs::digest;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::json;

use crate::cli::output::{Output, say, table, with_progress};
use crate::cli::{Login, Outcome, files};
use crate::domain::content::{self, EXTRA_PROPERTY, SIGNATURE_PROPERTY};
use crate::domain::image::{DIGEST_PROPERTIES, RawImage};
use crate::domain::signature::{PublicKey, is_signature};
use crate::domain::signing::PrivateKey;
use crate::domain::text::{hex, is_uuid};

#[derive(Debug, clap::Args)]
pub struct Sign {
    /// The image's name or ID
    image: String,
    /// A private key in PEM: PKCS#8 or SEC1
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// Sign only if Glance's hash of the image is that of this file
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
    /// Cover this property too, beside those that are advertised; can be repeated
    #[arg(long, value_name = "PROPERTY", value_delimiter = ',', value_parser = property)]
    cover: Vec<String>,
    /// Write the weaker signature of the ID too, for tools that know no other
    #[arg(long)]
    id_signature: bool,
    /// The same, into this property [default: digest]
    #[arg(long, value_name = "PROPERTY", value_parser = property)]
    digest_property: Option<String>,
    /// Only print the signature of an ID; this needs no cloud
    #[arg(long, conflicts_with_all = ["cover", "file"])]
    print: bool,
    #[command(flatten)]
    login: Login,
}

/// A property's name, and its new value or else `None` to remove it.
type Edit = (String, Option<String>);

impl Sign {
    pub async fn run(self, output: Output) -> anyhow::Result<Outcome> {
        let key = files::read(&self.key, PrivateKey::parse)?;
        if self.print {
            return self.print_id_signature(&key, output);
        }
        let operator = with_progress("Logging in", self.login.log_in()).await?;
        let mut image = with_progress("Reading", operator.image(&self.image)).await?;
        if let Some(path) = &self.file {
            check_file(path, &image)?;
        }
        let edits = self.edits(&key, &mut image)?;
        with_progress("Signing", operator.edit_properties(&image.id, &edits)).await?;
        for (name, _) in edits.iter().filter(|(_, value)| value.is_none()) {
            let old = image.properties.get(name).unwrap_or_default();
            say(format!("Removed the weaker signature of its ID: {name}={old}"));
            say(
                "Its owner could put that back. Only requiredSignature: content, or a new key, stops that.",
            );
        }
        show_signed(&image, output)
    }

    fn print_id_signature(&self, key: &PrivateKey, output: Output) -> anyhow::Result<Outcome> {
        let id = &self.image;
        ensure!(is_uuid(id), "--print needs the image's ID as Glance shows it, not its name");
        if *id != id.to_lowercase() {
            say("The ID is signed as typed. That holds only if Glance has it in upper case too.");
        }
        let digest = key.sign(id.as_bytes())?;
        output.show(&json!({"id": id, "digest": digest}), || format!("{digest}\n"))
    }

    fn edits(&self, key: &PrivateKey, image: &mut RawImage) -> anyhow::Result<Vec<Edit>> {
        let mut edits = Vec::from_iter(self.extend_cover(image));
        let usual = self.id_signature.then_some(DIGEST_PROPERTIES[0]);
        match self.digest_property.as_deref().or(usual) {
            Some(name) => edits.push((name.to_owned(), Some(key.sign(image.id.as_bytes())?))),
            // With one left in place, removing the content signature would pass an edit.
            None => {
                let public = PublicKey::parse(&key.public_pem()?)?;
                let signs_id = |(name, value): &(&str, &str)| match DIGEST_PROPERTIES.contains(name)
                {
                    true => is_signature(value),
                    false => public.verifies(image.id.as_bytes(), value),
                };
                edits.extend(
                    image
                        .properties
                        .iter()
                        .filter(signs_id)
                        .map(|(name, _)| (name.to_owned(), None)),
                );
            }
        }
        let message = content::message(image).with_context(|| no_hash(image))?;
        edits.push((SIGNATURE_PROPERTY.to_owned(), Some(key.sign(message.as_bytes())?)));

        let covered = content::covered(image);
        ensure!(
            edits
                .iter()
                .all(|(name, _)| *name == EXTRA_PROPERTY || !covered.contains(name.as_str())),
            "a signature cannot cover a signature's own property; change --cover"
        );
        Ok(edits)
    }

    /// Adds `--cover` to what the image already names.
    fn extend_cover(&self, image: &mut RawImage) -> Option<Edit> {
        if self.cover.is_empty() {
            return None;
        }
        for absent in self.cover.iter().filter(|name| !image.properties.contains_key(name)) {
            say(format!("The image has no property {absent}; what is signed is that it has none."));
        }
        let earlier = image.properties.get(EXTRA_PROPERTY).into_iter().flat_map(|it| it.split(','));
        let all: BTreeSet<&str> = earlier.chain(self.cover.iter().map(String::as_str)).collect();
        let list = Vec::from_iter(all).join(",");
        image.properties.insert(EXTRA_PROPERTY, &list);
        Some((EXTRA_PROPERTY.to_owned(), Some(list)))
    }
}

fn property(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|name| !name.is_empty()).ok_or("name a property")
}

fn no_hash(RawImage { status, .. }: &RawImage) -> String {
    format!("Glance has no hash of the image, whose status is {status}; upload its data first")
}

fn check_file(path: &Path, image: &RawImage) -> anyhow::Result<()> {
    let (name, expected) = image.hash.as_ref().with_context(|| no_hash(image))?;
    let algorithm = match name.as_str() {
        "sha256" => &digest::SHA256,
        "sha384" => &digest::SHA384,
        "sha512" => &digest::SHA512,
        _ => bail!("Glance hashed the image with {name:?}; --file needs sha256, sha384 or sha512"),
    };
    let actual =
        hash_file(path, algorithm).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        actual.eq_ignore_ascii_case(expected),
        "Glance does not hold the bytes of {}, so nothing was signed: its {name} is {actual}, and \
         the image's is {expected}; give the file as it was uploaded, or upload it again",
        path.display()
    );
    Ok(())
}

fn hash_file(path: &Path, algorithm: &'static digest::Algorithm) -> anyhow::Result<String> {
    let file = File::open(path)?;
    let style =
        ProgressStyle::with_template("Hashing {wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    let bar = ProgressBar::new(file.metadata()?.len()).with_finish(ProgressFinish::AndClear);
    let mut reader = bar.with_style(style).wrap_read(file);
    let (mut hash, mut chunk) = (digest::Context::new(algorithm), vec![0; 1 << 20]);
    while let length @ 1.. = reader.read(&mut chunk)? {
        hash.update(&chunk[..length]);
    }
    Ok(hex(hash.finish().as_ref()))
}

/// The signer is vouching for these, so they are shown.
fn show_signed(image: &RawImage, output: Output) -> anyhow::Result<Outcome> {
    let fields = [
        ("id", Some(image.id.as_str())),
        ("name", Some(image.name.as_str())),
        ("owner", image.owner.as_deref()),
        ("os_hash_value", image.hash.as_ref().map(|(_, hash)| hash.as_str())),
    ];
    let properties = content::covered(image).into_iter().map(|it| (it, image.properties.get(it)));
    let facts = fields.into_iter().chain(properties);
    let facts: Vec<_> = facts.filter_map(|(name, value)| Some((name, value?))).collect();
    let value: serde_json::Value = facts.iter().copied().collect();
    let rows = facts.iter().map(|&(name, value)| [name, value].map(str::to_owned));
    output.show(&value, || table(["SIGNED", "VALUE"], rows))
}
