use super::Class::*;
use super::*;

const FORCE: Consent = Consent { force: true, purge: false, abandon: false };
const PURGE: Consent = Consent { force: false, purge: true, abandon: false };
const ABANDON: Consent = Consent { force: false, purge: false, abandon: true };

/// Its ID is also its kind.
fn resource(id: &str, class: Class) -> Resource {
    let item = Item { kind: id.into(), id: id.into(), name: "n".into(), region: "r".into() };
    Resource { item, class, obstacle: None, needs: Vec::new(), serves: Vec::new() }
}

fn stuck(id: &str, class: Class, cleared_by: Option<Holder>) -> Resource {
    Resource {
        obstacle: Some(Obstacle { reason: "ask".into(), cleared_by }),
        ..resource(id, class)
    }
}

/// The IDs of what blocks, what goes and what is abandoned.
fn sorted(survey: &[Resource], consent: Consent) -> [String; 3] {
    let Report { blockers, removes, abandons } = decide(survey, consent, &[]);
    let blockers = blockers.into_iter().map(|blocker| blocker.item).collect();
    [blockers, removes, abandons]
        .map(|items: Vec<Item>| items.into_iter().map(|it| it.id).collect::<Vec<_>>().join(" "))
}

#[test]
fn each_class_goes_only_with_the_consent_that_it_needs() {
    let survey =
        [resource("server", Workload), resource("volume", Data), resource("net", Plumbing)];
    assert_eq!(sorted(&survey, Consent::default()), ["server volume", "net", ""]);
    assert_eq!(sorted(&survey, FORCE), ["volume", "server net", ""]);
    assert_eq!(sorted(&survey, PURGE), ["", "server volume net", ""]);
    assert_eq!(sorted(&survey, FORCE.or(ABANDON)), ["", "server net", "volume"]);
}

#[test]
fn an_obstacle_blocks_even_a_purge_unless_its_holder_goes_too() {
    let survey = [
        resource("server", Workload),
        stuck("image", Data, None),
        stuck("own", Plumbing, Some(Holder::Ids(vec!["server".into()]))),
        stuck("stale", Plumbing, Some(Holder::Ids(vec!["server".into(), "gone".into()]))),
        stuck("helper", Untouchable, Some(Holder::AnyOfKind("server"))),
        stuck("foreign", Untouchable, Some(Holder::AnyOfKind("load_balancer"))),
    ];
    assert_eq!(sorted(&survey, FORCE.or(PURGE)), ["image stale foreign", "server own", ""]);
}

#[test]
fn what_is_abandoned_keeps_all_that_it_depends_on_and_nothing_else() {
    let linked = |id, needs: &[&str], serves: &[&str]| Resource {
        needs: needs.iter().map(|it| it.to_string()).collect(),
        serves: serves.iter().map(|it| it.to_string()).collect(),
        ..resource(id, Plumbing)
    };
    let survey = [
        resource("server", Workload),
        linked("port", &["net", "unlisted"], &["server"]),
        linked("idle", &["net"], &[]),
        stuck("helper", Untouchable, Some(Holder::AnyOfKind("server"))),
        linked("rule", &[], &["unlisted"]),
        linked("net", &["port"], &[]),
    ];
    assert_eq!(sorted(&survey, ABANDON), ["", "idle", "server port helper rule net"]);
}

#[test]
fn a_resumed_deletion_abandons_only_what_was_named() {
    let survey = [stuck("named", Data, None), stuck("new", Unlisted, None)];
    let report = decide(&survey, PURGE, &[survey[0].item.clone()]);
    assert_eq!(report.abandons, [survey[0].item.clone()]);
    assert_eq!(report.blockers[0].item, survey[1].item);
}

#[test]
fn a_long_list_of_one_sort_does_not_hide_another() {
    let mut survey = vec![resource("server", Workload); 500];
    survey.push(stuck("image", Data, None));
    let text = explain(&decide(&survey, Consent::default(), &[]).blockers);
    let end = r#"and 480 more: delete these first, or pass ?force=true; and by image "n" (image) in r: ask"#;
    assert!(text.ends_with(end), "{text}");
}
