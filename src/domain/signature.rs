//! Image signatures: ECDSA over SHA-256, on P-256, P-384 or P-521.

use std::collections::HashMap;
use std::sync::Arc;

use aws_lc_rs::signature::{ECDSA_P384_SHA256_ASN1, ECDSA_P521_SHA256_ASN1, ParsedPublicKey};
use p256::ecdsa::signature::Verifier as _;
use p256::pkcs8::{ObjectIdentifier, SubjectPublicKeyInfoRef};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::text::{decode_base64, digest, hex, unwrap_pem};

const RSA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");
const P256: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.3.1.7");
const P384: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.132.0.34");
const P521: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.132.0.35");

/// A key that images may be signed with.
#[derive(Clone, Debug)]
pub struct PublicKey {
    point: Point,
    id: String,
}

#[derive(Clone, Debug)]
enum Point {
    P256(p256::ecdsa::VerifyingKey),
    // The `p384` and `p521` crates tie each curve to its own hash; signers here use SHA-256.
    Larger(ParsedPublicKey),
}

/// Why a key is refused. No variant quotes the key, which may be a private one.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeyError {
    /// There is no PEM to be found.
    #[error("is neither PEM nor base64 of PEM; give the output of `openssl pkey -in KEY -pubout`")]
    NotPem,
    /// It is a private key.
    #[error(
        "is a private key; treat it as exposed, and give only the public half of its \
         replacement: `openssl pkey -in KEY -pubout`"
    )]
    Private,
    /// It is an RSA key.
    #[error("is an RSA key; only ECDSA keys on P-256, P-384 or P-521 work")]
    Rsa,
    /// It is some other kind of key.
    #[error("is not an ECDSA key on P-256, P-384 or P-521")]
    Unsupported,
    /// It holds several keys.
    #[error("holds several PEM blocks; list each key by itself under signingKeys")]
    Several,
    /// It does not decode.
    #[error("is damaged or not a public key; give the output of `openssl pkey -in KEY -pubout`")]
    Damaged,
}

impl PublicKey {
    /// Reads a PEM public key, or base64 of one, as leniently as Go does.
    pub fn parse(text: &str) -> Result<Self, KeyError> {
        let pem = unwrap_pem(text).ok_or(KeyError::NotPem)?;
        if pem.contains("PRIVATE KEY-----") {
            return Err(KeyError::Private);
        }
        if pem.contains("RSA PUBLIC KEY-----") {
            return Err(KeyError::Rsa);
        }
        match pem_bodies(&pem).collect::<Vec<_>>().as_slice() {
            [Some(der)] => Self::from_der(der),
            [] | [None] => Err(KeyError::Damaged),
            _ => Err(KeyError::Several),
        }
    }

    fn from_der(der: &[u8]) -> Result<Self, KeyError> {
        let info = SubjectPublicKeyInfoRef::try_from(der).map_err(|_| KeyError::Damaged)?;
        let encoded = info.subject_public_key.raw_bytes();
        let larger = |curve| ParsedPublicKey::new(curve, encoded).ok().map(Point::Larger);
        let point = match info.algorithm.parameters_oid() {
            Ok(P256) => p256::ecdsa::VerifyingKey::from_sec1_bytes(encoded).ok().map(Point::P256),
            Ok(P384) => larger(&ECDSA_P384_SHA256_ASN1),
            Ok(P521) => larger(&ECDSA_P521_SHA256_ASN1),
            _ if info.algorithm.oid == RSA => return Err(KeyError::Rsa),
            _ => return Err(KeyError::Unsupported),
        };
        let hash = hex(&Sha256::digest(der));
        Ok(Self { point: point.ok_or(KeyError::Damaged)?, id: format!("sha256:{hash}") })
    }

    /// The SHA-256 of the key's DER form, which OpenSSL can compute too.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whether `signature`, the base64 of an ASN.1 signature, is this key's over `message`.
    pub fn verifies(&self, message: &[u8], signature: &str) -> bool {
        let Some(der) = decode_base64(signature) else { return false };
        match &self.point {
            Point::P256(key) => p256::ecdsa::Signature::from_der(&der)
                .is_ok_and(|signature| key.verify(message, &signature).is_ok()),
            Point::Larger(key) => key.verify_sig(message, &der).is_ok(),
        }
    }
}

/// Whether text has the form of a signature, whoever made it: base64 of an ASN.1 sequence.
pub fn is_signature(text: &str) -> bool {
    decode_base64(text)
        .is_some_and(|der| matches!(der[..], [0x30, _, 2, ..] | [0x30, 0x81, _, 2, ..]))
}

/// The bytes of each PEM block, whatever its label and line length; `None` for a damaged one.
pub(super) fn pem_bodies(pem: &str) -> impl Iterator<Item = Option<Vec<u8>>> {
    pem.split("-----BEGIN ").skip(1).map(|block| {
        let (_label, rest) = block.split_once("-----")?;
        decode_base64(rest.split_once("-----END ")?.0)
    })
}

/// Remembers verdicts from one pass over the images to the next, since checks are slow.
///
/// Each is for one key, message and signature. So the verdicts of a key that is withdrawn are never asked for.
#[derive(Debug, Default)]
pub struct Verdicts {
    /// In order, which takes half the memory of a table.
    earlier: Arc<[([u8; 16], bool)]>,
    current: Mutex<HashMap<[u8; 16], bool>>,
}

impl FromIterator<([u8; 16], bool)> for Verdicts {
    fn from_iter<I: IntoIterator<Item = ([u8; 16], bool)>>(verdicts: I) -> Self {
        let mut earlier = Vec::from_iter(verdicts);
        earlier.sort_unstable();
        Self { earlier: earlier.into(), current: Mutex::default() }
    }
}

impl Verdicts {
    /// Those of the last whole pass.
    pub fn to_vec(&self) -> Vec<([u8; 16], bool)> {
        self.earlier.to_vec()
    }

    /// A copy for the next pass, so that another can run beside it.
    pub fn fork(&self) -> Self {
        Self { earlier: self.earlier.clone(), current: Mutex::default() }
    }

    /// Moves what `other` has asked so far into this pass.
    pub fn take_over(&self, other: &Self) {
        let asked = std::mem::take(&mut *other.current.lock());
        self.current.lock().extend(asked);
    }

    /// The first of `keys` that made `signature` over `message`.
    pub fn signer<'a>(
        &self,
        keys: &'a [PublicKey],
        message: &[u8],
        signature: &str,
    ) -> Option<&'a PublicKey> {
        keys.iter().find(|key| {
            let question = digest([key.id.as_bytes(), message, signature.as_bytes()]);
            let known =
                self.recall(&question).or_else(|| self.current.lock().get(&question).copied());
            let verdict = known.unwrap_or_else(|| key.verifies(message, signature));
            self.current.lock().insert(question, verdict);
            verdict
        })
    }

    /// Forgets what this pass did not ask about, and returns how many checks it had to make.
    pub fn end_pass(&mut self) -> u64 {
        let current = std::mem::take(&mut self.current).into_inner();
        let checks = current.keys().filter(|it| self.recall(it).is_none()).count();
        *self = Self::from_iter(current);
        checks as u64
    }

    fn recall(&self, question: &[u8; 16]) -> Option<bool> {
        let index = self.earlier.binary_search_by_key(question, |(asked, _)| *asked).ok()?;
        Some(self.earlier[index].1)
    }
}

#[cfg(test)]
pub(crate) mod tests;
