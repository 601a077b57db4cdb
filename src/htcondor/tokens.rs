//! The pool's signing key, and the IDTOKENS that HTCondor accepts for it.

use aws_lc_rs::{hkdf, hmac};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;

use super::Role;
use crate::domain::text::{fingerprint, hex};

/// HTCondor stores a key XORed with this.
const SCRAMBLE: [u8; 4] = [0xde, 0xad, 0xbe, 0xef];

/// The bytes of the key's file. It has no `Debug`.
pub struct SigningKey(Vec<u8>);

impl SigningKey {
    /// The name of that file, and of its key in the manager's Secret.
    pub const NAME: &str = "POOL";

    /// HTCondor ends a key at a zero byte. Hexadecimal has none, scrambled or not.
    pub fn generate() -> Result<Self, &'static str> {
        let mut random = [0; 32];
        aws_lc_rs::rand::fill(&mut random).map_err(|_| "the system has no random numbers")?;
        Ok(Self(scramble(hex(&random).as_bytes())))
    }

    /// `None` for one that is too short to be safe, or that HTCondor would cut short.
    pub fn from_file(bytes: Vec<u8>) -> Option<Self> {
        let is_whole = !bytes.contains(&0) && !scramble(&bytes).contains(&0);
        (is_whole && bytes.len() >= 32).then_some(Self(bytes))
    }

    pub fn file(&self) -> &[u8] {
        &self.0
    }

    /// The same key always gives the same token, so nothing has to be remembered.
    pub(super) fn token(&self, role: Role, domain: &str) -> String {
        let rights: &[&str] = match role {
            Role::Manager => &["READ", "WRITE", "ADVERTISE_MASTER", "NEGOTIATOR", "DAEMON"],
            Role::Submit => &["READ", "WRITE", "ADVERTISE_MASTER", "ADVERTISE_SCHEDD"],
            Role::Execute => &["READ", "ADVERTISE_MASTER", "ADVERTISE_STARTD"],
        };
        let subject = format!("{role}@{domain}");
        let claims = json!({
            "iss": domain,
            "jti": fingerprint([&subject]),
            "scope": Vec::from_iter(rights.iter().map(|it| format!("condor:/{it}"))).join(" "),
            "sub": subject,
        });
        let [header, claims] = [json!({"alg": "HS256", "kid": Self::NAME}), claims]
            .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
        let signed = format!("{header}.{claims}");
        format!(
            "{signed}.{}\n",
            URL_SAFE_NO_PAD.encode(hmac::sign(&self.derive(), signed.as_bytes()))
        )
    }

    /// As HTCondor does for the key named `POOL`, which it takes twice over.
    fn derive(&self) -> hmac::Key {
        let key =
            hkdf::Salt::new(hkdf::HKDF_SHA256, b"htcondor").extract(&scramble(&self.0).repeat(2));
        key.expand(&[b"master jwt"], hmac::HMAC_SHA256).expect("32 bytes can be derived").into()
    }
}

fn scramble(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().zip(SCRAMBLE.iter().cycle()).map(|(byte, mask)| byte ^ mask).collect()
}
