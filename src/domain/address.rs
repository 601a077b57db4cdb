//! Which address of a cluster's API a client should use, and where a client is.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub const MAX_SERVER_ADDRESSES: usize = 64;

/// Where a cluster's API is, for each client's network.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServerAddresses {
    pub by_network: Vec<ServerAddress>,
    /// For a client in none of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub otherwise: Option<String>,
}

/// The URL for the clients of one network.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ServerAddress {
    #[schema(value_type = String)]
    pub network: IpNet,
    pub url: String,
}

impl ServerAddresses {
    pub fn is_empty(&self) -> bool {
        self.by_network.is_empty()
    }

    pub fn for_client(&self, client: Option<IpAddr>) -> Option<&str> {
        let is_inside =
            |entry: &ServerAddress| client.is_some_and(|it| entry.network.contains(&it));
        self.longest_match(is_inside).or(self.otherwise.as_deref())
    }

    /// For a machine with these addresses. Every machine has loopback and link-local ones, so they
    /// do not put it in a network that holds others too, such as `::/0`.
    pub fn for_machine(&self, own: &[IpAddr]) -> Option<&str> {
        let is_inside = |entry: &ServerAddress| {
            let counts = |address: IpAddr| !is_local(address) || is_local(entry.network.network());
            own.iter().any(|address| entry.network.contains(address) && counts(*address))
        };
        self.longest_match(is_inside)
    }

    /// Of equals, the first.
    fn longest_match(&self, is_inside: impl Fn(&ServerAddress) -> bool) -> Option<&str> {
        let matches = self.by_network.iter().rev().filter(|entry| is_inside(entry));
        matches.max_by_key(|entry| entry.network.prefix_len()).map(|entry| entry.url.as_str())
    }
}

fn is_local(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_loopback() || address.is_link_local(),
        IpAddr::V6(address) => address.is_loopback() || address.is_unicast_link_local(),
    }
}

/// Reads a CIDR. An address stands for itself alone.
pub fn parse_network(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    network.map(|it: IpNet| it.trunc()).map_err(|_| "must be like 10.0.0.0/8 or 2001:db8::/32")
}

/// The nearest party that is no trusted proxy. `hops` are what the forwarding header lists, and
/// whoever is further away may have made them up. `None` if a trusted proxy names no address.
pub fn client_address(nearest: IpAddr, hops: &[&str], trusted: &[IpNet]) -> Option<IpAddr> {
    let mut client = nearest.to_canonical();
    for hop in hops.iter().rev() {
        if !trusted.iter().any(|network| network.contains(&client)) {
            break;
        }
        let hop = hop.trim().trim_matches('"');
        let with_port = hop.parse::<SocketAddr>().map(|socket| socket.ip());
        client = with_port.or_else(|_| hop.trim_matches(['[', ']']).parse()).ok()?.to_canonical();
    }
    Some(client)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each network's URL is its own text.
    fn table(networks: &[&str]) -> ServerAddresses {
        let entry = |text: &&str| ServerAddress {
            network: parse_network(text).unwrap(),
            url: (*text).into(),
        };
        ServerAddresses { by_network: networks.iter().map(entry).collect(), otherwise: None }
    }

    #[test]
    fn the_longest_match_wins_in_either_family_and_in_any_order() {
        let mut networks = ["0.0.0.0/0", "10.0.0.0/8", "10.1.2.3/16", "fd00::/8", "fd00:1::/32"];
        for _ in 0..2 {
            networks.reverse();
            for (client, expected) in [
                ("192.0.2.1", Some("0.0.0.0/0")),
                ("10.2.0.1", Some("10.0.0.0/8")),
                ("10.1.0.1", Some("10.1.2.3/16")),
                ("fd00:1::1", Some("fd00:1::/32")),
                ("fd01::1", Some("fd00::/8")),
                ("2001:db8::1", None),
            ] {
                assert_eq!(table(&networks).for_client(client.parse().ok()), expected, "{client}");
            }
        }
        assert_eq!(table(&networks).for_client(None), None);
    }

    #[test]
    fn a_machine_with_only_local_ipv6_addresses_is_not_on_the_ipv6_internet() {
        let own = ["::1", "fe80::1", "127.0.0.1", "10.0.0.5"].map(|it| it.parse().unwrap());
        assert_eq!(table(&["::/0", "0.0.0.0/0"]).for_machine(&own), Some("0.0.0.0/0"));
        assert_eq!(table(&["::/0"]).for_machine(&own), None);
        assert_eq!(table(&["0.0.0.0/0", "127.0.0.0/8"]).for_machine(&own), Some("127.0.0.0/8"));
    }

    #[test]
    fn only_what_trusted_proxies_say_counts() {
        let trusted = [parse_network("10.0.0.0/8").unwrap()];
        for (nearest, hops, expected) in [
            ("192.0.2.1", &["10.0.0.1"][..], Some("192.0.2.1")),
            ("::ffff:10.0.0.1", &["192.0.2.1"], Some("192.0.2.1")),
            ("10.0.0.1", &["made up", "10.9.9.9", " 192.0.2.1:80", "10.0.0.2"], Some("192.0.2.1")),
            ("10.0.0.1", &["\"[2001:db8::1]:443\""], Some("2001:db8::1")),
            ("10.0.0.1", &["192.0.2.1", "unknown"], None),
            ("10.0.0.1", &[], Some("10.0.0.1")),
        ] {
            let client = client_address(nearest.parse().unwrap(), hops, &trusted);
            assert_eq!(client, expected.map(|it| it.parse().unwrap()), "{nearest} {hops:?}");
        }
    }
}
