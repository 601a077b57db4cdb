//! One audit line for each request through the proxy that can change something.

use axum::body::Body;
use axum::http::header::UPGRADE;
use axum::http::{Method, Request, Response};

use crate::domain::text::excerpt;
use crate::identity::Actor;
use crate::regions::Error;
use crate::telemetry::logs::AUDIT;

/// It writes its line when it is dropped, so a caller that hangs up leaves one too.
pub struct Audit<'a> {
    actor: &'a Actor,
    region: &'a str,
    /// `None` for a read. The query is left out, since that of `exec` holds a command line.
    change: Option<(Method, String)>,
    outcome: &'static str,
    status: Option<u16>,
    error: Option<String>,
}

impl<'a> Audit<'a> {
    pub fn start(actor: &'a Actor, region: &'a str, request: &Request<Body>) -> Self {
        let is_read = request.method().is_safe() && !request.headers().contains_key(UPGRADE);
        let change =
            (!is_read).then(|| (request.method().clone(), request.uri().path().to_owned()));
        Self { actor, region, change, outcome: "unknown", status: None, error: None }
    }

    pub fn finish(&mut self, outcome: &Result<Response<Body>, Error>) {
        self.status = outcome.as_ref().ok().map(|reply| reply.status().as_u16());
        self.error = outcome.as_ref().err().map(Error::to_string);
        self.outcome = match (self.status, outcome) {
            (Some(..400), _) => "success",
            (Some(500..), _) => "failure",
            (_, Err(error)) if error.is_failure() => "failure",
            _ => "refused",
        };
    }
}

impl Drop for Audit<'_> {
    fn drop(&mut self) {
        let Some((method, path)) = &self.change else { return };
        tracing::info!(
            target: AUDIT,
            actor = self.actor.caller.name,
            hub = self.actor.caller.hub(),
            action = "proxy",
            region = excerpt(self.region),
            method = excerpt(method.as_str()),
            path,
            status = self.status,
            outcome = self.outcome,
            error = self.error,
            request_id = self.actor.request_id,
            "change",
        );
    }
}
