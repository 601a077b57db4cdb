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
        let json = if text.is_empty() { "null" } else { &text };
        // Serde would also fill a struct from an array, by position.
        let object: Option<_> =
            serde_json::from_str(json).map_err(|error| invalid(error.to_string()))?;
        let body =
            serde_path_to_error::deserialize(serde_json::Value::Object(object.unwrap_or_default()));
        body.map(Self).map_err(|error| invalid(error.to_string()))
    }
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
