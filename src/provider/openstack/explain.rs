//! Why one flavor or image is advertised, or is not.

use std::sync::Arc;

use super::inventory::RawInventory;
use super::settings::Settings;
use crate::catalog::Explainer;
use crate::domain::exclusion::Kind;
use crate::domain::rule::Ruling;
use crate::support::packed::Packed;
use crate::wire::catalog::Explanation;

/// Anyone can publish images under one name, and each costs signature checks.
const MAX_NAMESAKES: usize = 20;

pub fn explainer(inventory: Packed<RawInventory>, settings: Arc<Settings>) -> Explainer {
    Arc::new(move |kind, wanted| explain(&inventory.unpack(), &settings, kind, wanted))
}

fn explain(
    inventory: &RawInventory,
    settings: &Settings,
    kind: Kind,
    wanted: &str,
) -> Vec<Explanation> {
    let explain = |id: &str, name: &str, rules: &dyn Fn() -> Vec<Ruling>| {
        let rules = (id == wanted || name == wanted).then(rules)?;
        let advertised = rules.iter().all(|ruling| ruling.passed);
        Some(Explanation { id: id.to_owned(), name: name.to_owned(), advertised, rules })
    };
    let flavors = inventory.flavors.iter().filter(|_| kind == Kind::Flavor);
    let flavors =
        flavors.filter_map(|it| explain(&it.id, &it.name, &|| settings.flavors.explain(it)));
    let images = inventory.images.iter().filter(|_| kind == Kind::Image);
    let images = images.filter_map(|it| explain(&it.id, &it.name, &|| settings.images.explain(it)));
    let unreadable = inventory.unreadable.iter().filter(|it| it.kind == kind).filter_map(|it| {
        explain(&it.id, &it.name, &|| {
            vec![Ruling::new("readable", Err(it.reason.because(&it.message)))]
        })
    });
    flavors.chain(images).chain(unreadable).take(MAX_NAMESAKES).collect()
}
