//! Certificates from throwaway CAs.

use std::sync::Arc;

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use tokio_rustls::TlsAcceptor;

use super::unique;

/// A certificate for 127.0.0.1 from a new CA: the CA's PEM, the certificate's and the key's.
pub fn certificate() -> (String, String, String) {
    let mut ca = rcgen::CertificateParams::default();
    ca.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    ca.distinguished_name.push(rcgen::DnType::CommonName, unique("ca"));
    let ca = rcgen::CertifiedIssuer::self_signed(ca, rcgen::KeyPair::generate().unwrap()).unwrap();
    let key = rcgen::KeyPair::generate().unwrap();
    let leaf = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    (ca.pem(), leaf.signed_by(&key, &ca).unwrap().pem(), key.serialize_pem())
}

pub fn acceptor(certificate: &str, key: &str) -> TlsAcceptor {
    with_verifier(certificate, key, WebPkiClientVerifier::no_client_auth())
}

/// One that lets in only clients with a certificate from `ca`.
pub fn demanding_acceptor(certificate: &str, key: &str, ca: &str) -> TlsAcceptor {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(PemObject::from_pem_slice(ca.as_bytes()).unwrap()).unwrap();
    let verifier =
        WebPkiClientVerifier::builder_with_provider(roots.into(), default_provider().into());
    with_verifier(certificate, key, verifier.build().unwrap())
}

fn with_verifier(
    certificate: &str,
    key: &str,
    clients: Arc<dyn ClientCertVerifier>,
) -> TlsAcceptor {
    let chain = vec![PemObject::from_pem_slice(certificate.as_bytes()).unwrap()];
    let key = PemObject::from_pem_slice(key.as_bytes()).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(default_provider().into());
    let config =
        config.with_safe_default_protocol_versions().unwrap().with_client_cert_verifier(clients);
    Arc::new(config.with_single_cert(chain, key).unwrap()).into()
}
