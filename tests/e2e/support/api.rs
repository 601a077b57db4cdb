//! A JSON client, for the daemon and for the lab.

use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder};

use super::{Value, assert_contains, text};

#[derive(Clone)]
pub struct Api {
    pub client: Client,
    pub base: String,
    headers: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: Vec<u8>,
    pub json: Value,
}

impl Api {
    pub fn new(base: impl Into<String>) -> Self {
        // With no system roots to load, a client is cheap to make.
        let client = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { client, base: base.into(), headers: Vec::new() }
    }

    /// The same, trusting only the CA in `pem`.
    pub fn trusting(&self, pem: &str) -> Self {
        let roots = reqwest::Certificate::from_pem_bundle(pem.as_bytes()).unwrap();
        Self {
            client: Client::builder().no_proxy().tls_certs_only(roots).build().unwrap(),
            ..self.clone()
        }
    }

    pub fn with(&self, name: &'static str, value: &str) -> Self {
        let mut api = self.clone();
        api.headers.retain(|(other, _)| *other != name);
        api.headers.push((name, value.to_owned()));
        api
    }

    pub fn with_token(&self, token: &str) -> Self {
        self.with("authorization", &format!("Bearer {token}"))
    }

    pub fn with_key(&self, key: &str) -> Self {
        self.with("idempotency-key", key)
    }

    pub fn under(&self, path: &str) -> Self {
        Self { base: format!("{}{path}", self.base), ..self.clone() }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.base));
        self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value))
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path)).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::DELETE, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        let request = self.request(Method::PUT, path);
        Reply::to(if body.is_null() { request } else { request.json(&body) }).await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::PATCH, path).json(&body)).await
    }

    /// Creates an OpenStack resource, and returns its ID.
    pub async fn create(&self, path: &str, kind: &str, fields: Value) -> String {
        text(&self.post(path, serde_json::json!({kind: fields})).await.ok()[kind]["id"])
    }

    /// The array under `key` in an OpenStack listing.
    pub async fn list(&self, path: &str, key: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path).await.ok()[key].take()).unwrap()
    }
}

impl Reply {
    /// A broken connection has the status 0.
    pub async fn to(request: RequestBuilder) -> Self {
        let (status, headers, bytes) = match request.send().await {
            Ok(reply) => (reply.status().as_u16(), reply.headers().clone(), reply.bytes().await),
            Err(error) => (0, HeaderMap::new(), Ok(format!("{error:?}").into())),
        };
        let bytes = bytes.unwrap_or_default().to_vec();
        Self { status, headers, json: serde_json::from_slice(&bytes).unwrap_or_default(), bytes }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_else(|| panic!("no {name} header")).to_str().unwrap()
    }

    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.status)
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.is_ok(), "{} {}", self.status, self.text());
        self.json
    }

    /// Asserts a failure in the API's own shape, whose description has `part`.
    #[track_caller]
    pub fn fails(&self, status: u16, part: &str) {
        assert_eq!(self.status, status, "{}", self.text());
        let code = match status {
            400 | 413 | 414 => "invalid_request",
            401 => "access_denied",
            403 => "forbidden",
            404 => "not_found",
            405 => "method_not_allowed",
            409 => "conflict",
            415 => "unsupported_media_type",
            429 | 503 => "temporarily_unavailable",
            _ => "server_error",
        };
        assert_eq!(self.json["error"], code);
        assert_eq!(self.headers.contains_key("retry-after"), matches!(status, 429 | 503));
        assert_contains(&text(&self.json["error_description"]), part);
    }
}

/// The names in one of the daemon's listings, in order.
pub fn names(listing: &Value) -> Vec<String> {
    listing.as_array().unwrap().iter().map(|item| text(&item["metadata"]["name"])).collect()
}
