//! Kubernetes versions, as images and clusters state them and as callers ask for them.

/// How the part after a dash starts in a version that is not yet released. Others, such as `gke.100`,
/// mark a vendor's build of a release.
const PRE_RELEASES: [&str; 5] = ["alpha", "beta", "rc", "pre", "dev"];

/// A version without its leading `v`.
pub fn bare(version: &str) -> &str {
    version.trim_start_matches(['v', 'V'])
}

/// The leading parts of a version as a caller wrote them, without any `v`.
pub fn check(text: &str) -> Result<String, &'static str> {
    let version = Some(bare(text)).filter(|it| it.starts_with(|c: char| c.is_ascii_digit()));
    version.map(str::to_owned).ok_or("kubernetes must be a version, such as 1.31 or v1.31.2")
}

pub fn is_pre_release(version: &str) -> bool {
    let suffix = version.split('+').next().and_then(|it| it.split_once('-')).map_or("", |it| it.1);
    let starts_with =
        |mark: &&str| suffix.get(..mark.len()).is_some_and(|it| it.eq_ignore_ascii_case(mark));
    PRE_RELEASES.iter().any(starts_with)
}

/// Whether `version` starts with the whole parts of `wanted`: 1.31.2 has 1.31, but not 1.3.
/// A pre-release matches only a wish that names it as one.
pub fn matches(version: &str, wanted: &str) -> bool {
    let rest = bare(version).strip_prefix(wanted);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-', '+']))
        && is_pre_release(version) == is_pre_release(wanted)
}

/// Orders versions by their numbers. A vendor's build is neither above nor below its release.
pub fn rank(version: &str) -> impl Ord + use<> {
    let numbers = |text: &str| -> Vec<u64> {
        text.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect()
    };
    let (release, suffix) = version.split_once(['-', '+']).unwrap_or((version, ""));
    let is_early = is_pre_release(version);
    (numbers(release), !is_early, is_early.then(|| numbers(suffix)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pre_release_matches_only_when_it_is_named() {
        for (version, wanted, expected) in [
            ("v1.31.2", "1.31", true),
            ("v1.31.2", "1.3", false),
            ("v1.31.2-gke.100", "1.31.2", true),
            ("v1.31.2+k3s1", "1.31", true),
            ("v1.31.0-rc.1", "1.31", false),
            ("v1.31.0-rc.1", "1.31.0", false),
            ("v1.31.0-rc.1", "1.31.0-rc", true),
            ("v1.31.0-rc.1", "1.31.0-rc.1", true),
        ] {
            assert_eq!(matches(version, wanted), expected, "{version} {wanted}");
        }
    }

    #[test]
    fn versions_are_ordered_by_number() {
        let ascending =
            ["v1.9.9", "v1.31.0-rc.2", "v1.31.0-rc.10", "v1.31.0", "v1.31.2", "v1.31.10"];
        assert!(ascending.is_sorted_by(|a, b| rank(a) < rank(b)));
    }
}
