use super::*;
use crate::domain::service::{Export, Exports};

fn naming() -> Naming {
    let nameservers = vec!["ns.example".parse().unwrap()];
    Naming { domain: "X.test.".parse().unwrap(), federation: None, nameservers }
}

fn web(addresses: &[&str], has_ready_endpoint: bool) -> Export {
    let ingress = |ip: &&str| Ingress { ip: ip.parse().ok(), ..Ingress::default() };
    let ingress = addresses.iter().map(ingress).collect();
    Export { namespace: "a".into(), name: "web".into(), ingress, has_ready_endpoint }
}

fn region(id: &str, zones: &[&str], services: &[Export]) -> Exporter {
    let zones = zones.iter().map(|&zone| zone.to_owned()).collect();
    let exports = Exports { zones, services: services.to_vec(), problem: None };
    Exporter { region: id.into(), is_up: true, exports: exports.into() }
}

/// The zone file's lines after SOA and NS, without what they all share.
fn lines(exporters: &[Exporter]) -> Vec<String> {
    let text = zone_file(&naming(), naming().records(exporters).values(), 1);
    let short =
        |line: &str| line.replace(".x.test.", "").replace(" 180 IN", "").replace("web.a.", "");
    text.lines().skip(2).map(short).collect()
}

#[test]
fn every_zone_has_a_name_and_each_address_has_the_type_of_its_family() {
    let uk = region("uk", &["a", "AZ_2"], &[web(&["2001:db8::1", "192.0.2.1", "192.0.2.1"], true)]);
    let mut expected = Vec::new();
    for name in ["svc.a.uk", "svc.az-2.uk", "svc.uk", "svc"] {
        expected.extend([format!("{name} A 192.0.2.1"), format!("{name} AAAA 2001:db8::1")]);
    }
    assert_eq!(lines(&[uk]), expected);
}

#[test]
fn a_level_with_no_ready_address_points_to_the_next_one_up() {
    let us = region("us", &[], &[web(&["192.0.2.2"], true)]);
    for uk in [
        region("uk", &["a"], &[web(&["192.0.2.1"], false)]),
        region("uk", &["a"], &[web(&["a host that does not resolve"], true)]),
        region("uk", &["a"], &[]),
        Exporter { is_up: false, ..region("uk", &["a"], &[web(&["192.0.2.1"], true)]) },
    ] {
        let expected =
            ["svc.a.uk CNAME svc.uk", "svc.uk CNAME svc", "svc.us A 192.0.2.2", "svc A 192.0.2.2"];
        assert_eq!(lines(&[uk, us.clone()]), expected);
    }
    assert_eq!(lines(&[Exporter { is_up: false, ..us }]), ["svc.us CNAME svc"]);
}

#[test]
fn a_name_has_one_target_even_where_a_zone_and_a_region_share_it() {
    let (edge, peered) =
        (region("edge", &["leeds"], &[]), region("leeds.edge", &[], &[web(&["192.0.2.1"], true)]));
    for both in [[edge.clone(), peered.clone()], [peered, edge]] {
        let expected = ["svc.edge CNAME svc", "svc.leeds.edge A 192.0.2.1", "svc A 192.0.2.1"];
        assert_eq!(lines(&both), expected);
    }
}

#[test]
fn what_cannot_be_a_name_is_left_out_and_costs_nothing_else() {
    let odd = ["x. IN NS evil.\n", "*", "web.a.svc", ""]
        .map(|name| Export { name: name.into(), ..web(&["192.0.2.9"], true) });
    let services = [&odd[..], &[web(&["192.0.2.1"], true)]].concat();
    let too_long = vec!["z".repeat(60); 4].join(".");
    let uk = region("uk", &["a b", "$INCLUDE", &too_long], &services);
    assert_eq!(lines(&[uk]), ["svc.uk A 192.0.2.1", "svc A 192.0.2.1"]);
}

#[test]
fn a_federations_label_goes_before_svc() {
    let naming = Naming { federation: "fed".parse().ok(), ..naming() };
    let global = naming.global(&("a".into(), "web".into())).unwrap();
    assert_eq!(global.as_str(), "web.a.fed.svc.x.test");
}

#[test]
fn past_the_limit_only_the_largest_regions_services_lose_names_and_keep_their_own() {
    let numbered = |index| Export { name: format!("s{index:04}"), ..web(&["192.0.2.9"], true) };
    let mut exporters = Vec::from_iter((0..196).map(|it| region(&format!("r{it}"), &[], &[])));
    exporters.push(region("big", &["a"], &Vec::from_iter((0..1001).map(numbered))));
    exporters.push(region("small", &[], &[web(&["192.0.2.1"], true)]));
    assert_eq!(room(&exporters), 1000);

    let records = naming().records(&exporters);
    let names = |name: &str| {
        Vec::from_iter(records[&("a".to_owned(), name.to_owned())].keys().map(Name::as_str))
    };
    assert_eq!((names("web").len(), names("s0998").len()), (200, 200));
    assert_eq!(names("s0999"), ["s0999.a.svc.big.x.test", "s0999.a.svc.x.test"]);

    exporters.push(region("huge", &[], &Vec::from_iter((2000..28_000).map(numbered))));
    let records = naming().records(&exporters);
    assert_eq!(records.len(), room(&exporters) + 25_000);
    assert!(records.contains_key(&("a".to_owned(), "s1000".to_owned())));
}
