//! Replicas in a cloud, which are servers of one flavor and one image.

use super::free::Free;
use super::supply::Choice;
use super::wish::Wish;
use super::{Images, Newest, Obstacle, Reason};
use crate::domain::capacity::{Capacity, FlavorCapacity};
use crate::domain::flavor::{Flavor, is_wanted};
use crate::domain::units::MIB;

/// The flavors that meet the needs and have an image, but for those with no more capacity than a smaller.
pub fn choices<'a>(
    flavors: &'a [Flavor],
    images: &'a Images,
    capacity: &'a Capacity,
    wish: &Wish,
) -> Result<Vec<Choice<'a>>, Obstacle> {
    let wanted = images.with_version(wish.needs.kubernetes.as_deref());
    let mut choices: Vec<Choice> = Vec::new();
    let (mut is_any_met, mut best) = (false, None::<(u64, u64)>);
    let is_unmeasured = capacity.flavors.iter().all(|it| it.count.at_most().is_none());
    let first = flavors.partition_point(|flavor| flavor.gpu_count() < wish.gpus);
    // Sizes come first, since each later test follows a pointer.
    let large_enough =
        flavors.iter().enumerate().skip(first).filter(|it| is_large_enough(it.1, wish));
    for (place, flavor) in large_enough {
        let (sure, most) = best.unwrap_or_default();
        // Work that needs no GPU gets one only if nothing else can take it.
        let would_waste_gpus = flavor.gpus.is_some()
            && !wish.needs.wants_gpus()
            && choices
                .iter()
                .any(|it| it.free.limit() > 0 && it.server.is_some_and(|it| it.0.gpus.is_none()));
        if best.is_some() && (sure >= wish.replicas || is_unmeasured || would_waste_gpus) {
            break;
        }
        if is_any_met && images.fitting(place, &wanted).next().is_none() {
            continue;
        }
        let count = capacity.flavors.get(place).filter(|count| count.id == flavor.id);
        let free = count.map(|count| free_of(count, wish)).unwrap_or_default();
        let adds_capacity = best.is_none() || free.sure > sure || free.limit() > most;
        if !adds_capacity || !meets(flavor, wish) {
            continue;
        }
        is_any_met = true;
        if let Some(image) = best_image(flavor, images.fitting(place, &wanted)) {
            best = Some((sure.max(free.sure), most.max(free.limit())));
            let doubt = count.and_then(|it| it.message.as_deref()).or(capacity.message.as_deref());
            choices.push(Choice { server: Some((flavor, image)), free, doubt });
        }
    }
    match (choices.is_empty(), is_any_met) {
        (false, _) => Ok(choices),
        (true, false) => Err((Reason::NoFlavor, "no flavor meets the needs".to_owned())),
        (true, true) => Err((
            Reason::NoImage,
            "no trusted image has the version and fits a flavor that meets the needs".to_owned(),
        )),
    }
}

pub fn meets(flavor: &Flavor, wish: &Wish) -> bool {
    is_large_enough(flavor, wish)
        && wish.needs.flavor.as_ref().is_none_or(|it| *it == flavor.id || *it == flavor.name)
        && is_wanted(&wish.needs.architecture, Some(flavor.architecture()))
        && wish.is_met_by(flavor.gpus.as_deref())
}

fn is_large_enough(flavor: &Flavor, wish: &Wish) -> bool {
    u64::from(flavor.cpus) * 1000 >= wish.milli_cpus
        && flavor.memory_mib >= wish.memory.div_ceil(MIB)
}

fn free_of(count: &FlavorCapacity, wish: &Wish) -> Free {
    let whole = Free::from(count.count);
    match &wish.needs.zone {
        None => whole,
        Some(_) if count.by_zone.is_empty() => whole.doubted(),
        Some(zone) => count.by_zone.get(zone).map_or(Free::exactly(0), |it| (*it).into()),
    }
}

/// The first that has a driver for the flavor's GPUs, or else the first that fits at all.
fn best_image<'a>(
    flavor: &Flavor,
    fitting: impl Iterator<Item = &'a Newest>,
) -> Option<&'a Newest> {
    let mut fitting = fitting.peekable();
    let first = fitting.peek().copied();
    fitting.find(|image| flavor.gpus.is_none() || image.profile.has_driver_for(flavor)).or(first)
}
