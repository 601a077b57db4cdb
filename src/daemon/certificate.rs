//! The API's certificate, where regiond issues it. Each replica has its own, in memory only.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use secrecy::ExposeSecret;
use tokio_rustls::TlsAcceptor;

use super::config::Serve;
use crate::backend::kube::Authority;
use crate::server::tls;
use crate::support::authority::{self, Certified};
use crate::support::periodic::Schedule;
use crate::support::reloaded::Reloaded;
use crate::telemetry::metrics::Metrics;

const SCHEDULE: Schedule = Schedule::every(Duration::from_secs(10), "certificate_renewal");

pub struct Renewer {
    store: Authority,
    names: Vec<String>,
    /// Beside our own.
    namespaces: Vec<String>,
    authority: Certified,
    renew_at: Timestamp,
    /// What the last round logged.
    reported: Vec<String>,
    pub acceptor: Reloaded<TlsAcceptor>,
}

impl Renewer {
    /// Issues the first certificate.
    pub async fn start(store: Authority, config: &Serve) -> anyhow::Result<Self> {
        let authority = store.current(Timestamp::now()).await.context("--tls-names")?;
        store.publish(None, &authority.certificate).await.context("--tls-names")?;
        let (acceptor, renew_at) = issue(&authority, &config.tls_names)?;
        Ok(Self {
            store,
            reported: Vec::new(),
            names: config.tls_names.clone(),
            namespaces: config.tls_ca_namespaces.clone(),
            authority,
            renew_at,
            acceptor: Reloaded::new(acceptor),
        })
    }

    /// Follows the authority, renews the certificate, and keeps the ConfigMaps right.
    pub async fn run(self, metrics: Arc<Metrics>) -> Infallible {
        let this = tokio::sync::Mutex::new(self);
        let renew = || async {
            let mut this = this.lock().await;
            let errors = this.round().await;
            for error in errors.iter().filter(|error| !this.reported.contains(*error)) {
                tracing::warn!(error, "the certificates are not up to date");
            }
            this.reported = errors;
            this.reported.is_empty()
        };
        SCHEDULE.repeat(&metrics, renew).await
    }

    async fn round(&mut self) -> Vec<String> {
        let now = Timestamp::now();
        let stored = self.store.current(now).await;
        // The authority in memory serves while the Kubernetes API is down.
        let authority = stored.as_ref().unwrap_or(&self.authority).clone();
        let mut errors = Vec::from_iter(stored.as_ref().err().map(ToString::to_string));
        if authority.certificate != self.authority.certificate || self.renew_at <= now {
            match issue(&authority, &self.names) {
                Ok((acceptor, renew_at)) => {
                    self.acceptor.set(acceptor);
                    self.authority = authority;
                    self.renew_at = renew_at;
                }
                Err(error) => errors.push(format!("{error:#}")),
            }
        }
        if errors.is_empty() {
            for namespace in self.namespaces.iter().map(|it| Some(it.as_str())).chain([None]) {
                let published = self.store.publish(namespace, &self.authority.certificate);
                errors.extend(published.await.err().map(|error| error.to_string()));
            }
        }
        errors
    }
}

fn issue(authority: &Certified, names: &[String]) -> anyhow::Result<(TlsAcceptor, Timestamp)> {
    let server = authority::issue(authority, names, Timestamp::now());
    let server = server.context("no certificate can be issued from the Secret regiond-ca")?;
    let pair = [server.certificate.as_str(), server.key.expose_secret()].map(Vec::from);
    Ok((tls::acceptor(&pair).map_err(anyhow::Error::msg)?, server.renew_at))
}
