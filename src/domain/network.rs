//! Which external networks clusters may use.

use serde::{Deserialize, Serialize};

/// An external network as the cloud lists it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Network {
    pub id: String,
    pub name: String,
    pub tags: Vec<String>,
    pub is_default: bool,
}

/// Why no identity can be created.
pub const NONE_SELECTED: &str = "no external network that a new project can use matches \
    network.externalNetworks.selector; correct the Region";

/// A region's rules for external networks.
#[derive(Clone, Debug, Default)]
pub struct NetworkPolicy {
    /// In order of preference. Empty selects every network.
    pub ids: Vec<String>,
    /// A network needs all of them.
    pub tags: Vec<String>,
}

impl NetworkPolicy {
    /// The selected networks, the one that new identities get coming first.
    pub fn select(&self, networks: &[Network]) -> Vec<Network> {
        let rank = |network: &Network| self.ids.iter().position(|id| *id == network.id);
        let mut selected: Vec<Network> = networks
            .iter()
            .filter(|network| self.ids.is_empty() || rank(network).is_some())
            .filter(|network| self.tags.iter().all(|tag| network.tags.contains(tag)))
            .cloned()
            .collect();
        selected.sort_by_cached_key(|n| (rank(n), !n.is_default, n.name.clone(), n.id.clone()));
        selected
    }

    /// Whether the operator asked for particular networks.
    pub fn is_selective(&self) -> bool {
        !self.ids.is_empty() || !self.tags.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_selector_then_the_clouds_default_decide_which_network_comes_first() {
        let networks = ["a", "b", "c"].map(|id| Network {
            id: id.into(),
            name: id.into(),
            tags: vec![format!("only-{id}"), "all".into()],
            is_default: id == "b",
        });
        let select = |ids: &[&str], tags: &[&str]| -> String {
            let owned = |texts: &[&str]| texts.iter().map(|&text| text.into()).collect();
            let policy = NetworkPolicy { ids: owned(ids), tags: owned(tags) };
            policy.select(&networks).into_iter().map(|network| network.id).collect()
        };
        assert_eq!(select(&[], &[]), "bac");
        assert_eq!(select(&["c", "b"], &[]), "cb");
        assert_eq!(select(&[], &["all", "only-a"]), "a");
        assert_eq!(select(&["c"], &["only-a"]), "");
    }
}
