//! One call to a site. Whatever comes back is untrusted: it is bounded, and read only into types.

use std::time::Duration;

use reqwest::Method;
use reqwest::header::{HeaderName, RETRY_AFTER};
use serde::de::DeserializeOwned;

use crate::domain::deletion::LONGEST_REFUSAL;
use crate::domain::health::State;
use crate::domain::text::excerpt_of;
use crate::ports::{SiteCall, SiteReply, Transport, TransportError};
use crate::support::bounded::json_weight;

const READ_TIMEOUT: Duration = Duration::from_secs(30);
const HEAVIEST_REPLY: usize = 256 << 20;
pub const LONGEST_MESSAGE: usize = LONGEST_REFUSAL;
/// For a listing. Other replies get one.
pub const LISTING_MIB: u32 = 32;

/// Why something could not be done through a site.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A change may have taken effect.
    #[error("the site {0}")]
    Unreachable(String),
    #[error("the site's reply cannot be used: {0}")]
    InvalidReply(String),
    /// Asking again will not help, unless the site's data or the hub's free memory changes.
    #[error("the site's reply cannot be used: {0}")]
    TooLarge(String),
    /// The site's own verdict, in its words, or the hub's.
    #[error("{message}")]
    Refused { status: u16, message: String, wait: Option<Duration> },
}

impl Error {
    pub fn refused(status: u16, message: impl ToString) -> Self {
        Self::Refused { status, message: message.to_string(), wait: None }
    }

    /// What it says of the way to the site, as the outcome of a pull.
    pub fn health(&self) -> State {
        if matches!(self, Self::Unreachable(_)) { State::Unreachable } else { State::Unhealthy }
    }

    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }
}

impl SiteCall {
    pub fn new(method: Method, path: &[&str]) -> Self {
        Self {
            method,
            path: path.iter().map(|&segment| segment.to_owned()).collect(),
            query: Vec::new(),
            headers: Vec::new(),
            body: None,
            timeout: READ_TIMEOUT,
            limit_mib: 1,
        }
    }

    /// Only 2xx and 304 are a success.
    pub async fn send(self, transport: &dyn Transport) -> Result<SiteReply, Error> {
        let reply = transport.send(self).await.map_err(|error| match error {
            TransportError::Unreachable(cause) => Error::Unreachable(cause),
            TransportError::TooLarge(cause) => Error::TooLarge(format!("it {cause}")),
        })?;
        let status = reply.status;
        match (status, &reply.error_description) {
            (200..300 | 304, _) => Ok(reply),
            (_, Some(error_description)) => Err(Error::Refused {
                status,
                message: excerpt_of(error_description, LONGEST_MESSAGE),
                wait: reply
                    .header(RETRY_AFTER)
                    .and_then(|it| it.parse::<u16>().ok())
                    .map(|it| Duration::from_secs(it.into())),
            }),
            // These come from a proxy in front of it.
            (401 | 403, None) => Err(Error::refused(status, format!("a proxy answered {status}"))),
            (429 | 500.., None) => {
                Err(Error::Unreachable(format!("is behind a proxy that answered {status}")))
            }
            (_, None) => {
                Err(Error::InvalidReply(format!("status {status}; check the Peer's endpoint")))
            }
        }
    }
}

impl SiteReply {
    pub fn header(&self, name: HeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Serde's own message is left out, since it quotes values and a reply may hold a credential.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        if json_weight(&self.body) > HEAVIEST_REPLY {
            return Err(Error::TooLarge("it has too many parts".to_owned()));
        }
        let mut json = serde_json::Deserializer::from_slice(&self.body);
        serde_path_to_error::deserialize(&mut json).map_err(|error| {
            Error::InvalidReply(format!(
                "it cannot be read at {}",
                excerpt_of(&error.path().to_string(), 100)
            ))
        })
    }
}
