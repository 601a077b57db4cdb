use serde_json::{Value, json};

use super::*;
use crate::domain::capacity::{Capacity, Count, FlavorCapacity};
use crate::domain::flavor::Flavor;
use crate::domain::gpu::{Gpus, Hardware};
use crate::domain::gpu_quota::tests::quota;
use crate::domain::health::{Health, State};
use crate::domain::image::Image;
use crate::domain::placement::{Images, Newest, Supply};
use crate::domain::quota::{QuotaPolicy, Quotas};

/// A small flavor in the zones `a` and `b`, and a GPU flavor with 2 free in `a` and 4 in `b`.
struct World {
    flavors: Vec<Flavor>,
    free: Vec<[Count; 2]>,
    version: &'static str,
    services: Services,
    ceiling: Quotas,
    default_quotas: Option<NovaQuotas>,
    limits: Limits,
    tags: Vec<Tag>,
    network: Option<&'static str>,
}

fn exactly(count: u64) -> Count {
    Count::between(count, count)
}

impl World {
    fn new() -> Self {
        let flavor = |id: &str, cpus, gpus| Flavor {
            id: id.into(),
            name: id.into(),
            cpus,
            memory_mib: u64::from(cpus) * 2048,
            disk_gb: 100,
            gpus,
            ..Flavor::default()
        };
        let hardware = Hardware::new(None, Some("H100".into()), None);
        let gpus = Gpus { count: 8, physical_count: None, hardware };
        Self {
            flavors: vec![flavor("small", 2, None), flavor("h100", 100, Some(gpus.into()))],
            free: vec![[exactly(9), exactly(9)], [exactly(2), exactly(4)]],
            version: "v1.32.2",
            services: Services { load_balancers: true, volumes: true },
            ceiling: Quotas { instances: Some(99), cores: Some(999), ram: Some(9_999_999) },
            default_quotas: None,
            limits: Limits { identities: None, gpus: Some(quota("64")) },
            tags: Vec::new(),
            network: None,
        }
    }

    /// The objects for four nodes with eight GPUs, or for what `changes` says instead.
    fn objects(&self, changes: Value) -> Result<Objects, String> {
        let mut request = json!({"name": "t", "namespace": "n", "nodes": 4, "needs": {"gpus": 8}});
        request.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let request = serde_json::from_value::<Request>(request).unwrap().checked()?;

        let image =
            Image { kubernetes: Some(self.version.into()), disk_gib: 40, ..Image::default() };
        let image =
            Newest { id: "image".into(), name: "i".into(), profile: image.profile().into() };
        let zones = ["a", "b"].map(str::to_owned);
        let count = |(flavor, [a, b]): (&Flavor, &[Count; 2])| FlavorCapacity {
            id: flavor.id.clone(),
            count: Count::between(
                a.at_least() + b.at_least(),
                a.at_most().unwrap() + b.at_most().unwrap(),
            ),
            by_zone: zones.clone().into_iter().zip([*a, *b]).collect(),
            ..FlavorCapacity::default()
        };
        let flavors = self.flavors.iter().zip(&self.free).map(count).collect();
        let capacity = Capacity { zones: Some(zones.to_vec()), flavors, ..Capacity::default() };
        let images = Images::new(vec![image], &self.flavors);
        let supply = Supply::Cloud { flavors: &self.flavors, images: &images, capacity: &capacity };
        let health = Health { state: State::Ready, ..Health::default() };
        let cloud = Cloud {
            candidate: Candidate { id: "r", taints: &[], health: &health, supply: Ok(supply) },
            held: &[],
            external_network: Some(&Network { id: "net".into(), ..Network::default() }),
            services: self.services,
            policy: &IdentityPolicy {
                roles: Vec::new(),
                server_group_policy: String::new(),
                quotas: QuotaPolicy { defaults: Quotas::default(), ceiling: self.ceiling },
                gpus: Default::default(),
            },
            default_quotas: self.default_quotas,
        };
        let design = Design::new(
            &request,
            &cloud,
            Team { limits: &self.limits, tags: &self.tags, external_network_id: self.network },
        )?;
        Ok(Objects(design.objects(&request), design.notes))
    }

    fn usual(&self) -> Objects {
        self.objects(json!({})).unwrap()
    }

    fn refusal(&self, changes: Value) -> String {
        self.objects(changes).unwrap_err()
    }
}

#[derive(Debug, PartialEq)]
struct Objects(Vec<Value>, Vec<String>);

impl Objects {
    /// The last of a kind, which for machines is the workers'.
    fn of(&self, kind: &str) -> &Value {
        self.0.iter().rfind(|it| it["kind"] == kind).unwrap()
    }

    fn zones(&self) -> [&Value; 2] {
        [
            &self.of("MachineDeployment")["spec"]["template"]["spec"]["failureDomain"],
            &self.of("OpenStackCluster")["spec"]["controlPlaneAvailabilityZones"][0],
        ]
    }
}

#[test]
fn the_objects_pin_the_plan_and_every_reference_leads_to_one_of_them() {
    let all = World::new().usual();
    assert_eq!(all.1, [""; 0]);
    assert_eq!(all.zones(), ["b", "b"]);
    let machine = json!({"flavorID": "h100", "image": {"id": "image"}});
    assert_eq!(all.of("OpenStackMachineTemplate")["spec"]["template"]["spec"], machine);
    assert_eq!(all.of("OpenStackCluster")["spec"]["externalNetwork"]["id"], "net");
    let quotas = json!({"instances": 8, "cores": 408, "ram": 408 * 2048, "gpus": {"H100": 32}});
    assert_eq!(all.of("IdentityClaim")["spec"]["quotas"], quotas);

    let workers = &all.of("MachineDeployment")["spec"]["template"]["spec"];
    for reference in [
        &all.of("Cluster")["spec"]["controlPlaneRef"],
        &all.of("Cluster")["spec"]["infrastructureRef"],
        &all.of("KubeadmControlPlane")["spec"]["machineTemplate"]["spec"]["infrastructureRef"],
        &workers["infrastructureRef"],
        &workers["bootstrap"]["configRef"],
    ] {
        let is_it = |it: &Value| {
            it["kind"] == reference["kind"] && it["metadata"]["name"] == reference["name"]
        };
        assert!(all.0.iter().any(is_it), "{reference}");
    }
}

#[test]
fn a_zone_is_pinned_only_where_it_is_known_to_hold_the_pool() {
    let mut world = World::new();
    assert_eq!(world.objects(json!({"nodes": 2})).unwrap().zones(), ["a", "a"]);
    let spread = world.objects(json!({"nodes": 6})).unwrap();
    assert_eq!(spread.zones(), [&Value::Null, &json!("a")]);
    assert!(spread.1[0].contains("Nova chooses"), "{:?}", spread.1);
    assert!(world.refusal(json!({"nodes": 7})).contains("only 6"));

    world.free[0][1] = exactly(0);
    assert_eq!(world.usual().zones(), ["b", "a"]);
    world.free[1] = [Count::between(0, 4); 2];
    assert_eq!(world.usual().zones()[0], &Value::Null);
    world.free[1][0] = exactly(0);
    assert_eq!(world.usual().zones()[0], "b");
    assert!(world.usual().1[0].starts_with("workers: 4 may not fit"));
}

#[test]
fn a_cluster_that_has_filled_its_room_gets_the_same_objects_again() {
    let mut world = World::new();
    let first = world.usual();
    world.tags = serde_json::from_value(first.of("IdentityClaim")["spec"]["tags"].clone()).unwrap();
    world.free = vec![[exactly(9), exactly(0)], [exactly(9), exactly(0)]];
    assert_eq!(world.usual(), first);
    assert!(world.refusal(json!({"nodes": 5})).contains("that it already has"));
    let moved = world.objects(json!({"needs": {"gpus": 8, "zone": "a"}})).unwrap();
    assert_eq!(moved.zones(), ["a", "b"]);
    world.network = Some("its own");
    assert_eq!(world.usual().of("OpenStackCluster")["spec"]["externalNetwork"]["id"], "its own");
}

#[test]
fn a_pool_that_moves_to_a_smaller_flavor_keeps_the_quotas_of_its_old_nodes() {
    let mut world = World::new();
    let before = world.usual().of("IdentityClaim")["spec"].clone();
    world.tags = serde_json::from_value(before["tags"].clone()).unwrap();
    let moved = world.objects(json!({"needs": {"flavor": "small"}})).unwrap();
    assert_eq!(moved.of("IdentityClaim")["spec"]["quotas"], before["quotas"]);
    assert!(moved.1[0].contains("run this again"));
}

#[test]
fn quotas_are_only_those_that_the_claim_will_be_granted() {
    let mut world = World::new();
    world.ceiling = Quotas { cores: Some(406), ..Quotas::default() };
    world.limits = Limits::default();
    let all = world.usual();
    assert_eq!(all.of("IdentityClaim")["spec"]["quotas"], json!({"cores": 406}));
    assert!(all.1[0].contains("7 for instances, and the cloud's is not known"));
    assert!(all.1[1].starts_with("an upgrade will need a quota of 408 for cores"));

    world.default_quotas =
        Some(NovaQuotas { instances: 6, cores: 1, ram: -1, server_group_members: 1 });
    assert!(world.refusal(json!({})).contains("raise identity.quotas.ceiling.instances"));
    assert_eq!(world.objects(json!({"nodes": 2})).unwrap().1, [""; 0]);
    world.limits.gpus = Some(quota("{H100: 16}"));
    assert!(world.refusal(json!({"nodes": 3})).contains("24 H100 GPUs"));
}

#[test]
fn a_pool_that_scales_from_zero_describes_its_nodes() {
    let mut world = World::new();
    world.flavors[1].disk_gb = 0;
    let all = world.objects(json!({"minNodes": 0})).unwrap();
    let deployment = all.of("MachineDeployment");
    assert_eq!(deployment["spec"].get("replicas"), None);
    let annotations = deployment["metadata"]["annotations"].as_object().unwrap().iter();
    let short = annotations.map(|(name, value)| (name.rsplit('/').next().unwrap(), value.clone()));
    let expected = json!({
        "cpu": "100", "memory": "204800Mi", "ephemeral-disk": "50Gi",
        "gpu-count": "8", "gpu-type": "nvidia.com/gpu",
        "labels": "kubernetes.io/arch=amd64,topology.kubernetes.io/zone=b,cluster-api/accelerator=H100",
        "cluster-api-autoscaler-node-group-min-size": "0",
        "cluster-api-autoscaler-node-group-max-size": "4",
    });
    assert_eq!(Value::from_iter(short), expected);
    let volume = &all.of("OpenStackMachineTemplate")["spec"]["template"]["spec"]["rootVolume"];
    assert_eq!(volume["sizeGiB"], 50);
    assert!(world.refusal(json!({"rootVolumeGiB": 39})).contains("40 GiB or more"));
    world.services.volumes = false;
    assert!(world.refusal(json!({})).contains("no volumes"));
}

#[test]
fn what_cluster_api_could_not_build_is_refused() {
    let mut world = World::new();
    for (changes, cause) in [
        (json!({"name": "a.b"}), "the name must be"),
        (json!({"namespace": "A"}), "the namespace must be"),
        (json!({"nodes": 0}), "from 1 to"),
        (json!({"minNodes": 5}), "lower it"),
        (json!({"controlPlaneNodes": 2}), "odd number"),
        (json!({"rotationInterval": "59m"}), "an hour or more"),
    ] {
        assert!(world.refusal(changes.clone()).contains(cause), "{changes}");
    }
    world.free[0] = [exactly(0), exactly(2)];
    assert!(world.usual().1[0].ends_with("single node, because the cloud had no room for three"));
    assert!(world.refusal(json!({"controlPlaneNodes": 3})).contains("for the control plane"));
    world.services.load_balancers = false;
    assert_eq!(world.usual().of("KubeadmControlPlane")["spec"]["replicas"], 1);
    assert!(world.refusal(json!({"controlPlaneNodes": 3})).contains("Octavia"));
    world.free[0] = [exactly(0); 2];
    assert!(world.refusal(json!({})).contains("only a flavor with GPUs"));
    world.version = "v1.32";
    assert!(world.refusal(json!({})).contains("such as 1.32.2"));
}

#[test]
fn a_models_name_cannot_add_a_label_or_a_template() {
    let mut world = World::new();
    let model = "x,admin=true {{ v1 }}".to_owned();
    let hardware = Hardware::new(None, Some(model), None);
    world.flavors[1].gpus = Some(Gpus { count: 8, physical_count: None, hardware }.into());
    let bootstrap = world.usual().of("KubeadmConfigTemplate").to_string();
    assert!(bootstrap.contains("\"cluster-api/accelerator=x-admin-true----v1\""), "{bootstrap}");
    assert!(world.refusal(json!({"minNodes": 0})).contains("set vendor"));
}
