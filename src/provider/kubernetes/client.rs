//! A client for one cluster, with bounded replies, and errors that are safe to show.

use axum::http::Request;
use kube::config::AuthInfo;
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;

use super::capacity::ClusterAccess;
use super::connection;
use crate::domain::text::{excerpt, root_cause};
use crate::ports::CloudError;
use crate::support::tls;

#[derive(Clone)]
pub struct Client {
    pub kube: kube::Client,
    token: Option<SecretString>,
}

impl Client {
    pub fn new(access: &ClusterAccess) -> Result<Self, CloudError> {
        // The library's own message is left out, since it can quote a key or a proxy's password.
        let unusable = || {
            let fix = "the cluster's Secret cannot be used: a token must be one word, and a client \
                certificate must be X.509 version 3 and match its key";
            CloudError::Refused(fix.to_owned())
        };
        let mut config = kube::Config::new(access.server.as_str().parse().map_err(|_| unusable())?);
        let proxy = access.proxy.as_ref().map(|url| url.expose_secret().parse());
        config.proxy_url = proxy.transpose().map_err(|_| unusable())?;
        let roots = access.ca_bundle.as_deref().map(tls::certificates);
        config.root_cert = roots.map(|all| all.iter().map(|der| der.to_vec()).collect());
        config.tls_server_name.clone_from(&access.tls_server_name);
        config.accept_invalid_certs = access.skip_tls_verify;
        let (client_certificate_data, client_key_data) = access.client.clone().unzip();
        let token = access.token.clone();
        if token
            .as_ref()
            .is_some_and(|it| !it.expose_secret().bytes().all(|byte| byte.is_ascii_graphic()))
        {
            return Err(unusable());
        }
        config.auth_info = AuthInfo {
            token: token.clone(),
            client_certificate_data,
            client_key_data,
            ..AuthInfo::default()
        };

        let kube =
            connection::open(&config, access.ca_bundle.as_deref()).map_err(|_| unusable())?;
        Ok(Self { kube, token })
    }

    pub async fn get(&self, path: &str) -> Result<String, CloudError> {
        let request = Request::get(path).body(Vec::new()).map_err(kube::Error::HttpError);
        let reply = async { self.kube.request_text(request?).await };
        reply.await.map_err(|error| self.explain(path, &error))
    }

    pub async fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<T, CloudError> {
        let parsed = serde_json::from_str(&self.get(path).await?);
        parsed.map_err(|error| self.explain(path, &kube::Error::SerdeError(error)))
    }

    /// The failure of a request for `what`.
    pub fn explain(&self, what: &str, error: &kube::Error) -> CloudError {
        match error {
            kube::Error::Api(status) => {
                let token = self.token.iter().map(ExposeSecret::expose_secret);
                let said = token.fold(status.message.clone(), |text, it| text.replace(it, "***"));
                // `/readyz` lists every check, and those that pass say nothing of the cause.
                let said: Vec<&str> = said.lines().filter(|line| !line.contains("[+]")).collect();
                let answer = format!(
                    "the cluster answered {} for {what}: {}",
                    status.code,
                    excerpt(&said.join(" "))
                );
                match status.code {
                    401 => {
                        CloudError::Denied(format!("{answer}; renew the credentials in its Secret"))
                    }
                    403 => CloudError::Denied(format!("{answer}; bind the role regiond-reader")),
                    _ => CloudError::Unavailable(answer),
                }
            }
            kube::Error::SerdeError(_) | kube::Error::FromUtf8(_) => {
                CloudError::Unavailable(format!("the cluster gave an unreadable reply for {what}"))
            }
            other => CloudError::Unreachable(format!(
                "the cluster cannot be reached: {}",
                root_cause(other)
            )),
        }
    }
}
