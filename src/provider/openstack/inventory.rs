//! Flavors, images and external networks, as Nova, Glance and Neutron list them.
//!
//! Records are read one by one and only for the fields used, so one odd record hides only itself.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::capacity::Hosts;
use super::capacity::hypervisors::{aggregates, hypervisors};
use super::capacity::placement::Placement;
use super::client::call::{Error, Service, Tolerate};
use super::client::paging::{Decoder, PAGE_SIZE, Preview};
use super::client::session::{Scope, Session};
use super::client::trust;
use super::policy::NEEDS_CAPACITY_ROLE;
use super::tenancy::quotas;
use crate::domain::cluster::Services;
use crate::domain::exclusion::{Exclusion, Kind, Reason};
use crate::domain::flavor::RawFlavor;
use crate::domain::image::RawImage;
use crate::domain::network::Network;
use crate::domain::quota::CloudDefaults;
use crate::ports::CloudError;

/// The listings do not need the default quotas, so they wait no longer for them.
const DEFAULTS_TIMEOUT: Duration = Duration::from_secs(10);
/// The last page gets no preview, so smaller ones leave less work for afterwards.
const PREVIEW_PAGE_SIZE: &str = "250";
/// Glance's own fields that hold text. Every other text field is a property.
const IMAGE_FIELDS: [&str; 16] = [
    "checksum",
    "container_format",
    "created_at",
    "direct_url",
    "disk_format",
    "file",
    "id",
    "name",
    "os_hash_algo",
    "os_hash_value",
    "owner",
    "schema",
    "self",
    "status",
    "updated_at",
    "visibility",
];

/// All that a cloud lists, before any rule is applied.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RawInventory {
    pub flavors: Vec<RawFlavor>,
    pub images: Vec<RawImage>,
    pub networks: Vec<Network>,
    pub services: Services,
    /// Records that could not be decoded.
    pub unreadable: Vec<Exclusion>,
    /// Or why they are not known, which stops no listing.
    pub default_quotas: Result<CloudDefaults, String>,
}

#[cfg(test)]
impl Default for RawInventory {
    fn default() -> Self {
        let (flavors, images, networks, services, unreadable) = Default::default();
        let default_quotas = Err("not read".to_owned());
        Self { flavors, images, networks, services, unreadable, default_quotas }
    }
}

/// What a cloud says of its capacity.
pub struct Measured {
    pub began: jiff::Timestamp,
    pub zones: Option<Vec<String>>,
    /// The hosts and their parts, with what is in use on each.
    pub hosts: Result<Hosts, CloudError>,
    /// Why `hosts` lacks the hypervisors or the aggregates.
    pub refusal: Option<CloudError>,
}

/// Reads a cloud with the service account's project token.
pub struct Reader {
    session: Arc<Session>,
    /// Logs in only where `session` sees more networks than a cluster does.
    as_member: Session,
    placement: Placement,
}

type Records<T> = Vec<Result<T, Exclusion>>;

pub type ImagePreview = Preview<Result<RawImage, Exclusion>>;

impl Reader {
    /// Returns whole lists or nothing.
    pub async fn fetch(&self, preview: Option<ImagePreview>) -> Result<RawInventory, CloudError> {
        // A login that was cancelled would be repeated, and could count against the account.
        let token = self.session.token().await?;
        let has = |service| token.catalog.workload_url(service, self.session.address());
        let services = Services {
            load_balancers: has(Service::Octavia)?.is_some(),
            volumes: has(Service::Cinder)?.is_some(),
        };
        let (flavors, images, networks, default_quotas) = tokio::join!(
            self.flavors(),
            self.images(preview),
            self.networks(),
            self.default_quotas()
        );
        let mut unreadable = Vec::new();
        Ok(RawInventory {
            flavors: sift(flavors?, &mut unreadable),
            images: sift(images?, &mut unreadable),
            networks: networks?,
            services,
            unreadable,
            default_quotas,
        })
    }

    pub async fn measure(&self) -> Measured {
        let (began, mut refusal) = (jiff::Timestamp::now(), None);
        let (zones, hosts) = tokio::join!(self.zones(), self.hosts(&mut refusal));
        Measured { began, zones, hosts, refusal }
    }

    pub fn new(session: Arc<Session>) -> Self {
        let scope = Scope::AsMember(session.clone());
        let as_member = Session::new(session.transport.clone(), session.user.clone(), scope);
        Self { session, as_member, placement: Placement::default() }
    }

    async fn default_quotas(&self) -> Result<CloudDefaults, String> {
        let read = tokio::time::timeout(DEFAULTS_TIMEOUT, quotas::defaults(&self.session)).await;
        let read = read.map_err(|_| "Nova or Keystone did not answer in time")?;
        read.map_err(|error| CloudError::from(error).to_string())
    }

    /// What Nova refuses to list is left out, which makes the counts bounds.
    async fn hosts(&self, refusal: &mut Option<CloudError>) -> Result<Hosts, CloudError> {
        fn if_allowed<T>(
            list: Result<T, Error>,
            refusal: &mut Option<CloudError>,
        ) -> Result<Option<T>, Error> {
            if let Some(error) = list.as_ref().err().filter(|error| error.is(403)) {
                refusal.get_or_insert(error.clone().advise(403, NEEDS_CAPACITY_ROLE).into());
            }
            list.tolerate(403)
        }
        let providers = self.placement.providers(&self.session).await?;
        let (hypervisors, aggregates) =
            tokio::join!(hypervisors(&self.session), aggregates(&self.session));
        let (hypervisors, aggregates) =
            (if_allowed(hypervisors, refusal)?, if_allowed(aggregates, refusal)?);
        Ok(Hosts { providers, hypervisors, aggregates })
    }

    /// Nothing depends on these, so a failure only leaves them unknown.
    async fn zones(&self) -> Option<Vec<String>> {
        let call = Service::Nova.get(&["os-availability-zone"]);
        let zones: Vec<Value> = self.session.fetch(&call, "availabilityZoneInfo").await.ok()?;
        let available = zones.iter().filter(|zone| flag(&zone["zoneState"]["available"], true));
        let mut names: Vec<String> =
            available.filter_map(|zone| text(zone, "zoneName").ok()).collect();
        names.sort();
        Some(names)
    }

    async fn flavors(&self) -> Result<Records<RawFlavor>, Error> {
        let call = Service::Nova.get(&["flavors", "detail"]).query("limit", PAGE_SIZE);
        let decode: Decoder<_> = |_, record, _| match record.is_object()
            && record["extra_specs"].is_null()
        {
            true => Err(Error::from(CloudError::Refused(
                "Nova left extra_specs out of its flavors, so GPUs cannot be counted; it needs a \
                 project-scoped token that the policy os_compute_api:os-flavor-extra-specs:index \
                 allows, and API version 2.61"
                    .to_owned(),
            ))),
            false => Ok(read(Kind::Flavor, &record, flavor)),
        };
        self.session.list_with(&call, "flavors", decode).await
    }

    /// Lists everything, so that a changed rule needs no new fetch and each exclusion has a reason.
    async fn images(&self, preview: Option<ImagePreview>) -> Result<Records<RawImage>, Error> {
        let call = Service::Glance.get(&["images"]).query("visibility", "all");
        let call =
            call.query("limit", if preview.is_some() { PREVIEW_PAGE_SIZE } else { PAGE_SIZE });
        let decode: Decoder<_> = |_, record, _| Ok(read(Kind::Image, &record, image));
        let mut images = self.session.list_previewing(&call, "images", decode, preview).await?;
        let call = call.query("os_hidden", "true");
        let hidden = self.session.list_with(&call, "images", decode).await?;

        // An image hidden between the two lists is in both, and the later word stands.
        let id = |image: &Result<RawImage, Exclusion>| match image {
            Ok(RawImage { id, .. }) | Err(Exclusion { id, .. }) => id.clone(),
        };
        let hidden_ids: HashSet<String> = hidden.iter().map(id).collect();
        images.retain(|image| !hidden_ids.contains(&id(image)));
        images.extend(hidden);
        Ok(images)
    }

    async fn networks(&self) -> Result<Vec<Network>, Error> {
        match trust::sees_all_networks(&*self.session.token().await?) {
            true => external_networks(&self.as_member).await,
            false => external_networks(&self.session).await,
        }
    }
}

pub async fn external_networks(session: &Session) -> Result<Vec<Network>, Error> {
    if !session.has(Service::Neutron).await? {
        return Ok(Vec::new());
    }
    let call = Service::Neutron.get(&["networks"]).query("router:external", "true");
    let networks =
        session.list_with(&call, "networks", |_, record, _| Ok(network(&record))).await?;
    Ok(networks.into_iter().flatten().collect())
}

fn sift<T>(records: Records<T>, unreadable: &mut Vec<Exclusion>) -> Vec<T> {
    records.into_iter().filter_map(|record| record.map_err(|it| unreadable.push(it)).ok()).collect()
}

/// A decoder fails with the name of the field that it could not use.
type Decoded<T> = Result<T, &'static str>;

fn read<T>(kind: Kind, record: &Value, decode: fn(&Value) -> Decoded<T>) -> Result<T, Exclusion> {
    decode(record).map_err(|field| {
        let label = |field| text(record, field).unwrap_or_default();
        let message = format!("the cloud's record of it has no usable {field}");
        Reason::Unreadable.because(message).of(kind, &label("id"), &label("name"))
    })
}

fn flavor(record: &Value) -> Decoded<RawFlavor> {
    let id = text(record, "id")?;
    let extra_specs = record["extra_specs"].as_object().ok_or("extra_specs")?.iter();
    let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Ok(RawFlavor {
        name: text(record, "name").unwrap_or_else(|_| id.clone()),
        id,
        cpus: number(record, "vcpus")?.try_into().map_err(|_| "vcpus")?,
        memory_mib: number(record, "ram")?,
        disk_gb: number(record, "disk")?,
        ephemeral_gb: number(record, "OS-FLV-EXT-DATA:ephemeral").unwrap_or(0),
        swap_mib: number(record, "swap").unwrap_or(0),
        private: !flag(&record["os-flavor-access:is_public"], true),
        disabled: flag(&record["OS-FLV-DISABLED:disabled"], false),
        extra_specs: extra_specs.map(|(key, value)| (key.clone(), as_text(value))).collect(),
    })
}

pub fn image(record: &Value) -> Decoded<RawImage> {
    let fields = record.as_object().into_iter().flatten();
    let properties = fields
        .filter(|(key, _)| !IMAGE_FIELDS.contains(&key.as_str()))
        .filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
        .collect();
    Ok(RawImage {
        id: text(record, "id")?,
        name: text(record, "name").unwrap_or_default(),
        created: text(record, "created_at")?.parse().map_err(|_| "created_at")?,
        status: text(record, "status")?,
        visibility: text(record, "visibility")?,
        owner: text(record, "owner").ok(),
        hidden: flag(&record["os_hidden"], false),
        disk_format: text(record, "disk_format").unwrap_or_default(),
        container_format: text(record, "container_format").unwrap_or_default(),
        hash: text(record, "os_hash_algo").ok().zip(text(record, "os_hash_value").ok()),
        size: number(record, "size").ok(),
        virtual_size: number(record, "virtual_size").ok(),
        min_disk_gib: number(record, "min_disk").unwrap_or(0),
        min_memory_mib: number(record, "min_ram").unwrap_or(0),
        properties,
    })
}

fn network(record: &Value) -> Option<Network> {
    let tags = record["tags"].as_array().into_iter().flatten();
    flag(&record["router:external"], true).then_some(Network {
        id: text(record, "id").ok()?,
        name: text(record, "name").unwrap_or_default(),
        tags: tags.filter_map(|tag| Some(tag.as_str()?.to_owned())).collect(),
        is_default: flag(&record["is_default"], false),
    })
}

fn text(record: &Value, field: &'static str) -> Decoded<String> {
    record[field].as_str().map(str::to_owned).ok_or(field)
}

fn number(record: &Value, field: &'static str) -> Decoded<u64> {
    record[field].as_u64().or_else(|| record[field].as_str()?.parse().ok()).ok_or(field)
}

/// Some clouds write Python's `"True"` and `"False"`.
fn flag(value: &Value, default: bool) -> bool {
    value.as_bool().or_else(|| value.as_str()?.to_lowercase().parse().ok()).unwrap_or(default)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn flavors_are_read_at_every_api_version() {
        for (swap, swap_mib) in [(json!(""), 0), (json!(0), 0), (json!(512), 512)] {
            let record = json!({
                "id": "a b", "name": "n", "vcpus": 2, "ram": 4096, "disk": 20,
                "swap": swap, "extra_specs": {"resources:VGPU": 1},
            });
            let read = flavor(&record).unwrap();
            assert_eq!((&read.id[..], read.swap_mib), ("a b", swap_mib));
            assert_eq!((read.disabled, read.private), (false, false));
            assert_eq!(read.extra_specs["resources:VGPU"], "1");
        }
    }

    #[test]
    fn odd_images_are_read_for_the_fields_that_matter() {
        let record = json!({
            "id": "i", "name": null, "size": null, "created_at": "2026-01-01T00:00:00Z",
            "status": "active", "visibility": "public", "protected": "False", "os_hidden": "False",
            "properties": "{'a': 1}", "k8s": "1.31.2", "locations": [{}],
        });
        let read = image(&record).unwrap();
        assert_eq!((&read.name[..], read.size, read.hidden), ("", None, false));
        assert_eq!(read.properties.get("properties"), Some("{'a': 1}"));
        assert_eq!(read.properties.get("k8s"), Some("1.31.2"));
    }

    #[test]
    fn an_unusable_record_becomes_an_exclusion_that_names_the_field() {
        let record = json!({"id": "f", "name": "n", "vcpus": -1, "extra_specs": {}});
        let exclusion = read(Kind::Flavor, &record, flavor).unwrap_err();
        assert_eq!((exclusion.reason, &exclusion.id[..]), (Reason::Unreadable, "f"));
        assert!(exclusion.message.ends_with("vcpus"));
        assert!(read(Kind::Image, &json!(7), image).is_err());
    }
}
