//! A client for one cluster, with bounded replies, and errors that are safe to show.

use axum::http::Request;
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;

use super::capacity::ClusterAccess;
use super::connection;
use crate::domain::text::{excerpt, root_cause};
use crate::ports::CloudError;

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
        let token = access.token.clone();
        if token
            .as_ref()
            .is_some_and(|it| !it.expose_secret().bytes().all(|byte| byte.is_ascii_graphic()))
        {
            return Err(unusable());
        }
        Ok(Self { kube: connection::for_reading(access).map_err(|_| unusable())?, token })
    }

    pub async fn get(&self, path: &str) -> Result<String, CloudError> {
        self.fetch(path).await.map_err(|error| self.explain(path, &error))
    }

    async fn fetch(&self, path: &str) -> kube::Result<String> {
        let request = Request::get(path).body(Vec::new()).map_err(kube::Error::HttpError)?;
        self.kube.request_text(request).await
    }

    /// `None` if there is no such object.
    pub async fn find<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, CloudError> {
        let found = match self.fetch(path).await {
            Err(kube::Error::Api(status)) if status.code == 404 => return Ok(None),
            reply => {
                reply.and_then(|it| serde_json::from_str(&it).map_err(kube::Error::SerdeError))
            }
        };
        found.map(Some).map_err(|error| self.explain(path, &error))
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
