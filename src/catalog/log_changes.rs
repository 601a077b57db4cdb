//! What the log says of a region. Each line is written after the state that it describes has been
//! published, so whoever reads the line can rely on that state.

use tracing::{info, warn};

use super::{Region, Snapshot};

pub fn of_edit(region: &Region) {
    for warning in &region.problems.warnings {
        warn!(warning, "region has a doubtful setting");
    }
    match &region.problems.declaration {
        Some(error) => warn!(error, "region is misconfigured"),
        None => info!("region configured"),
    }
}

pub fn of_change(before: &Region, after: &Region) {
    let is_available = |region: &Region| {
        region.listings.as_ref().is_some_and(|listings| !listings.observed.is_from_earlier_run)
            && region.problems.refresh.is_none()
    };
    if is_available(after) && !is_available(before) {
        info!("region is available");
    }
    if let Some(error) = &after.problems.refresh
        && before.problems.refresh.as_ref() != Some(error)
    {
        warn!(error, "refresh failed");
    }
    let added = |list: fn(&Snapshot) -> &[String]| {
        let earlier = before.last_snapshot().map_or(&[][..], list);
        after.last_snapshot().into_iter().flat_map(list).filter(move |item| !earlier.contains(item))
    };
    for image in added(|snapshot| &snapshot.lost_signatures) {
        warn!(image, "an advertised image has lost its signature");
    }
    for warning in added(|snapshot| snapshot.unbootable.as_slice()) {
        warn!(warning, "region advertises what new identities cannot boot");
    }
    for warning in added(|snapshot| &snapshot.warnings) {
        warn!(warning, "flavor has a doubtful GPU count");
    }
}
