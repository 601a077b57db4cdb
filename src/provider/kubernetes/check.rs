//! What `regiond check` finds out about a cluster.

use super::capacity::{ClusterAccess, ClusterSettings, survey};
use super::client::Client;
use super::credentials::{Credentials, IMPERSONATOR};
use super::view::View;
use crate::domain::finding::{Finding, Severity};

pub async fn run(settings: &ClusterSettings, credentials: &Credentials) -> Vec<Finding> {
    let Credentials { access, impersonator } = credentials;
    let state = match async { View::open(access)?.read(settings).await }.await {
        Ok(state) => state,
        Err(error) => return vec![Severity::Error.of("cluster", error)],
    };
    let has_nodes =
        |id: &String| state.nodes.iter().any(|(node, _)| node.class.as_ref() == Some(id));
    let unused = settings.declared.iter().filter(|flavor| !has_nodes(&flavor.id)).map(|flavor| {
        Severity::Warning.of(
            "flavors",
            format!("no node has the class {:?}; label some, or remove it", flavor.id),
        )
    });
    let uncounted = survey(&state, settings).1.message.map(|it| Severity::Warning.of("GPUs", it));
    let found = format!("runs {} on {} nodes", state.facts.version, state.nodes.len());
    let mut findings = vec![Severity::Ok.of("cluster", found)];
    findings.extend(unused.chain(uncounted));
    findings.extend(state.warnings().map(|warning| Severity::Warning.of("cluster", warning)));
    if let Some(Ok(token)) = impersonator {
        let access = ClusterAccess { token: Some(token.clone()), client: None, ..access.clone() };
        findings.push(match async { Client::new(&access)?.get("/apis").await }.await {
            Ok(_) => Severity::Ok.of("proxy", format!("the cluster knows the {IMPERSONATOR}")),
            Err(error) => Severity::Error.of("proxy", format!("with the {IMPERSONATOR}, {error}")),
        });
    }
    findings
}
