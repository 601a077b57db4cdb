//! Private keys, for the commands that sign images. The daemon never holds one.

use aws_lc_rs::digest::{Digest, SHA256, SHA384, digest};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_ASN1_SIGNING, ECDSA_P384_SHA384_ASN1_SIGNING, ECDSA_P521_SHA256_ASN1_SIGNING,
    EcdsaKeyPair, EcdsaSigningAlgorithm, KeyPair,
};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use secrecy::SecretString;
use strum::IntoEnumIterator;

use super::signature::pem_bodies;
use super::text::unwrap_pem;

/// The curves that images can be signed on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumIter, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Curve {
    #[strum(to_string = "P-256", serialize = "p256")]
    P256,
    #[strum(to_string = "P-384", serialize = "p384")]
    P384,
    #[strum(to_string = "P-521", serialize = "p521")]
    P521,
}

impl Curve {
    fn algorithm(self) -> &'static EcdsaSigningAlgorithm {
        match self {
            Self::P256 => &ECDSA_P256_SHA256_ASN1_SIGNING,
            Self::P384 => &ECDSA_P384_SHA384_ASN1_SIGNING,
            Self::P521 => &ECDSA_P521_SHA256_ASN1_SIGNING,
        }
    }
}

/// A key that signs images.
pub struct PrivateKey {
    pair: EcdsaKeyPair,
    curve: Curve,
}

impl PrivateKey {
    pub fn generate(curve: Curve) -> Result<Self, Unspecified> {
        Ok(Self { pair: EcdsaKeyPair::generate(curve.algorithm())?, curve })
    }

    /// Reads PKCS#8 or SEC1 under any label, since Baski writes SEC1 under that of PKCS#8.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let pem =
            unwrap_pem(text).ok_or("it is not PEM; make a key with `regiond image keygen`")?;
        let on_some_curve = |der: Vec<u8>| {
            Curve::iter().find_map(|curve| {
                Some(Self {
                    pair: EcdsaKeyPair::from_private_key_der(curve.algorithm(), &der).ok()?,
                    curve,
                })
            })
        };
        pem_bodies(&pem).flatten().find_map(on_some_curve).ok_or(if pem.contains("ENCRYPTED") {
            "it is encrypted; decrypt it with `openssl pkey -in KEY`"
        } else if pem.contains("PRIVATE KEY-----") {
            "it is not an ECDSA key on P-256, P-384 or P-521, or it is damaged"
        } else {
            "it is not a private key; give the one that `regiond image keygen` wrote with mode 0600"
        })
    }

    /// The base64 of an ASN.1 signature over the SHA-256 of `message`.
    pub fn sign(&self, message: &[u8]) -> Result<String, Unspecified> {
        let mut hash = digest(&SHA256, message);
        if self.curve == Curve::P384 {
            // The library pairs this curve with SHA-384 alone. ECDSA reads a hash as a number, so
            // zeros in front make it the right length and leave it the same.
            hash = Digest::import_less_safe(&[&[0; 16], hash.as_ref()].concat(), &SHA384)?;
        }
        Ok(STANDARD.encode(self.pair.sign_digest(&hash)?))
    }

    /// In PKCS#8.
    pub fn to_pem(&self) -> Result<SecretString, Unspecified> {
        Ok(pem("PRIVATE KEY", self.pair.to_pkcs8v1()?.as_ref()).into())
    }

    pub fn public_pem(&self) -> Result<String, Unspecified> {
        Ok(pem("PUBLIC KEY", self.pair.public_key().as_der()?.as_ref()))
    }
}

pub(super) fn pem(label: &str, der: &[u8]) -> String {
    let body: String = der.chunks(48).map(|line| STANDARD.encode(line) + "\n").collect();
    format!("-----BEGIN {label}-----\n{body}-----END {label}-----\n")
}
