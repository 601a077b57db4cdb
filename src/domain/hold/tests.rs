use super::*;
use crate::domain::access::Role;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// Four servers with 8 GPUs each, from second 100 to second 200.
fn hold(id: &str) -> Hold {
    let part = Part {
        region: "r".into(),
        flavor: "f".into(),
        flavor_name: "h100.x8".into(),
        servers: 4,
        gpus: [("H100".into(), 32)].into(),
        since: at(100),
        ..Part::default()
    };
    let (id, owner) = (id.to_owned(), "ann".to_owned());
    Hold { id, owner, expires: at(200), parts: vec![part], ..Hold::default() }
}

fn held(book: &Book, measured: i64, now: i64) -> u64 {
    held_in(book.live(at(now)), "r", at(measured)).iter().map(|it| it.servers).sum()
}

#[test]
fn a_hold_lasts_from_a_second_to_an_hour() {
    assert_eq!(parse_length("1h"), Ok(LONGEST));
    for text in ["61m", "500ms", "15", ""] {
        assert!(parse_length(text).unwrap_err().contains("1s to 1h"), "{text}");
    }
}

#[test]
fn only_new_running_servers_of_the_held_flavor_are_awaited() {
    let awaited = Sighting { flavor: "h100.x8".into(), launched: at(100), ..Sighting::default() };
    let servers = [
        Sighting { flavor: "cpu.small".into(), ..awaited.clone() },
        Sighting { launched: at(99), ..awaited.clone() },
        Sighting { ended: Some(at(101)), ..awaited.clone() },
        Sighting { elsewhere: Some("RegionTwo".into()), ..awaited.clone() },
        Sighting { is_offloaded: true, ..awaited.clone() },
        awaited,
    ];
    assert_eq!(hold("a").parts[0].count_among(&servers), 1);
}

#[test]
fn a_servers_room_stays_held_until_a_measurement_has_the_server() {
    let mut book = Book { holds: vec![hold("a")], ..Book::default() };
    for (count, time) in [(1, 110), (3, 120), (2, 130)] {
        book.holds[0].parts[0].note_arrivals(count, at(time));
    }
    assert_eq!(book.holds[0].parts[0].remaining(), 1);
    assert_eq!([105, 115, 135].map(|measured| held(&book, measured, 140)), [4, 3, 1]);
    assert_eq!(held(&book, 105, 200), 0);
}

#[test]
fn a_repeated_hold_replaces_the_first_and_keeps_its_arrivals() {
    let of_identity = |id| Hold { identity: Some("i".into()), ..hold(id) };
    let mut book = Book { holds: vec![of_identity("a"), hold("b")], ..Book::default() };
    book.holds[0].parts[0].note_arrivals(3, at(110));
    let (mut second, mut request) = (of_identity("c"), Request::default());
    second.parts[0] = second.parts[0].clone().continuing(book.holds[0].repeated_by(&request, "r"));
    assert_eq!(book.add(second, at(120)).unwrap().unwrap().id, "a");
    assert_eq!(held(&book, 120, 120), 4 + 1);

    request.current.insert("r".into(), 3);
    assert_eq!(book.holds[1].repeated_by(&request, "r"), None);
}

#[test]
fn servers_that_are_gone_no_longer_count_when_a_hold_is_replaced() {
    let mut part = hold("a").parts.remove(0);
    part.note_arrivals(3, at(110));
    assert_eq!(Hold { parts: vec![part.clone()], ..hold("a") }.only_appeared().parts[0].servers, 3);
    part.recount(&[], at(120));
    assert_eq!((part.remaining(), part.arrived_by(at(115))), (part.servers, 0));
}

#[test]
fn each_bound_refuses_only_what_it_covers_and_expired_holds_do_not_count() {
    let mut book = Book::default();
    let mut fill = |peer: Option<&str>, owner: &dyn Fn(usize) -> String| {
        let refusal = (0..).find_map(|number| {
            let id = format!("{peer:?} {}", book.holds.len());
            let next = Hold { owner: owner(number), peer: peer.map(Into::into), ..hold(&id) };
            book.add(next, at(100)).err()
        });
        (book.holds.len(), refusal.unwrap().split(' ').nth(1).unwrap().to_owned())
    };
    assert_eq!(fill(None, &|_| "ann".into()), (32, "caller".into()));
    assert_eq!(fill(Some("hub"), &|_| "ann".into()), (64, "caller".into()));
    assert_eq!(fill(Some("hub"), &|it| it.to_string()), (160, "hub".into()));
    assert_eq!(fill(None, &|it| it.to_string()), (512, "keeps".into()));
    assert_eq!(book.add(hold("late"), at(200)), Ok(None));
    assert_eq!(book.holds.len(), 1);
}

#[test]
fn a_hold_counts_with_what_its_identity_already_ran_until_it_is_met() {
    let mut book = Book { holds: vec![hold("a"), hold("b")], ..Book::default() };
    book.holds.iter_mut().for_each(|it| it.organization = Some("acme".into()));
    book.holds[0].parts[0].gpus_before = [("H100".into(), 8)].into();
    book.holds[1].peer = Some("hub".into());
    let takes = |book: &Book| {
        Vec::from_iter(book.allotments("acme", at(100)).iter().map(|it| it.takes(None)))
    };
    assert_eq!(takes(&book), [40]);
    book.holds[0].parts[0].note_arrivals(4, at(110));
    assert_eq!(takes(&book), [0; 0]);
}

#[test]
fn a_hold_is_its_owners_or_its_organizations_and_never_a_namesakes() {
    let ann = Caller { role: Some(Role::Provisioner), ..Caller::admin("ann") };
    let bob = Caller { name: "bob".into(), provisions_for: ["acme".into()].into(), ..ann.clone() };
    let callers = [ann, bob, Caller::through("hub", "ann", true), Caller::admin("root")];
    let managers = |hold: Hold| callers.each_ref().map(|caller| hold.is_managed_by(caller));
    assert_eq!(managers(hold("a")), [true, false, false, true]);
    let of_acme = Hold { organization: Some("acme".into()), ..hold("a") };
    assert_eq!(managers(of_acme), [false, true, false, true]);
}
