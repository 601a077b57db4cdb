//! Reaching another regiond at its endpoint.

use secrecy::SecretString;
use tower::BoxError;

use crate::domain::peer::Route;
use crate::domain::text::root_cause;
use crate::support::http::{self, Proxy, Server};
use crate::support::tls::{self, Roots};

/// It makes no call.
pub fn server(route: &Route, token: &SecretString) -> Result<Server, String> {
    let roots = match (&route.ca_bundle, route.endpoint.scheme()) {
        (Some(pem), _) => Roots::Only(pem),
        (None, "http") => Roots::Only(""),
        (None, _) => Roots::SystemAnd(""),
    };
    let proxy = route.proxy.clone().map(|url| Proxy { url, headers: Default::default() });
    let open = || -> Result<Server, BoxError> {
        let client = http::client(tls::client_config(roots, None)?, None, proxy)?;
        Server::new(client, &route.endpoint, token)
    };
    open().map_err(|error| format!("TLS cannot be set up: {}", root_cause(&*error)))
}

/// Goes on from "the site" or "the hub". `kind` is that of the resource which names it.
pub fn unreachable(error: &(dyn std::error::Error + 'static), kind: &str) -> String {
    let fix = match tls::cause_of(error) {
        Some(rustls::Error::InvalidCertificate(_)) => {
            format!("; if it has a private CA, give that as the {kind}'s caBundle")
        }
        _ => String::new(),
    };
    format!("cannot be reached: {}{fix}", root_cause(error))
}
