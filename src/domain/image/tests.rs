use super::*;
use crate::domain::content;
use crate::domain::exclusion::Reason;
use crate::domain::signature::tests::signed;
use crate::domain::signature::{PublicKey, Verdicts};
use crate::domain::signing::{Curve, PrivateKey};

fn policy() -> ImagePolicy {
    ImagePolicy::default()
}

fn image(properties: &[(&str, &str)]) -> RawImage {
    RawImage {
        status: "active".into(),
        visibility: "public".into(),
        properties: properties.iter().copied().collect(),
        ..RawImage::default()
    }
}

fn judge(policy: &ImagePolicy, raw: &RawImage) -> Result<Image, Reason> {
    policy.judge(raw, &Verdicts::default()).map_err(|rejection| rejection.reason)
}

#[test]
fn each_rule_hides_with_its_own_reason() {
    let plain = || image(&[]);
    let owned = ImagePolicy { owners: vec!["us".into()], ..policy() };
    let demanding = ImagePolicy { required_properties: vec!["k8s".into()], ..policy() };
    let community = RawImage { visibility: "community".into(), ..plain() };
    for (policy, raw, reason) in [
        (policy(), RawImage { status: "deactivated".into(), ..plain() }, Reason::NotActive),
        (policy(), RawImage { hidden: true, ..plain() }, Reason::Hidden),
        (policy(), community, Reason::VisibilityNotAllowed),
        (
            ImagePolicy { denied_ids: vec!["a".into()], ..policy() },
            RawImage { id: "A".into(), ..plain() },
            Reason::Denied,
        ),
        (owned, plain(), Reason::OwnerNotAllowed),
        (demanding, plain(), Reason::MissingProperty),
    ] {
        assert_eq!(judge(&policy, &raw), Err(reason));
        assert_eq!(policy.explain(&raw).iter().filter(|ruling| !ruling.passed).count(), 1);
    }
}

#[test]
fn a_signature_counts_only_for_its_own_image_and_any_listed_key() {
    let (key, id, signature) = signed("P-384");
    let keys = [signed("P-256").0, key].map(|key| PublicKey::parse(&key).unwrap());
    let signer = keys[1].id().to_owned();
    let policy = ImagePolicy { keys: keys.into(), ..policy() };
    for property in DIGEST_PROPERTIES {
        let raw = RawImage { id: id.clone(), ..image(&[(property, &signature)]) };
        assert_eq!(judge(&policy, &raw).unwrap().signature.unwrap().key, signer);
    }
    assert_eq!(judge(&policy, &image(&[("digest", &signature)])), Err(Reason::InvalidSignature));
    assert_eq!(judge(&policy, &RawImage { id, ..image(&[]) }), Err(Reason::Unsigned));
}

#[test]
fn the_kubernetes_version_has_one_leading_v() {
    for property in VERSION_PROPERTIES {
        for written in ["1.31.2", "v1.31.2", " vv1.31.2\n"] {
            let image = judge(&policy(), &image(&[(property, written)])).unwrap();
            assert_eq!(image.kubernetes.as_deref(), Some("v1.31.2"));
        }
    }
}

#[test]
fn a_version_filter_matches_whole_components() {
    let image = Image { kubernetes: Some("v1.31.20".into()), ..Image::default() };
    for (wanted, matches) in [("1.31", true), ("1.31.20", true), ("1.3", false), ("1.31.2", false)]
    {
        let filter = ImageFilter { kubernetes: Some(wanted.into()), ..ImageFilter::default() };
        assert_eq!(filter.matches(&image.profile()), matches, "{wanted}");
    }
}

#[test]
fn a_gpu_driver_is_given_only_where_the_properties_name_one() {
    let driver = |properties: &[(&str, &str)]| {
        image(properties).gpu_driver().map(|driver| format!("{} {}", driver.vendor, driver.version))
    };
    let amd = [("unikorn:gpu_vendor", "AMD"), ("unikorn:gpu_driver_version", "6.2")];
    assert_eq!(driver(&amd).as_deref(), Some("amd 6.2"));
    assert_eq!(driver(&[("gpu", "535.129.03")]).as_deref(), Some("nvidia 535.129.03"));
    for unclear in [("gpu", "true"), ("gpu", "1"), ("gpu_version", "6.2"), ("gpu_vendor", "AMD")] {
        assert_eq!(driver(&[unclear]), None, "{unclear:?}");
    }
}

#[test]
fn an_image_boots_where_it_fits() {
    let arm = Some("aarch64".to_owned());
    let flavor = Flavor { memory_mib: 2048, disk_gb: 20, architecture: arm, ..Flavor::default() };
    let boots =
        |raw: RawImage, flavor: &Flavor| judge(&policy(), &raw).unwrap().profile().fits(flavor);
    let large =
        || RawImage { virtual_size: Some(20 * GIB + 1), ..image(&[("architecture", "arm64")]) };
    assert!(boots(image(&[("architecture", "arm64")]), &flavor));
    assert!(!boots(image(&[("architecture", "x86_64")]), &flavor));
    assert!(!boots(
        image(&[("architecture", "arm64"), ("unikorn:virtualization", "baremetal")]),
        &flavor
    ));
    assert!(!boots(
        RawImage { min_memory_mib: 4096, ..image(&[("architecture", "arm64")]) },
        &flavor
    ));
    assert!(!boots(large(), &flavor));
    assert!(boots(large(), &Flavor { disk_gb: 0, ..flavor }));
}

#[test]
fn a_content_signature_breaks_on_any_edit_that_callers_could_see() {
    let key = PrivateKey::generate(Curve::P384).unwrap();
    let keys = vec![PublicKey::parse(&key.public_pem().unwrap()).unwrap()];
    let lenient = ImagePolicy { keys, ..policy() };
    let strict = ImagePolicy { required_coverage: Coverage::Content, ..lenient.clone() };
    let mut raw = RawImage { hash: Some(("sha512".into(), "ab".into())), ..image(&[]) };
    raw.properties.insert("digest", &key.sign(raw.id.as_bytes()).unwrap());
    assert_eq!(judge(&strict, &raw), Err(Reason::Unsigned));
    let signature = key.sign(content::message(&raw).unwrap().as_bytes()).unwrap();
    raw.properties.insert(content::SIGNATURE_PROPERTY, &signature);
    let covers = |policy, raw: &RawImage| judge(policy, raw).map(|it| it.signature.unwrap().covers);
    assert_eq!(covers(&lenient, &raw), Ok(Coverage::Content));

    // Every name in quotes in the describing code, so that a property cannot be added uncovered.
    let source = include_str!("../image.rs").split('"').skip(1).step_by(2);
    let mut breaks = 0;
    for name in source.filter(|name| !DIGEST_PROPERTIES.contains(name)) {
        for companion in [[("gpu_vendor", "v"), ("gpu", "0.1")], [("x", ""), ("y", "")]] {
            let (before, after) =
                (image(&companion), image(&[&companion[..], &[(name, "1.2")]].concat()));
            let is_seen = judge(&policy(), &before) != judge(&policy(), &after);
            assert!(!is_seen || content::covered(&after).contains(name), "{name} is not covered");
        }
        let mut edited = raw.clone();
        edited.properties.insert(name, "1.2");
        breaks += usize::from(covers(&strict, &edited).is_err());
        assert_eq!(covers(&lenient, &edited), covers(&strict, &edited));
    }
    assert_eq!(breaks, 17);

    for edited in [
        RawImage { hash: Some(("sha512".into(), "cd".into())), ..raw.clone() },
        RawImage { hash: None, ..raw.clone() },
        RawImage { disk_format: "qcow2".into(), ..raw.clone() },
        RawImage {
            properties: raw.properties.iter().chain([("kernel_id", "k")]).collect(),
            ..raw.clone()
        },
        RawImage { name: "other".into(), ..raw.clone() },
        RawImage { min_disk_gib: 1, ..raw.clone() },
    ] {
        assert_eq!(covers(&strict, &edited), Err(Reason::InvalidSignature));
    }
    let custom = ImagePolicy { version_properties: vec!["release".into()], ..strict.clone() };
    assert_eq!(covers(&custom, &raw), Err(Reason::InvalidSignature));
    let custom = ImagePolicy { required_coverage: Coverage::Id, ..custom.clone() };
    assert_eq!(covers(&custom, &raw), Ok(Coverage::Id));
    raw.properties.insert(content::SIGNATURE_PROPERTY, "");
    assert_eq!(covers(&lenient, &raw), Err(Reason::InvalidSignature));
}

#[test]
fn an_image_fits_the_gpus_that_its_driver_is_meant_for() {
    use crate::domain::gpu::Gpus;
    for (vendor, models, expected) in [
        ("nvidia", "", true),
        ("amd", "", false),
        ("nvidia", "H100,a100", true),
        ("nvidia", "H100,A10", false),
    ] {
        let gpu_models =
            models.split_terminator(',').map(|it| (it.to_owned(), Name::parse(it))).collect();
        let profile = Profile { gpu_vendor: Some(vendor.into()), gpu_models, ..Profile::default() };
        let hardware = Hardware::new(Some("nvidia".into()), Some("A100-80GB".into()), None);
        let flavor = Flavor {
            gpus: Some(Gpus { count: 1, physical_count: None, hardware }.into()),
            ..Flavor::default()
        };
        assert_eq!(profile.fits(&flavor), expected, "{vendor} {models}");
        assert!(profile.fits(&Flavor::default()));
    }
}
