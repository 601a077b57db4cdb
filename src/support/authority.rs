//! The certificate authority from which regiond issues its own certificates.
//!
//! A renewed authority keeps its key and its name. So a client that has the certificate from before
//! accepts the same servers until that one expires, and has years in which to pick up the new one.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use secrecy::{ExposeSecret, SecretString};

use crate::domain::units::{later, whole_seconds};

const DAY: Duration = Duration::from_hours(24);
const AUTHORITY_LIFE: Duration = DAY.saturating_mul(3650);
const SERVER_LIFE: Duration = DAY.saturating_mul(30);
/// A client's clock may be this far behind ours.
const CLOCK_SKEW: Duration = Duration::from_hours(1);

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub struct Certified {
    pub certificate: String,
    pub key: SecretString,
    /// Half way through its life.
    pub renew_at: Timestamp,
}

/// A new authority, or with `key` the renewal of one.
pub fn authority(key: Option<&SecretString>, now: Timestamp) -> Result<Certified, rcgen::Error> {
    let key = key.map_or_else(KeyPair::generate, |pem| KeyPair::from_pem(pem.expose_secret()))?;
    let mut params = authority_params();
    let renew_at = set_life(&mut params, now, AUTHORITY_LIFE);
    let certificate = params.self_signed(&key)?.pem();
    Ok(Certified { certificate, key: key.serialize_pem().into(), renew_at })
}

/// A server's certificate for these DNS names and addresses.
pub fn issue(
    authority: &Certified,
    names: &[String],
    now: Timestamp,
) -> Result<Certified, rcgen::Error> {
    let issuer = Issuer::new(authority_params(), KeyPair::from_pem(authority.key.expose_secret())?);
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name = named("regiond");
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.use_authority_key_identifier_extension = true;
    let renew_at = set_life(&mut params, now, SERVER_LIFE);
    let key = KeyPair::generate()?;
    let certificate = params.signed_by(&key, &issuer)?.pem();
    Ok(Certified { certificate, key: key.serialize_pem().into(), renew_at })
}

/// Stored authorities have this name, so it can never change.
fn authority_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = named("regiond CA");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

fn named(common_name: &str) -> DistinguishedName {
    let mut name = DistinguishedName::new();
    name.push(DnType::CommonName, common_name);
    name
}

/// Returns when to renew.
fn set_life(params: &mut CertificateParams, now: Timestamp, life: Duration) -> Timestamp {
    params.not_before = (SystemTime::from(now) - CLOCK_SKEW).into();
    params.not_after = SystemTime::from(later(now, life)).into();
    whole_seconds(later(now, life / 2))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rustls::client::WebPkiServerVerifier;
    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, UnixTime};

    use super::*;

    fn accepts(trusted: &Certified, server: &Certified, name: &str, time: Timestamp) -> bool {
        let der =
            |it: &Certified| CertificateDer::from_pem_slice(it.certificate.as_bytes()).unwrap();
        let mut roots = rustls::RootCertStore::empty();
        roots.add(der(trusted)).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider);
        let time = UnixTime::since_unix_epoch(time.as_duration().try_into().unwrap());
        let name = name.try_into().unwrap();
        verifier.build().unwrap().verify_server_cert(&der(server), &[], &name, &[], time).is_ok()
    }

    #[test]
    fn clients_of_an_authority_accept_what_its_renewal_issues() {
        let first = authority(None, Timestamp::now()).unwrap();
        let now = first.renew_at;
        let renewed = authority(Some(&first.key), now).unwrap();
        let server = issue(&renewed, &["regiond.ns.svc".into(), "127.0.0.1".into()], now).unwrap();
        assert!(accepts(&first, &server, "regiond.ns.svc", now));
        assert!(accepts(&renewed, &server, "127.0.0.1", later(server.renew_at, DAY)));
        assert!(!accepts(&renewed, &server, "other.ns.svc", now));
        assert!(!accepts(&renewed, &server, "127.0.0.1", later(now, SERVER_LIFE + DAY)));
        assert!(!accepts(&authority(None, now).unwrap(), &server, "127.0.0.1", now));
    }
}
