//! Certificates from throwaway CAs.

use std::sync::Arc;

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
    use rustls::pki_types::pem::PemObject;
    let chain = vec![PemObject::from_pem_slice(certificate.as_bytes()).unwrap()];
    let key = PemObject::from_pem_slice(key.as_bytes()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config =
        rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.unwrap().with_no_client_auth().with_single_cert(chain, key);
    Arc::new(config.unwrap()).into()
}
