//! What `regiond check` finds out about a cluster.

use super::capacity::{ClusterAccess, ClusterSettings, survey};
use super::view::View;
use crate::domain::finding::{Finding, Severity};

pub async fn run(settings: &ClusterSettings, access: &ClusterAccess) -> Vec<Finding> {
    let state = match async { View::open(access)?.read().await }.await {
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
    std::iter::once(Severity::Ok.of("cluster", found)).chain(unused).chain(uncounted).collect()
}
