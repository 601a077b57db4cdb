//! Sharing replicas out by highest averages (Sainte-Laguë).
//!
//! Above its minimum, a region's k-th replica has the priority `weight / (2k - 1)`, and replicas go
//! out in order of priority. That order does not depend on their number, so one more never takes
//! any from a region. Rather than deal them one by one, we search for the priority of the last.

use std::cmp::Reverse;

/// One region's terms.
#[derive(Clone, Copy, Debug, Default)]
pub struct Claim {
    pub min: u32,
    /// The most that it can take. It overrides `min` and `current`.
    pub limit: u32,
    pub weight: u32,
    pub current: u32,
}

/// Each claim's replicas. Of two equal claims, the earlier is served first.
pub fn share(replicas: u32, claims: &[Claim], rebalance: bool) -> Vec<u32> {
    let mut shares = vec![0; claims.len()];
    let mut by_weight: Vec<usize> = (0..claims.len()).collect();
    by_weight.sort_by_key(|&place| Reverse(claims[place].weight));
    let mut left = replicas;
    for place in by_weight {
        shares[place] = claims[place].min.min(claims[place].limit).min(left);
        left -= shares[place];
    }
    if !rebalance {
        let kept = |claim: &Claim| Claim { limit: claim.limit.min(claim.current), ..*claim };
        deal(&mut left, &mut shares, claims.iter().map(kept));
        // A region with no weight gets nothing new, but keeps what the others leave it.
        deal(&mut left, &mut shares, claims.iter().map(|it| Claim { weight: 1, ..kept(it) }));
    }
    deal(&mut left, &mut shares, claims.iter().copied());
    shares
}

/// A claim that can take more.
struct Taker {
    place: usize,
    min: u128,
    weight: u128,
    /// What it holds already, and the most that it can.
    range: (u128, u128),
}

/// Adds up to `left` replicas to `shares`, as far as the limits allow.
fn deal(left: &mut u32, shares: &mut [u32], claims: impl Iterator<Item = Claim>) {
    let open = claims.enumerate().filter(|(place, it)| it.weight > 0 && it.limit > shares[*place]);
    let taker = |(place, claim): (usize, Claim)| Taker {
        place,
        min: claim.min.into(),
        weight: claim.weight.into(),
        range: (shares[place].into(), claim.limit.min(shares[place] + *left).into()),
    };
    let takers: Vec<Taker> = open.map(taker).collect();
    let Some(heaviest) = takers.iter().map(|it| it.weight).max().filter(|_| *left > 0) else {
        return;
    };

    // At a level, every replica of priority `heaviest / level` or more is dealt. From one level to
    // the next, no taker gains more than one.
    let share_at = |level: u128, it: &Taker| {
        (it.min + (level * it.weight + heaviest) / (2 * heaviest)).clamp(it.range.0, it.range.1)
    };
    let dealt_at = |level| takers.iter().map(|it| share_at(level, it) - it.range.0).sum::<u128>();
    let all_full = takers.iter().map(|it| (2 * it.range.1 * heaviest).div_ceil(it.weight));
    let (mut low, mut high) = (0, all_full.max().unwrap_or(0));
    while low < high {
        let middle = (low + high).div_ceil(2);
        (low, high) =
            if dealt_at(middle) <= u128::from(*left) { (middle, high) } else { (low, middle - 1) };
    }

    let mut next: Vec<&Taker> =
        takers.iter().filter(|it| share_at(low + 1, it) > share_at(low, it)).collect();
    let divisor = |it: &Taker| 2 * (share_at(low, it) - it.min) + 1;
    next.sort_by(|a, b| (b.weight * divisor(a)).cmp(&(a.weight * divisor(b))));
    let gains = takers.iter().map(|it| (it.place, (share_at(low, it) - it.range.0) as u32));
    for (place, gain) in gains.chain(next.iter().map(|it| (it.place, 1))) {
        let gain = gain.min(*left);
        shares[place] += gain;
        *left -= gain;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The rules, one replica at a time.
    fn one_by_one(replicas: u32, claims: &[Claim], rebalance: bool) -> Vec<u32> {
        let mut shares = vec![0; claims.len()];
        for _ in 0..replicas {
            let rank = |place: usize| {
                let (Claim { min, weight, current, .. }, has) = (claims[place], shares[place]);
                let average = |weight| f64::from(weight) / f64::from(2 * (has - min) + 1);
                match (has < min, !rebalance && has < current, weight) {
                    (true, ..) => Some((3, weight.into())),
                    (_, true, 1..) => Some((2, average(weight))),
                    (_, true, 0) => Some((1, average(1))),
                    (_, false, 1..) => Some((0, average(weight))),
                    (_, false, 0) => None,
                }
            };
            let open = (0..claims.len()).rev().filter(|&place| shares[place] < claims[place].limit);
            let ranked = open.filter_map(|place| Some((rank(place)?, place)));
            let Some((_, best)) = ranked.max_by(|a, b| a.0.partial_cmp(&b.0).unwrap()) else {
                break;
            };
            shares[best] += 1;
        }
        shares
    }

    fn claims(amount: BoxedStrategy<u32>) -> impl Strategy<Value = Vec<Claim>> {
        let rare = || prop_oneof![2 => Just(0), 1 => amount.clone()];
        let limit = prop_oneof![Just(u32::MAX), amount.clone()];
        let claim = (rare(), limit, amount.clone(), rare())
            .prop_map(|(min, limit, weight, current)| Claim { min, limit, weight, current });
        prop::collection::vec(claim, 0..6)
    }

    fn any_size() -> BoxedStrategy<u32> {
        prop_oneof![0..5u32, 0..1000u32, any::<u32>(), Just(u32::MAX)].boxed()
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(2000))]

        #[test]
        fn it_equals_dealing_one_by_one(
            replicas in 0..80u32, claims in claims((0..12u32).boxed()), rebalance: bool,
        ) {
            prop_assert_eq!(share(replicas, &claims, rebalance), one_by_one(replicas, &claims, rebalance));
        }

        #[test]
        fn one_more_replica_takes_none_from_any_region(
            replicas in any_size(), claims in claims(any_size()), rebalance: bool,
        ) {
            let [fewer, more] = [replicas.saturating_sub(1), replicas].map(|it| share(it, &claims, rebalance));
            prop_assert!(fewer.iter().zip(more).all(|(before, after)| *before <= after));
        }

        #[test]
        fn limits_hold_then_minimums_then_current_replicas_and_none_is_wasted(
            replicas in any_size(), claims in claims(any_size()), rebalance: bool,
        ) {
            let shares = share(replicas, &claims, rebalance);
            let all = || claims.iter().zip(shares.iter().copied());
            let total: u64 = shares.iter().map(|&it| u64::from(it)).sum();
            prop_assert!(total <= u64::from(replicas) && all().all(|(it, share)| share <= it.limit));

            let minimum = |it: &Claim| it.min.min(it.limit);
            let kept = |it: &Claim| it.min.max(if rebalance { 0 } else { it.current }).min(it.limit);
            let wanted = |it: &Claim| if it.weight > 0 { it.limit } else { kept(it) };
            for due in [&minimum as &dyn Fn(&Claim) -> u32, &kept, &wanted] {
                let is_met = all().all(|(it, share)| share >= due(it));
                let comes_first = all().all(|(it, share)| share <= due(it));
                prop_assert!(is_met || comes_first && total == u64::from(replicas));
            }
        }
    }
}
