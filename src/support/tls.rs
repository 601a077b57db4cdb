//! TLS for outgoing connections.
//!
//! People often give a server's own certificate where a CA's is asked for, and OpenSSL and Go accept
//! that. rustls does not, so every certificate in a bundle here also counts as pinned.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use rustls_platform_verifier::Verifier as PlatformVerifier;
use secrecy::{ExposeSecret, SecretString};
use x509_parser::parse_x509_certificate;

use crate::domain::text::fingerprint;

/// What we show to a server that asks for a certificate. Both parts are PEM.
#[derive(Clone, Debug)]
pub struct ClientCertificate {
    /// It may have the key in it too.
    pub certificate: SecretString,
    pub key: SecretString,
}

impl ClientCertificate {
    /// It covers the key, so it is never shown or stored.
    pub fn fingerprint(&self) -> String {
        fingerprint([self.certificate.expose_secret(), self.key.expose_secret()])
    }
}

/// Whose word a client takes for who a server is. Each holds PEM.
#[derive(Clone, Copy)]
pub enum Roots<'a> {
    SystemAnd(&'a str),
    Only(&'a str),
}

pub fn client_config(roots: Roots, own: Option<&ClientCertificate>) -> Result<ClientConfig, Error> {
    let builder = ClientConfig::builder_with_provider(provider());
    let builder = builder.with_safe_default_protocol_versions()?.dangerous();
    let builder = builder.with_custom_certificate_verifier(verifier(roots)?);
    let Some(own) = own else { return Ok(builder.with_no_client_auth()) };
    let key = PrivateKeyDer::from_pem_slice(own.key.expose_secret().as_bytes());
    let key = key.map_err(|_| Error::General("the client key is not unencrypted PEM".into()))?;
    builder.with_client_auth_cert(certificates(own.certificate.expose_secret()), key)
}

pub fn verifier(roots: Roots) -> Result<Arc<dyn ServerCertVerifier>, Error> {
    let (Roots::SystemAnd(pem) | Roots::Only(pem)) = roots;
    let pinned = certificates(pem);
    // rustls would let any root sign for others, even one that is a server's own certificate.
    let authorities: Vec<_> = pinned.iter().filter(|it| may_sign(it)).cloned().collect();
    let chains: Option<Arc<dyn ServerCertVerifier>> = match roots {
        Roots::SystemAnd(_) => {
            Some(Arc::new(PlatformVerifier::new_with_extra_roots(authorities, provider())?))
        }
        Roots::Only(_) => {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(authorities);
            let built =
                WebPkiServerVerifier::builder_with_provider(store.into(), provider()).build();
            built.ok().map(|verifier| verifier as _)
        }
    };
    Ok(Arc::new(Pinning {
        pinned,
        chains,
        algorithms: provider().signature_verification_algorithms,
    }))
}

/// An old root says nothing of being one, but has signed itself.
fn may_sign(der: &CertificateDer) -> bool {
    parse_x509_certificate(der).is_ok_and(|(_, it)| match it.basic_constraints() {
        Ok(Some(constraints)) => constraints.value.ca,
        Ok(None) => it.subject() == it.issuer(),
        Err(_) => false,
    })
}

/// A pinned certificate needs no issuer, but its dates and its name must be right.
fn check_pinned(der: &CertificateDer, name: &ServerName, now: UnixTime) -> Result<(), Error> {
    let (_, certificate) =
        parse_x509_certificate(der).map_err(|_| CertificateError::BadEncoding)?;
    let (now, validity) = (now.as_secs().cast_signed(), certificate.validity());
    if now < validity.not_before.timestamp() {
        return Err(CertificateError::NotValidYet.into());
    }
    if now > validity.not_after.timestamp() {
        return Err(CertificateError::Expired.into());
    }
    if certificate.subject_alternative_name() != Ok(None) {
        return verify_server_name(&ParsedCertificate::try_from(der)?, name);
    }
    // A plain `openssl req -x509` puts the name only in the subject.
    let mut common = certificate.subject().iter_common_name().filter_map(|it| it.as_str().ok());
    let is_named = common.any(|common| common.eq_ignore_ascii_case(&name.to_str()));
    is_named.then_some(()).ok_or(CertificateError::NotValidForName.into())
}

/// Passes the text of a file on, if it holds certificates.
pub fn bundle(text: &str) -> Result<String, &'static str> {
    let has_some = !certificates(text).is_empty();
    has_some.then(|| text.to_owned()).ok_or("it holds no certificate; give a PEM file")
}

/// The roots that this machine trusts, as PEM.
pub fn system_roots() -> Result<String, String> {
    let found = rustls_native_certs::load_native_certs();
    if let (true, Some(error)) = (found.certs.is_empty(), found.errors.first()) {
        return Err(error.to_string());
    }
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    let encode = |der: &CertificateDer| {
        pem::encode_config(&pem::Pem::new("CERTIFICATE", der.to_vec()), config)
    };
    Ok(found.certs.iter().map(encode).collect())
}

pub fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect()
}

/// The failure of TLS that lies behind an error, if one does.
pub fn cause_of<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a Error> {
    // An I/O error passes over what it wraps when it is asked for its source.
    let wrapped = error.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref);
    error.downcast_ref().or_else(|| cause_of(wrapped.map(|it| it as _).or(error.source())?))
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

#[derive(Debug)]
struct Pinning {
    pinned: Vec<CertificateDer<'static>>,
    /// `None` if nothing but the pinned certificates is trusted.
    chains: Option<Arc<dyn ServerCertVerifier>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pinning {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.pinned.contains(own) {
            return check_pinned(own, name, now).map(|()| ServerCertVerified::assertion());
        }
        let chains = self.chains.as_ref().ok_or(CertificateError::UnknownIssuer)?;
        chains.verify_server_cert(own, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        rustls::crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        rustls::crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, IsCa, Issuer, KeyPair, date_time_ymd};

    use super::*;

    fn params(names: &[&str], is_ca: bool) -> CertificateParams {
        let names = Vec::from_iter(names.iter().map(|name| name.to_string()));
        let mut params = CertificateParams::new(names).unwrap();
        params.is_ca =
            if is_ca { IsCa::Ca(BasicConstraints::Unconstrained) } else { IsCa::ExplicitNoCa };
        params
    }

    fn is_accepted(presented: &rcgen::Certificate, pinned: &rcgen::Certificate) -> bool {
        let (pem, name) = (pinned.pem(), "cloud.example".try_into().unwrap());
        let [alone, beside] = [Roots::Only(&pem), Roots::SystemAnd(&pem)].map(|roots| {
            let verifier = verifier(roots).unwrap();
            verifier.verify_server_cert(presented.der(), &[], &name, &[], UnixTime::now()).is_ok()
        });
        assert_eq!(alone, beside);
        alone
    }

    #[test]
    fn a_pinned_certificate_is_accepted_while_its_dates_and_names_are_right() {
        let sign =
            |params: CertificateParams| params.self_signed(&KeyPair::generate().unwrap()).unwrap();
        let mut expired = params(&["cloud.example"], true);
        expired.not_after = date_time_ymd(2001, 1, 1);
        let mut common_name = params(&[], false);
        common_name.distinguished_name.push(rcgen::DnType::CommonName, "cloud.example");
        for (params, expected) in [
            (params(&["cloud.example"], true), true),
            (common_name, true),
            (params(&[], true), false),
            (params(&["other.example"], true), false),
            (expired, false),
        ] {
            let certificate = sign(params);
            assert_eq!(is_accepted(&certificate, &certificate), expected);
        }
        let [one, twin] = [(); 2].map(|()| sign(params(&["cloud.example"], true)));
        assert!(!is_accepted(&twin, &one));
    }

    #[test]
    fn a_pinned_leaf_needs_no_issuer_and_vouches_for_no_other() {
        let mut ca = params(&[], true);
        ca.distinguished_name.push(rcgen::DnType::CommonName, "ca");
        let issuer = Issuer::new(ca, KeyPair::generate().unwrap());
        let [leaf, sibling] = [(); 2].map(|()| {
            let key = KeyPair::generate().unwrap();
            params(&["cloud.example"], false).signed_by(&key, &issuer).unwrap()
        });
        assert!(is_accepted(&leaf, &leaf));
        assert!(!is_accepted(&sibling, &leaf));

        let (mut other, key) = (params(&["other.example"], false), KeyPair::generate().unwrap());
        other.distinguished_name.push(rcgen::DnType::CommonName, "other");
        let pinned = other.self_signed(&key).unwrap();
        let child = params(&["cloud.example"], false)
            .signed_by(&KeyPair::generate().unwrap(), &Issuer::new(other, key));
        assert!(!is_accepted(&child.unwrap(), &pinned));
    }
}
