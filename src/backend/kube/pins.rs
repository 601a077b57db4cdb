//! A Peer's pin, as an annotation and a finalizer on the Peer.

use async_trait::async_trait;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::KubeBackend;
use super::controllers::finalizers;
use super::object::{Manifest, Object};
use crate::domain::peer::{PeerDeclaration, SiteIdentity};
use crate::manifest::peer::Peer;
use crate::manifest::{PIN_ANNOTATION, pinned_site};
use crate::ports::{PinStore, StoreError};

/// Keeps a Peer that was once established, until it has no identities.
const FINALIZER: &str = "region.unikorn-cloud.org/peering";

#[async_trait]
impl PinStore for KubeBackend {
    async fn pin(
        &self,
        peer: &PeerDeclaration,
        site: Option<&SiteIdentity>,
    ) -> Result<(), StoreError> {
        let Some(object) = self.peers.get(&peer.name) else { return Ok(()) };
        match metadata_to_write(&object, peer, site) {
            Some(metadata) => self.peers.patch_metadata(&object, metadata).await,
            None => Ok(()),
        }
    }
}

/// Whether `declaration` was made from the object as it is now. If not, a newer one is on its way.
pub fn is_current(object: &Object<Manifest<Peer>>, declaration: &PeerDeclaration) -> bool {
    (object.uid(), object.metadata.generation) == (declaration.uid.clone(), declaration.generation)
        && pinned_site(&object.content.json) == declaration.pinned
}

fn metadata_to_write(
    object: &Object<Manifest<Peer>>,
    peer: &PeerDeclaration,
    site: Option<&SiteIdentity>,
) -> Option<Value> {
    let finalizers = finalizers(object, FINALIZER, site.is_some());
    let differs = finalizers.is_some() || site != peer.pinned.as_ref();
    (differs && is_current(object, peer)).then(|| {
        json!({
            "annotations": {PIN_ANNOTATION: site.map(|site| json!(site).to_string())},
            "finalizers": finalizers.as_deref().unwrap_or(object.finalizers()),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::declare_peer;

    const PIN: &str = r#"{"installation":"i","user":"hub"}"#;

    fn peer(metadata: Value) -> (Object<Manifest<Peer>>, PeerDeclaration) {
        let manifest = json!({"metadata": metadata});
        let declaration =
            declare_peer(&manifest, jiff::Timestamp::UNIX_EPOCH, |_| Err(String::new()));
        (serde_json::from_value(manifest).unwrap(), declaration)
    }

    #[test]
    fn the_pin_and_the_finalizer_come_and_go_in_one_write() {
        let site: SiteIdentity = serde_json::from_str(PIN).unwrap();
        let (new, declared_new) = peer(json!({"finalizers": ["other"]}));
        let written = metadata_to_write(&new, &declared_new, Some(&site)).unwrap();
        assert_eq!(
            written,
            json!({"annotations": {PIN_ANNOTATION: PIN}, "finalizers": ["other", FINALIZER]})
        );

        let (pinned, declared) = peer(written);
        assert_eq!(metadata_to_write(&pinned, &declared, Some(&site)), None);
        let unpinned = json!({"annotations": {PIN_ANNOTATION: null}, "finalizers": ["other"]});
        assert_eq!(metadata_to_write(&pinned, &declared, None), Some(unpinned));
        // A new leader that has not yet heard of the pin must not remove it.
        assert_eq!(metadata_to_write(&pinned, &declared_new, None), None);
    }
}
