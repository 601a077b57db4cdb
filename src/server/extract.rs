//! Extractors whose refusals are the API's own errors.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use bytes::BytesMut;
use futures::StreamExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use super::Error;
use crate::domain::text::{decode_text, excerpt};

const LARGEST_BODY: usize = 512 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
/// Usual bodies need no turn, so large ones that arrive slowly cannot keep them out.
const SMALL_BODY: usize = 16 << 10;

static LARGE_BODIES: Semaphore = Semaphore::const_new(64);

/// A route's path segments and its query. They come as one, so that no route ignores its query.
pub struct Target<P, Q = NoQuery>(pub P, pub Q);

/// The query of a route that takes none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoQuery {}

impl<P, Q, S> FromRequestParts<S> for Target<P, Q>
where
    P: DeserializeOwned + Send,
    Q: DeserializeOwned,
    S: Send + Sync,
{
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Error> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        let path = path.map_err(|error| Error::invalid(excerpt(&error.body_text())))?;
        Ok(Self(path.0, query(&parts.uri)?))
    }
}

pub fn query<Q: DeserializeOwned>(uri: &Uri) -> Result<Q, Error> {
    axum::extract::Query::try_from_uri(uri).map(|query| query.0).map_err(|error| {
        let cause = std::error::Error::source(&error).map(ToString::to_string);
        let cause = excerpt(&cause.unwrap_or_default()).replace(" field `", " parameter `");
        let cause = cause.replace("there are no fields", "this route takes none");
        Error::invalid(format!("the query is not valid: {cause}"))
    })
}

/// A JSON object in the body. No body at all, or `null`, stands for `{}`.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for JsonBody<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self, Error> {
        let (parts, body) = request.into_parts();
        let bytes = read(body).await?;

        let media_type = parts.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let media_type = media_type.and_then(|value| value.split(';').next()).unwrap_or_default();
        if !bytes.is_empty() && !media_type.trim().eq_ignore_ascii_case("application/json") {
            let message = "send the body with Content-Type: application/json";
            return Err(Error::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
        }
        let invalid =
            |cause: String| Error::invalid(format!("the body is not valid: {}", excerpt(&cause)));
        let text = decode_text(&bytes).map_err(|_| invalid("it is not UTF-8".to_owned()))?;
        parse_object(&text).map(Self).map_err(invalid)
    }
}

fn parse_object<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let json = if text.is_empty() || text.trim_ascii() == "null" { "{}" } else { text };
    // Serde would also fill a struct from an array, by position.
    if !json.trim_ascii_start().starts_with('{') {
        return Err("it must be a JSON object, which starts with {".to_owned());
    }
    // Tracking the path copies every key, so only a bad body pays for it.
    serde_json::from_str(json).map_err(|plain| {
        let mut reader = serde_json::Deserializer::from_str(json);
        match serde_path_to_error::deserialize::<_, T>(&mut reader) {
            Err(placed) if plain.is_data() => placed.to_string(),
            // The path into endless nesting would leave no room for the cause.
            _ => plain.to_string(),
        }
    })
}

async fn read(body: Body) -> Result<Bytes, Error> {
    let read = tokio::time::timeout(BODY_TIMEOUT, collect(body)).await;
    read.map_err(|_| Error::invalid("the body took over 10 s to arrive"))?
}

/// A body takes a turn once it is known to be large, whether from its header or from what has come.
async fn collect(body: Body) -> Result<Bytes, Error> {
    let announced = body.size_hint().lower().try_into().unwrap_or(usize::MAX);
    let (mut chunks, mut bytes, mut turn) = (body.into_data_stream(), BytesMut::new(), None);
    loop {
        if turn.is_none() && announced.max(bytes.len()) > SMALL_BODY {
            turn = Some(LARGE_BODIES.try_acquire().map_err(|_| {
                let message = "too many large bodies are arriving at once; try again shortly";
                Error::new(StatusCode::SERVICE_UNAVAILABLE, message)
            })?);
        }
        let Some(chunk) = chunks.next().await else { return Ok(bytes.freeze()) };
        let chunk =
            chunk.map_err(|_| Error::invalid("the body broke off; send the request again"))?;
        if bytes.len() + chunk.len() > LARGEST_BODY {
            let message = format!("the body must be at most {} KiB", LARGEST_BODY >> 10);
            return Err(Error::new(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        bytes.extend_from_slice(&chunk);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::placement;
    use crate::wire::identity::IdentityRequest;

    fn name_in(text: &str) -> Result<Option<String>, String> {
        parse_object::<IdentityRequest>(text).map(|request| request.name)
    }

    #[test]
    fn a_body_is_one_object_or_nothing() {
        for text in ["", "null", " null\r\n", "{}"] {
            assert_eq!(name_in(text), Ok(None), "{text}");
        }
        assert_eq!(name_in("\r\n {\"name\": \"a\"}\r\n"), Ok(Some("a".to_owned())));
    }

    #[test]
    fn a_bad_body_is_refused_with_its_cause_and_its_place() {
        for (text, expected) in [
            (r#"["a"]"#, "it must be a JSON object"),
            ("name=a", "it must be a JSON object"),
            ("\n", "it must be a JSON object"),
            ("{} {}", "trailing characters at line 1 column 4"),
            (r#"{"purge": false, "purge": true}"#, "duplicate field `purge`"),
            (r#"{"quotas": {"cores": "8"}}"#, "quotas.cores: invalid type: string"),
        ] {
            let cause = name_in(text).unwrap_err();
            assert!(cause.starts_with(expected), "{text}: {cause}");
        }
    }

    #[test]
    fn no_part_of_a_body_takes_unknown_fields_or_endless_nesting() {
        let plan = r#"{"replicas": 1, "claim": {"namespace": "a", "name": "b", "kind": "c"}}"#;
        assert!(parse_object::<placement::Request>(plan).unwrap_err().contains("field `kind`"));
        let deep = format!(r#"{{"quotas": {{"gpus": {}"#, "[".repeat(100_000));
        assert!(name_in(&deep).unwrap_err().contains("recursion limit"));
    }
}
