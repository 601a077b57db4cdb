//! The message behind the signature that covers an image's content.
//!
//! The inherited signature covers only the ID, which any project member can choose. This one also
//! covers Glance's hash of the bytes, the properties that we advertise, and those that choose what boots. Signed images exist in
//! users' clouds, so version 1 can never change: a new field needs a new version.

use std::collections::BTreeSet;

use super::image::RawImage;

/// Where the signature is.
pub const SIGNATURE_PROPERTY: &str = "regiond:signature:v1";
/// Names further properties to cover, with commas between them.
pub const EXTRA_PROPERTY: &str = "regiond:signed_properties";

const HEADER: &str = "regiond image signature v1\n";
/// Nova takes a server's disks and kernel from these, so they could replace the signed bytes.
const BOOT_PROPERTIES: [&str; 11] = [
    "bdm_v2",
    "block_device_mapping",
    "img_bdm_v2",
    "img_block_device_mapping",
    "img_mappings",
    "img_root_device_name",
    "kernel_id",
    "mappings",
    "os_command_line",
    "ramdisk_id",
    "root_device_name",
];
const ADVERTISED_PROPERTIES: [&str; 17] = [
    "architecture",
    "gpu",
    "gpu_vendor",
    "gpu_version",
    "hw_architecture",
    "k8s",
    "kube_version",
    "os_distro",
    "os_version",
    "unikorn:gpu_driver_version",
    "unikorn:gpu_models",
    "unikorn:gpu_vendor",
    "unikorn:kubernetes_version",
    "unikorn:os:distro",
    "unikorn:os:version",
    "unikorn:package:kubernetes",
    "unikorn:virtualization",
];

/// The properties that an image's signature covers, whether it has them or not.
pub fn covered(image: &RawImage) -> BTreeSet<&str> {
    let extra = image.properties.get(EXTRA_PROPERTY).into_iter().flat_map(|list| list.split(','));
    extra.chain([EXTRA_PROPERTY]).chain(BOOT_PROPERTIES).chain(ADVERTISED_PROPERTIES).collect()
}

/// What is signed, or `None` for an image that Glance has no hash of.
pub fn message(image: &RawImage) -> Option<String> {
    let (algorithm, hash) = image.hash.as_ref()?;
    let (disk, memory) = (image.min_disk_gib.to_string(), image.min_memory_mib.to_string());
    let fields = [
        &image.id,
        algorithm,
        hash,
        &image.name,
        &image.disk_format,
        &image.container_format,
        &disk,
        &memory,
    ]
    .map(String::as_str);
    let properties =
        covered(image).into_iter().filter_map(|name| Some([name, image.properties.get(name)?]));
    let netstrings =
        fields.into_iter().chain(properties.flatten()).map(|it| format!("{}:{it},", it.len()));
    Some(HEADER.to_owned() + &netstrings.collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn image(properties: &[(&str, &str)]) -> RawImage {
        RawImage {
            id: "i".into(),
            name: "é".into(),
            hash: Some(("sha512".into(), "ab".into())),
            disk_format: "raw".into(),
            min_disk_gib: 20,
            properties: properties.iter().copied().collect(),
            ..RawImage::default()
        }
    }

    #[test]
    fn version_1_never_changes() {
        let image = image(&[("k8s", "v1"), ("note", "x"), ("a", ""), (EXTRA_PROPERTY, "a,absent")]);
        assert_eq!(
            message(&image).unwrap(),
            "regiond image signature v1\n1:i,6:sha512,2:ab,2:é,3:raw,0:,2:20,1:0,\
             1:a,0:,3:k8s,2:v1,25:regiond:signed_properties,8:a,absent,"
        );
    }

    #[test]
    fn a_value_cannot_pass_for_further_fields() {
        let split = image(&[("gpu", "1"), ("k8s", "2")]);
        assert_ne!(message(&split), message(&image(&[("gpu", "1,3:k8s,1:2")])));
    }
}
