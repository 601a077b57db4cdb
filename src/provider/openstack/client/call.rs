//! One call to a service: what is sent, and what comes back.

use bytes::Bytes;
use jiff::Timestamp;
use reqwest::header::HeaderMap;
use reqwest::{Method, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use url::Url;

use crate::domain::text::excerpt;
use crate::ports::CloudError;
use crate::support::bounded::json_weight;

/// The memory that one reply may take once parsed.
const HEAVIEST_REPLY: usize = 128 << 20;

/// The services that we call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::EnumCount)]
#[strum(serialize_all = "lowercase")]
pub enum Service {
    Keystone,
    Nova,
    Glance,
    Neutron,
    Cinder,
    Octavia,
    Placement,
    Swift,
    Manila,
    Barbican,
    Designate,
    Heat,
}

/// A request, apart from its endpoint and token.
#[derive(Clone)]
pub struct Call {
    pub service: Service,
    pub method: Method,
    pub body: Option<Value>,
    /// Whether sending it twice does no more than sending it once.
    pub repeatable: bool,
    /// Where it goes, if not to the Region's own endpoint.
    pub endpoint: Option<Url>,
    /// The microversion, if not the service's usual one.
    pub version: Option<&'static str>,
    path: Vec<String>,
    query: Vec<(&'static str, String)>,
    secret: Option<SecretString>,
}

impl Service {
    pub fn get(self, path: &[&str]) -> Call {
        self.call(Method::GET, path, None)
    }

    pub fn delete(self, path: &[&str]) -> Call {
        self.call(Method::DELETE, path, None)
    }

    pub fn put(self, path: &[&str], body: impl Into<Option<Value>>) -> Call {
        self.call(Method::PUT, path, body.into())
    }

    pub fn patch(self, path: &[&str], body: Value) -> Call {
        self.call(Method::PATCH, path, Some(body))
    }

    /// Not repeated, unless marked [`Call::repeatable`].
    pub fn post(self, path: &[&str], body: Value) -> Call {
        Call { repeatable: false, ..self.call(Method::POST, path, Some(body)) }
    }

    fn call(self, method: Method, path: &[&str], body: Option<Value>) -> Call {
        let path = path.iter().map(|&segment| segment.to_owned()).collect();
        Call {
            service: self,
            method,
            body,
            repeatable: true,
            endpoint: None,
            version: None,
            path,
            query: vec![],
            secret: None,
        }
    }
}

impl Call {
    pub fn query(mut self, name: &'static str, value: &str) -> Self {
        self.query.push((name, value.to_owned()));
        self
    }

    pub fn repeatable(self) -> Self {
        Self { repeatable: true, ..self }
    }

    pub fn at(self, endpoint: &Url) -> Self {
        Self { endpoint: Some(endpoint.clone()), ..self }
    }

    pub fn version(self, version: &'static str) -> Self {
        Self { version: Some(version), ..self }
    }

    /// Notes a password in the body, so that an error that echoes it can be cleaned.
    pub fn carrying(self, secret: &SecretString) -> Self {
        Self { secret: Some(secret.clone()), ..self }
    }

    pub fn url(&self, endpoint: &Url) -> Url {
        let mut url = endpoint.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(&self.path);
        }
        if !self.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&self.query);
        }
        url
    }

    /// A failure with no status to act on.
    pub fn unavailable(&self, what: &str) -> Error {
        CloudError::Unavailable(format!("{self} {what}")).into()
    }

    /// The failure that `reply` stands for, with the service's own words.
    pub fn failure(&self, reply: &Reply, token: Option<&SecretString>) -> Error {
        let body = self.json(reply).unwrap_or_default();
        // Glance puts `message` at the top; the others nest it under a key that varies.
        let nested = body.as_object().into_iter().flat_map(|fields| fields.values());
        let mut places = std::iter::once(&body).chain(nested);
        let said = places.find_map(|it| it["message"].as_str().or(it["faultstring"].as_str()));
        let mut said = said.unwrap_or_default().replace("<br />", " ");
        for secret in self.secret.iter().chain(token) {
            said = said.replace(secret.expose_secret(), "***");
        }

        let status = reply.status;
        let message = match excerpt(&said).trim_end_matches('.') {
            "" if status.is_redirection() => format!(
                "{self} answered {status}; tokens do not follow redirects to another origin, \
                 so correct the endpoint"
            ),
            "" => format!("{self} answered {status}"),
            said => format!("{self} answered {status}: {said}"),
        };
        let cause = match status.as_u16() {
            401 | 403 => CloudError::Denied(message),
            _ if reply.is_transient() => CloudError::Unavailable(message),
            _ => CloudError::Refused(message),
        };
        Error { status: Some(status), cause }
    }

    /// Reads the object under `key` in a reply.
    pub fn decode<T: DeserializeOwned>(&self, reply: &Reply, key: &str) -> Result<T, Error> {
        self.decode_value(self.json(reply)?.get_mut(key).map(Value::take).unwrap_or_default(), key)
    }

    /// Serde's own message is left out, since it quotes values and a reply may hold a secret.
    pub fn decode_value<T: DeserializeOwned>(&self, value: Value, key: &str) -> Result<T, Error> {
        serde_path_to_error::deserialize(value).map_err(|error| {
            let place = excerpt(format!("{key}.{}", error.path()).trim_end_matches('.'));
            self.unavailable(&format!("gave a reply with no usable {place}; check the endpoint"))
        })
    }

    pub fn json(&self, reply: &Reply) -> Result<Value, Error> {
        self.outline(reply)
    }

    /// A reply as a type that may leave its parts as text, for [`Call::part`].
    pub fn outline<'a, T: Deserialize<'a>>(&self, reply: &'a Reply) -> Result<T, Error> {
        if json_weight(&reply.body) > HEAVIEST_REPLY {
            return Err(self.unavailable("gave a reply with too many parts; check the endpoint"));
        }
        serde_json::from_slice(&reply.body).map_err(|_| self.not_json())
    }

    pub fn part(&self, text: &RawValue) -> Result<Value, Error> {
        serde_json::from_str(text.get()).map_err(|_| self.not_json())
    }

    fn not_json(&self) -> Error {
        self.unavailable("gave a reply that is not JSON; check the endpoint")
    }
}

impl std::fmt::Display for Call {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} {} /{}", self.service, self.method, self.path.join("/"))
    }
}

/// A whole reply. It has no `Debug`, as it may hold a token or a credential.
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    /// Whether the same call may fare better later.
    pub fn is_transient(&self) -> bool {
        self.status.is_server_error() || matches!(self.status.as_u16(), 408 | 429)
    }
}

/// A failed call.
#[derive(Clone, Debug)]
pub struct Error {
    /// The status of this very call; never that of a login made on its behalf.
    status: Option<StatusCode>,
    cause: CloudError,
}

impl Error {
    pub fn is(&self, status: u16) -> bool {
        self.status.is_some_and(|actual| actual == status)
    }

    /// Adds what to do, if the status is `status`.
    pub fn advise(self, status: u16, fix: &str) -> Self {
        if self.is(status) { Self { cause: self.cause.advise(fix), ..self } } else { self }
    }
}

impl From<CloudError> for Error {
    fn from(cause: CloudError) -> Self {
        Self { status: None, cause }
    }
}

impl From<Error> for CloudError {
    fn from(error: Error) -> Self {
        error.cause
    }
}

/// Lets an expected status through.
pub trait Tolerate<T> {
    /// Turns a failure with `status` into `None`.
    fn tolerate(self, status: u16) -> Result<Option<T>, Error>;
}

impl<T> Tolerate<T> for Result<T, Error> {
    fn tolerate(self, status: u16) -> Result<Option<T>, Error> {
        match self {
            Err(error) if error.is(status) => Ok(None),
            other => other.map(Some),
        }
    }
}

/// Services give times in UTC, with or without saying so.
pub fn parse_time(text: &str) -> Option<Timestamp> {
    text.parse().ok().or_else(|| format!("{text}Z").parse().ok())
}

/// The two fields that most resources share.
#[derive(Debug, Deserialize)]
pub struct Named {
    pub id: String,
    pub name: Option<String>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn reply(status: u16, body: &str) -> Reply {
        let status = StatusCode::from_u16(status).unwrap();
        Reply { status, headers: HeaderMap::new(), body: body.to_owned().into() }
    }

    #[test]
    fn every_services_error_shape_gives_its_message() {
        let call = Service::Nova.get(&["x"]);
        for (body, said) in [
            (r#"{"error": {"code": 400, "message": "No."}}"#, ": No"),
            (r#"{"badRequest": {"message": "No"}}"#, ": No"),
            (r#"{"NeutronError": {"type": "T", "message": "No"}}"#, ": No"),
            (r#"{"message": "No.<br /><br />\n", "code": "400 Bad Request"}"#, ": No"),
            (r#"{"faultstring": "No"}"#, ": No"),
            ("<html>No</html>", ""),
        ] {
            let expected = format!("Nova GET /x answered 400 Bad Request{said}");
            assert_eq!(call.failure(&reply(400, body), None).cause, CloudError::Refused(expected));
        }
    }

    #[test]
    fn secrets_that_a_cloud_echoes_stay_out_of_errors() {
        let call = Service::Keystone.post(&["users"], json!({})).carrying(&"pass word".into());
        let echo = reply(400, r#"{"error": {"message": "pass word and t0ken are bad"}}"#);
        let error = call.failure(&echo, Some(&"t0ken".into())).cause.to_string();
        assert!(error.ends_with("*** and *** are bad"), "{error}");

        let misshapen = reply(201, r#"{"count": "s3cret"}"#);
        let error = call.decode::<u32>(&misshapen, "count").unwrap_err().cause.to_string();
        assert!(error.contains("no usable count") && !error.contains("s3cret"), "{error}");
    }

    #[test]
    fn ids_cannot_escape_their_place_in_a_url() {
        let url = Service::Nova.get(&["flavors", "a b/../?c"]).query("marker", "a&b");
        let url = url.url(&"https://n.example/v2.1/".parse().unwrap());
        assert_eq!(url.as_str(), "https://n.example/v2.1/flavors/a%20b%2F..%2F%3Fc?marker=a%26b");
    }
}
