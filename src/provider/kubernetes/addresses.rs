//! `serverAddressByClientCIDRs`: its check, and the address that this machine should use.

use serde::Deserialize;
use serde_json::Value;

use crate::domain::address::{MAX_SERVER_ADDRESSES, ServerAddress, ServerAddresses, parse_network};
use crate::manifest::kubernetes::ServerAddressByClientCidr;
use crate::manifest::urls;

const FIELD: &str = "serverAddressByClientCIDRs";

/// `otherwise` is for the clients that no entry covers. An error starts with the field's name.
pub fn check(
    entries: &[ServerAddressByClientCidr],
    otherwise: Option<String>,
) -> Result<ServerAddresses, String> {
    if entries.len() > MAX_SERVER_ADDRESSES {
        return Err(format!("{FIELD} can have at most {MAX_SERVER_ADDRESSES} entries"));
    }
    let mut by_network: Vec<ServerAddress> = Vec::new();
    for (index, entry) in entries.iter().enumerate() {
        let network = parse_network(&entry.client_cidr)
            .map_err(|error| format!("{FIELD}[{index}].clientCIDR {error}"))?;
        let url = urls::api_server(&entry.server_address)
            .map_err(|error| format!("{FIELD}[{index}].serverAddress {error}"))?;
        if by_network.iter().any(|earlier| earlier.network == network) {
            return Err(format!("{FIELD}[{index}].clientCIDR repeats {network}; remove one"));
        }
        by_network.push(ServerAddress { network, url: urls::plain(&url) });
    }
    Ok(ServerAddresses { by_network, otherwise: otherwise.filter(|_| !entries.is_empty()) })
}

/// The URL for this machine's networks, if `section` lists one. An error goes on from a Secret's name.
pub fn own(section: &Value) -> Result<Option<String>, String> {
    let entries = Option::<Vec<ServerAddressByClientCidr>>::deserialize(&section[FIELD]).ok();
    let addresses = entries.and_then(|entries| check(&entries.unwrap_or_default(), None).ok());
    let addresses = addresses.ok_or(format!("waits for a valid {FIELD}"))?;
    if addresses.is_empty() {
        return Ok(None);
    }
    let interfaces = if_addrs::get_if_addrs()
        .map_err(|error| format!("waits for this machine's addresses, for {FIELD}: {error}"))?;
    let own = Vec::from_iter(interfaces.iter().map(if_addrs::Interface::ip));
    Ok(addresses.for_machine(&own).map(str::to_owned))
}
