//! Readers of the fields that more than one resource or provider has.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::region::GpuMetadata;
use crate::domain::gpu::{Gpus, Hardware};
use crate::domain::text::unwrap_pem;
use crate::domain::units::parse_bytes;

/// Reads certificates, into PEM. An error follows the name of the field.
pub fn ca_bundle(text: &str) -> Result<String, String> {
    let pem = unwrap_pem(text).ok_or("is neither PEM nor base64 of PEM")?;
    if pem.contains("PRIVATE KEY-----") {
        return Err("holds a private key, and goes out to callers; remove the key".into());
    }
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    let certificates = certificates.unwrap_or_default();
    match rustls::RootCertStore::empty().add_parsable_certificates(certificates) {
        (1.., 0) => Ok(pem),
        _ => Err("is damaged or holds no certificate; give the CA's PEM file".into()),
    }
}

pub fn gpus(spec: &GpuMetadata) -> Result<Gpus, String> {
    let count = spec.logical_count.or(spec.count).or(spec.physical_count);
    Ok(Gpus {
        count: count.ok_or("gpu needs logicalCount or physicalCount")?,
        physical_count: spec.physical_count,
        hardware: hardware(
            &spec.vendor,
            &spec.model,
            memory("gpu.memory", spec.memory.as_ref())?,
            spec.share,
        ),
    })
}

pub fn hardware(
    vendor: &Option<String>,
    model: &Option<String>,
    memory: Option<u64>,
    share: Option<bool>,
) -> Hardware {
    let named = Hardware::new(vendor.as_deref().map(str::to_lowercase), model.clone(), memory);
    Hardware { is_share: share.unwrap_or(named.is_share), ..named }
}

/// A few bytes of memory always mean a forgotten or mistaken unit.
pub fn memory(field: &str, amount: Option<&Quantity>) -> Result<Option<u64>, String> {
    let Some(Quantity(text)) = amount else { return Ok(None) };
    match parse_bytes(text).map_err(|error| format!("{field}: {error}"))? {
        1..1_000_000 => Err(format!("{field}: {text} is under a megabyte; add a unit, as in 80Gi")),
        bytes => Ok(Some(bytes)),
    }
}
