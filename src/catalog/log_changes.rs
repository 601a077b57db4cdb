//! What the log says of a region. Each line follows the state that it tells of, so whoever reads
//! the line can rely on that state.

use tracing::{info, warn};

use super::Region;

pub fn of_edit(region: &Region) {
    for warning in &region.declaration_warnings {
        warn!(warning, "region has a doubtful setting");
    }
    match &region.declaration_error {
        Some(error) => warn!(error, "region is misconfigured"),
        None => info!("region configured"),
    }
}

pub fn of_change(before: &Region, after: &Region) {
    let is_available = |it: &Region| it.reading.is_some() && it.refresh_error.is_none();
    if is_available(after) && !is_available(before) {
        info!("region is available");
    }
    if let Some(error) = &after.refresh_error
        && before.refresh_error.as_ref() != Some(error)
    {
        warn!(error, "refresh failed");
    }
    for image in after.signatures.lost.iter().filter(|it| !before.signatures.lost.contains(it)) {
        warn!(image, "an advertised image has lost its signature");
    }
    let unbootable = |region: &Region| region.snapshot.as_ref()?.unbootable.clone();
    if let Some(warning) = unbootable(after).filter(|it| Some(it) != unbootable(before).as_ref()) {
        warn!(warning, "region advertises what new identities cannot boot");
    }
    for warning in after.snapshot.iter().flat_map(|it| &it.warnings) {
        if before.snapshot.as_ref().is_none_or(|it| !it.warnings.contains(warning)) {
            warn!(warning, "flavor has a doubtful GPU count");
        }
    }
}
