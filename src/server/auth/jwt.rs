//! Signed JSON web tokens, and the keys that verify them.

use aws_lc_rs::signature::{ECDSA_P521_SHA512_FIXED, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, DecodingKey};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// None is symmetric: with one of those, the public key would be the secret.
const ALGORITHMS: [&str; 10] =
    ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", ES512, "EdDSA"];
/// The library lacks this one, and cannot even read a token that names it.
const ES512: &str = "ES512";
const CLOCK_LEEWAY_SECONDS: f64 = 10.0;

/// A token taken apart. Nothing in it may be trusted until a key has verified it.
pub struct Jwt<'a> {
    pub header: Header,
    pub claims: Map<String, Value>,
    signed: &'a str,
    signature: &'a str,
}

#[derive(Deserialize)]
pub struct Header {
    alg: String,
    pub kid: Option<String>,
}

/// An issuer's public key.
pub enum Key {
    Usual(DecodingKey),
    /// An uncompressed point.
    P521(Vec<u8>),
}

impl<'a> Jwt<'a> {
    pub fn parse(token: &'a str) -> Option<Self> {
        fn decode<T: DeserializeOwned>(part: &str) -> Option<T> {
            serde_json::from_slice(&URL_SAFE_NO_PAD.decode(part).ok()?).ok()
        }
        let (signed, signature) = token.rsplit_once('.')?;
        let (header, claims) = signed.split_once('.')?;
        Some(Self { header: decode(header)?, claims: decode(claims)?, signed, signature })
    }

    pub fn has_accepted_algorithm(&self) -> bool {
        ALGORITHMS.contains(&self.header.alg.as_str())
    }

    pub fn is_signed_by(&self, key: &Key) -> bool {
        let (algorithm, signed) = (&self.header.alg, self.signed.as_bytes());
        match key {
            _ if !self.has_accepted_algorithm() => false,
            Key::P521(point) => URL_SAFE_NO_PAD.decode(self.signature).is_ok_and(|signature| {
                let key = UnparsedPublicKey::new(&ECDSA_P521_SHA512_FIXED, point);
                algorithm == ES512 && key.verify(signed, &signature).is_ok()
            }),
            Key::Usual(key) => algorithm.parse().is_ok_and(|algorithm: Algorithm| {
                algorithm.family() == key.family()
                    && jsonwebtoken::crypto::verify(self.signature, signed, key, algorithm)
                        == Ok(true)
            }),
        }
    }

    /// Checks its times and its audience. An error completes the sentence "the token …".
    pub fn check(&self, audience: &str, now: jiff::Timestamp) -> Result<(), String> {
        let now = now.as_second() as f64;
        let expiry = self.claims.get("exp").and_then(Value::as_f64).ok_or("has no exp claim")?;
        if expiry < now - CLOCK_LEEWAY_SECONDS {
            return Err("has expired".to_owned());
        }
        let has_begun =
            |start: &Value| start.as_f64().is_some_and(|it| it <= now + CLOCK_LEEWAY_SECONDS);
        if !self.claims.get("nbf").is_none_or(has_begun) {
            return Err("is not valid yet".to_owned());
        }
        let named = self.claims.get("aud").ok_or("has no aud claim")?;
        match named.as_array().into_iter().flatten().chain([named]).any(|it| it == audience) {
            true => Ok(()),
            false => Err(format!("is not for {audience}")),
        }
    }
}

impl Key {
    /// `None` for a kind of key that we have no use for.
    pub fn from_jwk(jwk: &Value) -> Option<Self> {
        if jwk["crv"] != "P-521" {
            let jwk = serde_json::from_value(jwk.clone()).ok()?;
            return DecodingKey::from_jwk(&jwk).ok().map(Self::Usual);
        }
        // Some issuers leave out a coordinate's leading zeros.
        let coordinate = |name: &str| {
            let bytes = URL_SAFE_NO_PAD.decode(jwk[name].as_str()?).ok()?;
            Some([vec![0; 66usize.checked_sub(bytes.len())?], bytes].concat())
        };
        Some(Self::P521([vec![4], coordinate("x")?, coordinate("y")?].concat()))
    }
}
