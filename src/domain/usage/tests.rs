use super::*;
use crate::domain::units::later;

fn at(hour: u64) -> Timestamp {
    later(Timestamp::UNIX_EPOCH, Duration::from_hours(hour))
}

/// The flavor is named for its number of GPUs.
fn seen(gpus: u32, launched: u64) -> Sighting {
    Sighting {
        id: "s".into(),
        flavor: gpus.to_string(),
        launched: at(launched),
        ..Sighting::default()
    }
}

fn read(server: &mut Server, seen: &Sighting, log: &[(&str, u64)], after_gap: bool) {
    let action = |&(name, hour): &(&str, u64)| Action {
        name: name.into(),
        started: at(hour),
        finished: at(hour),
    };
    let history = server
        .needs_history(seen, after_gap)
        .then(|| History::of(log.iter().map(action).collect()));
    let gpus = FlavorGpus { count: seen.flavor.parse().unwrap(), model: Some("H100".into()) };
    server.note(seen, Some(gpus), history, at(999));
}

/// Hours of servers, of GPUs, and of servers whose GPUs are not known.
fn hours(ledger: &Ledger, now: u64) -> [i64; 3] {
    let mut sums = [0.0; 3];
    ledger.each_span(at(now), |Span { period, servers, gpus, uncounted, .. }| {
        for (sum, amount) in sums.iter_mut().zip([servers, gpus, uncounted]) {
            *sum += amount * (period.1 - period.0) as f64 / 3.6e6;
        }
    });
    sums.map(|sum| sum.round() as i64)
}

fn ledger(server: &Server) -> Ledger {
    Ledger { servers: vec![server.clone()], ..Ledger::default() }
}

#[test]
fn what_came_before_a_resize_a_shelving_or_a_rebuild_is_kept() {
    let log = [("create", 0), ("resize", 10), ("shelve", 20), ("unshelve", 30), ("rebuild", 35)];
    let mut server = Server::new(&seen(1, 0));
    read(&mut server, &seen(1, 0), &log[..1], false);
    read(&mut server, &seen(4, 10), &log[..2], false);
    assert_eq!(ledger(&server).gpus_in_use(), [("H100".into(), 4)].into());
    let mut unwatched = server.clone();

    read(&mut server, &Sighting { is_offloaded: true, ..seen(4, 10) }, &log[..3], false);
    assert_eq!(ledger(&server).gpus_in_use(), GpuCounts::new());
    assert_eq!(hours(&ledger(&server), 25), [25, 50, 0]);
    let last = Sighting { ended: Some(at(40)), ..seen(4, 35) };
    for server in [&mut server, &mut unwatched] {
        read(server, &last, &log, false);
        assert_eq!(hours(&ledger(server), 99), [40, 90, 0]);
    }
}

#[test]
fn a_plain_boot_or_deletion_needs_no_history_and_a_repeated_reading_changes_nothing() {
    let (boot, deletion) = (seen(1, 0), Sighting { ended: Some(at(1)), ..seen(1, 0) });
    let mut server = Server::new(&boot);
    for seen in [&boot, &deletion] {
        assert!(!server.needs_history(seen, false) && server.needs_history(seen, true));
        read(&mut server, seen, &[], false);
        let before = server.clone();
        assert!(!server.needs_history(seen, true));
        read(&mut server, seen, &[], true);
        assert_eq!(server, before);
    }
}

#[test]
fn a_flavor_that_was_never_seen_is_uncounted_rather_than_free() {
    let mut server = Server::new(&seen(2, 10));
    read(&mut server, &seen(2, 10), &[("create", 0), ("resize", 10)], true);
    assert_eq!(hours(&ledger(&server), 15), [15, 10, 10]);
    let there_and_back = [("create", 0), ("resize", 10), ("resize", 20), ("revertResize", 25)];
    read(&mut server, &seen(2, 25), &there_and_back, false);
    assert_eq!(hours(&ledger(&server), 30), [30, 30, 15]);
}

#[test]
fn nothing_is_counted_past_the_last_reading_while_nova_cannot_be_read() {
    let mut server = Server::new(&seen(1, 0));
    read(&mut server, &seen(1, 0), &[], false);
    let mut ledger = Ledger { read: at(5), problem: Some("down".into()), ..ledger(&server) };
    assert_eq!(hours(&ledger, 9), [5, 5, 0]);
    ledger.close(at(9));
    assert_eq!(hours(&ledger, 99), [5, 5, 0]);
}

#[test]
fn summing_up_old_servers_keeps_the_totals() {
    let mut ledger = Ledger { created: at(3), read: at(700), ..Ledger::default() };
    for number in 3..690 {
        let seen = Sighting { ended: Some(at(number + 7)), ..seen(2, number) };
        let mut server = Server::new(&seen);
        read(&mut server, &seen, &[], false);
        ledger.servers.push(server);
    }
    let before = hours(&ledger, 700);
    ledger.compact(at(0));
    assert_eq!((ledger.servers.len(), hours(&ledger, 700)), (DELETED_SERVERS, before));
    ledger.compact(at(698));
    assert!(ledger.servers.is_empty() && ledger.days.is_empty());
}

#[test]
fn usage_from_before_an_assignment_stays_where_it_was() {
    let record = Identity { organization: Some("a".into()), ..Identity::default() };
    let mut ledger = Ledger::new(&record);
    let moved = Identity { organization: Some("b".into()), assigned: Some(at(24)), ..record };
    ledger.follow(&moved);
    ledger.follow(&moved);
    assert_eq!(
        Vec::from_iter(ledger.tenures()),
        [(Some("a"), (0, DAY)), (Some("b"), (DAY, i64::MAX))]
    );
}

#[test]
fn format_1_stays_readable() {
    let stored = r#"{"identity": "i", "name": "n", "region": "r", "owner": "o", "peer": null,
        "created": "1970-01-01T00:00:00Z", "read": "1970-01-03T00:00:00Z", "problem": null, "closed": true,
        "memberships": [{"since": "1970-01-01T00:00:00Z", "organization": "acme"}],
        "servers": [{"id": "s", "launched": "1970-01-02T00:00:00Z", "ended": "1970-01-02T10:00:00Z",
            "sizes": [{"since": "1970-01-02T00:00:00Z", "flavor": "f", "gpus": {"count": 2, "model": "H100"}}],
            "shelvings": [{"start": "1970-01-02T09:00:00Z", "end": null}]}],
        "days": [{"number": 0, "model": "H100", "servers": 0.5, "gpus": 1.0, "uncounted": 0.0}]}"#;
    assert_eq!(hours(&serde_json::from_str(stored).unwrap(), 99), [22, 42, 0]);
}
