//! TLS for outgoing connections.
//!
//! People often give a server's own certificate where a CA's is asked for, and OpenSSL and Go accept
//! that. rustls does not, so every certificate in a bundle here also counts as pinned.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use secrecy::ExposeSecret;

use crate::domain::region::ClientCertificate;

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
    let chains: Arc<dyn ServerCertVerifier> = match roots {
        Roots::SystemAnd(_) => Arc::new(rustls_platform_verifier::Verifier::new_with_extra_roots(
            pinned.clone(),
            provider(),
        )?),
        Roots::Only(_) => {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(pinned.clone());
            let built =
                WebPkiServerVerifier::builder_with_provider(store.into(), provider()).build();
            built.map_err(|error| Error::General(error.to_string()))?
        }
    };
    Ok(Arc::new(Pinning { pinned, chains }))
}

/// Passes the text of a file on, if it holds certificates.
pub fn bundle(text: &str) -> Result<String, &'static str> {
    let has_some = !certificates(text).is_empty();
    has_some.then(|| text.to_owned()).ok_or("it holds no certificate; give a PEM file")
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
    chains: Arc<dyn ServerCertVerifier>,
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
        // The dates are checked before the issuer, so these faults mean that the dates are right.
        match self.chains.verify_server_cert(own, intermediates, name, ocsp, now) {
            Err(Error::InvalidCertificate(
                CertificateError::UnknownIssuer | CertificateError::Other(_),
            )) if self.pinned.contains(own) => {}
            outcome => return outcome,
        }
        match verify_server_name(&ParsedCertificate::try_from(own)?, name) {
            // A plain `openssl req -x509` gives a certificate no names to check.
            Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext {
                presented,
                ..
            })) if presented.is_empty() => Ok(()),
            outcome => outcome,
        }
        .map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, IsCa, Issuer, KeyPair, date_time_ymd};

    use super::*;

    fn params(names: &[&str], is_ca: bool) -> CertificateParams {
        let names = Vec::from_iter(names.iter().map(|name| name.to_string()));
        let mut params = CertificateParams::new(names).unwrap();
        params.is_ca = if is_ca { IsCa::Ca(BasicConstraints::Unconstrained) } else { IsCa::NoCa };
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
        for (params, expected) in [
            (params(&["cloud.example"], true), true),
            (params(&[], true), true),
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
    fn a_pinned_leaf_needs_no_issuer_and_vouches_for_no_sibling() {
        let mut ca = params(&[], true);
        ca.distinguished_name.push(rcgen::DnType::CommonName, "ca");
        let issuer = Issuer::new(ca, KeyPair::generate().unwrap());
        let [leaf, sibling] = [(); 2].map(|()| {
            let key = KeyPair::generate().unwrap();
            params(&["cloud.example"], false).signed_by(&key, &issuer).unwrap()
        });
        assert!(is_accepted(&leaf, &leaf));
        assert!(!is_accepted(&sibling, &leaf));
    }
}
