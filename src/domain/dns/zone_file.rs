//! Records as a zone file of RFC 1035.

use super::{Naming, Records, TTL_SECONDS, Target};

/// The SOA's times in seconds: refresh, retry, expire, and how long an absence is cached.
const TIMERS: &str = "60 30 604800 30";

/// A server takes a file as new only if `serial` has grown.
pub fn zone_file<'a>(
    Naming { domain, nameservers, .. }: &Naming,
    services: impl IntoIterator<Item = &'a Records>,
    serial: u32,
) -> String {
    let line = |name, kind, value: &str| format!("{name}. {TTL_SECONDS} IN {kind} {value}\n");
    let primary = nameservers.first().unwrap_or(domain);
    let mut text =
        line(domain, "SOA", &format!("{primary}. hostmaster.{domain}. {serial} {TIMERS}"));
    text.extend(nameservers.iter().map(|server| line(domain, "NS", &format!("{server}."))));
    for (name, target) in services.into_iter().flatten() {
        let end = if matches!(target, Target::Alias(_)) { "." } else { "" };
        for (kind, values) in target.by_type() {
            text.extend(values.iter().map(|value| line(name, kind, &format!("{value}{end}"))));
        }
    }
    text
}
