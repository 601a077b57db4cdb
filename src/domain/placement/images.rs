//! Which of a region's images fit which of its flavors.
//!
//! That is worked out once, when the listings are built. A plan then only has to pick by version.

use std::collections::HashSet;
use std::sync::Arc;

use crate::domain::flavor::Flavor;
use crate::domain::image::Profile;
use crate::domain::version;

/// The newest image of one profile.
#[derive(Debug, Default)]
pub struct Newest {
    pub id: String,
    pub name: String,
    pub profile: Arc<Profile>,
}

/// Some of the images, as one bit for each.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ImageSet(Vec<u64>);

#[derive(Debug)]
pub struct Images {
    /// From the best to the worst.
    all: Vec<Newest>,
    /// For each flavor, in listing order. Flavors that the same images fit share one set.
    fitting: Vec<Arc<ImageSet>>,
    /// Those that fit some flavor.
    usable: ImageSet,
    /// Those that are no pre-release.
    released: ImageSet,
}

impl Images {
    pub fn new(all: Vec<Newest>, flavors: &[Flavor]) -> Self {
        let mut distinct = HashSet::new();
        let fitting = flavors.iter().map(|flavor| {
            let set = Arc::new(ImageSet::of(&all, |profile| profile.fits(flavor)));
            distinct.insert(set.clone());
            distinct.get(&set).cloned().unwrap_or(set)
        });
        let fitting = fitting.collect();
        let word = |at: usize| distinct.iter().fold(0, |word, set| word | set.0[at]);
        let usable = ImageSet((0..all.len().div_ceil(64)).map(word).collect());
        let released =
            ImageSet::of(&all, |it| !it.kubernetes().is_some_and(version::is_pre_release));
        Self { all, fitting, usable, released }
    }

    pub fn get(&self, id: &str) -> Option<&Newest> {
        self.all.iter().find(|image| image.id == id)
    }

    /// With no version wanted, all but the pre-releases.
    pub(super) fn with_version(&self, wanted: Option<&str>) -> ImageSet {
        let Some(wanted) = wanted else { return self.released.clone() };
        // Reading an image is a cache miss, so those that fit no flavor are not read.
        let word = |(usable, images): (&u64, &[Newest])| {
            let has_it = |&(bit, image): &(usize, &Newest)| {
                usable >> bit & 1 == 1
                    && image.profile.kubernetes().is_some_and(|own| version::matches(own, wanted))
            };
            images.iter().enumerate().filter(has_it).map(|(bit, _)| 1 << bit).sum::<u64>()
        };
        ImageSet(self.usable.0.iter().zip(self.all.chunks(64)).map(word).collect())
    }

    /// Those of `wanted` that fit the flavor at `place`, from the best to the worst.
    pub(super) fn fitting(&self, place: usize, wanted: &ImageSet) -> impl Iterator<Item = &Newest> {
        let words = self.fitting.get(place).into_iter().flat_map(|set| &set.0).zip(&wanted.0);
        let words = words.map(|(fits, wanted)| fits & wanted).zip(self.all.chunks(64));
        words.filter(|(word, _)| *word != 0).flat_map(|(word, images)| {
            images
                .iter()
                .enumerate()
                .filter(move |(bit, _)| word >> bit & 1 == 1)
                .map(|(_, image)| image)
        })
    }
}

impl ImageSet {
    fn of<'a>(images: &'a [Newest], mut has: impl FnMut(&'a Profile) -> bool) -> Self {
        let mut word = |images: &'a [Newest]| {
            images
                .iter()
                .enumerate()
                .map(|(bit, image)| u64::from(has(&image.profile)) << bit)
                .sum()
        };
        Self(images.chunks(64).map(&mut word).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::image::Image;

    #[test]
    fn the_sets_agree_with_asking_each_image() {
        let image = |number: u64| {
            let kubernetes = Some(format!("v1.{}.0", number / 7 % 2));
            let profile = Image { kubernetes, disk_gib: number, ..Image::default() }.profile();
            Newest { id: number.to_string(), profile: profile.into(), ..Newest::default() }
        };
        let flavors = [1, 64, 150].map(|disk_gb| Flavor { disk_gb, ..Flavor::default() });
        let images = Images::new((0..200).map(image).collect(), &flavors);
        for (place, flavor) in flavors.iter().enumerate() {
            let wanted = images.with_version(Some("1.1"));
            let found = images.fitting(place, &wanted).map(|image| image.profile.disk_gib());
            let expected = (0..=flavor.disk_gb).filter(|number| number / 7 % 2 == 1);
            assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
        }
    }
}
