//! Failures, as statuses and JSON.

use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde_json::json;

use crate::catalog::Unusable;
use crate::domain::access::MissingRole;
use crate::domain::organization::OrganizationError;
use crate::ports::StoreError;
use crate::regions::ProxyError;
use crate::wire::{Failure, FailureCode};
use crate::{identity, peering, regions};

const USUAL_WAIT: Duration = Duration::from_secs(5);

/// A failed request.
#[derive(Debug)]
pub struct Error {
    status: StatusCode,
    description: String,
    /// Sent with 429 and 503.
    wait: Duration,
}

impl Error {
    pub fn new(status: StatusCode, description: impl ToString) -> Self {
        Self { status, description: description.to_string(), wait: USUAL_WAIT }
    }

    pub fn invalid(description: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, description)
    }

    fn code(&self) -> FailureCode {
        match self.status.as_u16() {
            401 => FailureCode::AccessDenied,
            403 => FailureCode::Forbidden,
            404 => FailureCode::NotFound,
            405 => FailureCode::MethodNotAllowed,
            409 => FailureCode::Conflict,
            415 => FailureCode::UnsupportedMediaType,
            429 | 503 => FailureCode::TemporarilyUnavailable,
            500.. => FailureCode::ServerError,
            _ => FailureCode::InvalidRequest,
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        self.respond(|failure| failure)
    }
}

impl Error {
    /// The body is also a Kubernetes `Status`, or kubectl would not show the cause.
    pub fn into_status(self) -> Response {
        let (code, reason) = (self.status.as_u16(), self.status.canonical_reason());
        self.respond(|Failure { error, error_description }| {
            json!({
                "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code,
                "reason": reason.unwrap_or_default().replace(' ', ""), "message": error_description,
                "error": error, "error_description": error_description,
            })
        })
    }

    fn respond<T: Serialize>(self, shape: impl FnOnce(Failure) -> T) -> Response {
        let error = self.code();
        let header = match error {
            FailureCode::AccessDenied => Some([(WWW_AUTHENTICATE, "Bearer".to_owned())]),
            FailureCode::TemporarilyUnavailable => {
                Some([(RETRY_AFTER, self.wait.as_secs_f64().ceil().max(1.0).to_string())])
            }
            _ => None,
        };
        let body = Json(shape(Failure { error, error_description: self.description }));
        (self.status, header, body).into_response()
    }
}

impl From<regions::Error> for Error {
    fn from(error: regions::Error) -> Self {
        match error {
            regions::Error::UnknownRegion
            | regions::Error::UnknownOrganization
            | regions::Error::UnknownHold => Self::new(StatusCode::NOT_FOUND, error),
            regions::Error::InvalidRequest(_) => Self::invalid(error),
            regions::Error::ForeignNamespace(_) => Self::new(StatusCode::FORBIDDEN, error),
            regions::Error::TooManyHolds(_) => Self::new(StatusCode::CONFLICT, error),
            regions::Error::HoldsContended => Self::new(StatusCode::SERVICE_UNAVAILABLE, error),
            regions::Error::NoCluster(_) => Self::new(StatusCode::CONFLICT, error),
            regions::Error::NoDomain => Self::new(StatusCode::NOT_FOUND, error),
            regions::Error::NotReadYet(_) => Self::new(StatusCode::SERVICE_UNAVAILABLE, error),
            regions::Error::Proxy(cause) => cause.into(),
            regions::Error::MissingRole(cause) => cause.into(),
            regions::Error::Unusable(cause) => cause.into(),
            regions::Error::Identity(cause) => cause.into(),
            regions::Error::Site(cause) => cause.into(),
        }
    }
}

impl From<ProxyError> for Error {
    fn from(error: ProxyError) -> Self {
        use ProxyError::*;
        let status = match error {
            NotBound(_) | NotShared | UnfitName(_) => StatusCode::FORBIDDEN,
            Off(_) => StatusCode::NOT_FOUND,
            TooManyOfCaller(_) => StatusCode::TOO_MANY_REQUESTS,
            TooMany(_) => StatusCode::SERVICE_UNAVAILABLE,
            // These may have taken effect, and Kubernetes clients repeat what has a Retry-After.
            Unreachable(_) | Stopping | TokenRefused(_) => StatusCode::BAD_GATEWAY,
        };
        Self::new(status, error)
    }
}

impl From<MissingRole> for Error {
    fn from(error: MissingRole) -> Self {
        Self::new(StatusCode::FORBIDDEN, error)
    }
}

impl From<Unusable> for Error {
    fn from(error: Unusable) -> Self {
        match error {
            Unusable::Unavailable { .. } => Self::new(StatusCode::SERVICE_UNAVAILABLE, error),
            Unusable::Lacks { .. } | Unusable::NotHere { .. } => {
                Self::new(StatusCode::NOT_FOUND, error)
            }
        }
    }
}

impl From<identity::Error> for Error {
    fn from(error: identity::Error) -> Self {
        use identity::Error::*;
        let status = match &error {
            InvalidRequest(_) => StatusCode::BAD_REQUEST,
            UnknownIdentity | UnknownCredential | UnknownOrphan | UnknownRegion(_) => {
                StatusCode::NOT_FOUND
            }
            AdminOnly(_) | SiteAdminOnly(_) => StatusCode::FORBIDDEN,
            Organization(cause) => match cause {
                OrganizationError::Unknown(_) | OrganizationError::Ambiguous(_) => {
                    StatusCode::BAD_REQUEST
                }
                OrganizationError::NotMember(_) => StatusCode::FORBIDDEN,
                OrganizationError::LimitReached(_) => StatusCode::CONFLICT,
                OrganizationError::Unreadable { .. } => StatusCode::SERVICE_UNAVAILABLE,
            },
            KeyReused
            | Unfinished
            | BeingDeleted
            | Declared
            | SetByManifest
            | Suspended
            | SuspendedByManifest
            | TooManyCredentials
            | Gone(_)
            | Disabled(_)
            | Blocked(_)
            | Expired
            | RegionDeleting
            | Tainted(_)
            | CapReached(_)
            | ProjectTaken(_)
            | Claimed
            | RegionRemoved(_)
            | RegionMoved { .. } => StatusCode::CONFLICT,
            TooManyCreations { wait, .. } => {
                return Self { wait: *wait, ..Self::new(StatusCode::TOO_MANY_REQUESTS, &error) };
            }
            Crashed | Delivery(_) => StatusCode::INTERNAL_SERVER_ERROR,
            NoExternalNetwork => StatusCode::BAD_GATEWAY,
            Cloud(cause) if cause.is_refusal() => StatusCode::BAD_GATEWAY,
            Region(cause) => return cause.clone().into(),
            Overload(identity::Overload::Caller(..)) => StatusCode::TOO_MANY_REQUESTS,
            Busy | Interrupted | ServersChanging | Overload(_) | Cloud(_) | Store(_) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        Self::new(status, error)
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        identity::Error::from(error).into()
    }
}

impl From<peering::Error> for Error {
    fn from(error: peering::Error) -> Self {
        let (status, wait) = match &error {
            peering::Error::Unreachable(_) => (StatusCode::SERVICE_UNAVAILABLE, None),
            peering::Error::InvalidReply(_) | peering::Error::TooLarge(_) => {
                (StatusCode::BAD_GATEWAY, None)
            }
            peering::Error::Refused { status, wait, .. } => {
                (StatusCode::from_u16(*status).unwrap_or(StatusCode::BAD_GATEWAY), *wait)
            }
        };
        Self { wait: wait.unwrap_or(USUAL_WAIT), ..Self::new(status, error) }
    }
}
