//! What a site and a hub say to each other about a tunnel, apart from the requests that it carries.

/// Where a site asks for one, as a WebSocket.
pub const PATH: &str = "/api/v1/tunnel";
/// The WebSocket's subprotocol.
pub const PROTOCOL: &str = "regiond-tunnel.v1";
/// The request's header with the name of the site's Hub.
pub const HUB_HEADER: &str = "regiond-hub";
/// The request's header that lists the hub's replicas to which the site has a tunnel. One that finds
/// itself there answers 204.
pub const CONNECTED_HEADER: &str = "regiond-connected";
/// The reply's header with the ID of the replica.
pub const REPLICA_HEADER: &str = "regiond-replica";
/// A site's state once it is stopping. A hub's state is the list of its replicas.
pub const LEAVING: &str = "leaving";
/// What stands between the IDs in a list of replicas.
pub const SEPARATOR: &str = ",";
