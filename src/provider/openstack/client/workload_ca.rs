//! The certificates that a workload must trust.
//!
//! regiond trusts a Region's `caBundle` beside the system's roots, but Cluster API and the cloud
//! controller trust the file that they are given and nothing else. So the bundle goes to them alone
//! only where it is seen to be enough, and otherwise with the system's roots, which are large.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use reqwest::{Client, redirect};
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::Url;

use crate::ports::CloudError;
use crate::support::background::Priority;
use crate::support::tls::{self, Roots};

const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
const REMEMBERED: Duration = Duration::from_mins(10);

/// Remembers whether the bundle was enough, and when that was tried.
#[derive(Default)]
pub struct WorkloadCa(Mutex<Option<(bool, Instant)>>);

impl WorkloadCa {
    /// What works for all of `urls`.
    pub async fn for_urls(&self, bundle: &str, urls: &[Url]) -> Result<String, CloudError> {
        let mut known = self.0.lock().await;
        let (is_enough, _) = match known.filter(|(_, at)| at.elapsed() < REMEMBERED) {
            Some(recent) => recent,
            None => *known.insert((is_enough(bundle, urls).await, Instant::now())),
        };
        drop(known);
        if is_enough {
            return Ok(bundle.to_owned());
        }
        let roots = Priority::Normal.compute(tls::system_roots).await.map_err(|cause| {
            CloudError::Unavailable(format!("the system's certificates cannot be read: {cause}"))
        })?;
        Ok(format!("{}\n{roots}", bundle.trim_end()))
    }
}

/// Any answer will do, so no token is sent. An endpoint that is out of our reach proves nothing.
async fn is_enough(bundle: &str, urls: &[Url]) -> bool {
    let secure = urls.iter().filter(|url| url.scheme() == "https");
    let by_origin =
        BTreeMap::from_iter(secure.map(|url| (url.origin().ascii_serialization(), url)));
    let client = tls::client_config(Roots::Only(bundle), None).ok().and_then(|config| {
        let client = Client::builder().tls_backend_preconfigured(config);
        client.redirect(redirect::Policy::none()).timeout(PROBE_TIMEOUT).build().ok()
    });
    let Some(client) = client else { return false };
    let replies = join_all(by_origin.values().map(|url| client.head(url.as_str()).send())).await;
    replies.iter().all(Result::is_ok)
}
