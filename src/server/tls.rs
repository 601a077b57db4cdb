//! TLS for the API.

use std::path::Path;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::support::reloaded::Reloaded;

/// New connections get a renewed certificate once it and its key match.
pub fn open(certificate: &Path, key: &Path) -> anyhow::Result<Reloaded<TlsAcceptor>> {
    Reloaded::open("--tls-cert and --tls-key", [certificate, key], acceptor, || None)
}

/// The PEM reader's own errors are left out, as they can quote a line of the key.
pub fn acceptor([certificate, key]: &[Vec<u8>; 2]) -> Result<TlsAcceptor, String> {
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(certificate).collect();
    let chain =
        chain.ok().filter(|chain| !chain.is_empty()).ok_or("no PEM certificate is there")?;
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| "no unencrypted PEM key is there")?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| format!("they are not a usable pair: {error}"))?;
    Ok(Arc::new(config).into())
}
