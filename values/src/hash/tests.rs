//! The family is tested as a family: over many seeds, no change to a value may favour one change to its hash.

use super::*;

/// A hash is looked at through windows of this many bits, where a weakness shows within few seeds.
const WINDOW: u32 = 8;
const SEEDS: u64 = 4096;

/// Each of 256 differences is expected 16 times. With 50 the chance of a false alarm in a whole test is under 10⁻⁵.
const TOO_OFTEN: u32 = 50;

/// How often the commonest difference between the hashes of `value` and `value ^ flips` occurs, in any window.
fn commonest(seeds: &[Seed], value: u128, flips: u128, hash: impl Fn(&Seed, u128) -> u64) -> u32 {
    let mut counts = [[0; 1 << WINDOW]; 4];
    for seed in seeds {
        let difference = hash(seed, value).wrapping_sub(hash(seed, value ^ flips));
        for (counts, shift) in counts.iter_mut().zip([0, 24, 32, 64 - WINDOW]) {
            counts[(difference >> shift) as usize % (1 << WINDOW)] += 1;
        }
    }
    counts.into_iter().flatten().max().unwrap()
}

/// One bit, two and three bits, those that pass a xorshift by 30 as one bit, and whole words.
fn flips(bits: u32) -> Vec<u128> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut flips: Vec<u128> = (0..bits).map(|bit| 1 << bit).collect();
    flips.extend((0..64).map(|n| (0..2 + n % 2).fold(0, |flips, _| flips | 1 << random.u32(..bits))));
    flips.extend((60..64).map(|bit| 1 << bit | 1 << (bit - 30) | 1 << (bit - 60)));
    flips.extend([u64::MAX.into(), u128::MAX >> (128 - bits)]);
    flips
}

#[test]
fn no_change_to_a_value_favours_one_change_to_its_hash() {
    type Hash = fn(&Seed, u128) -> u64;
    let kinds: [(&str, u32, Hash); 4] = [
        ("integer", 64, |seed, value| seed.integer(value as i64)),
        ("instant", 128, |seed, value| seed.instant(value as i128)),
        ("long string", 128, |seed, value| seed.string(&value.to_le_bytes())),
        ("list", 64, |seed, value| seed.list([seed.integer(value as i64), seed.integer(1)].into_iter())),
    ];
    let seeds: Vec<_> = (0..SEEDS).map(|run| Seed::new(run, 3)).collect();
    for (kind, bits, hash) in kinds {
        for flips in flips(bits) {
            let count = commonest(&seeds, 0x1234_5678, flips, hash);
            assert!(count < TOO_OFTEN, "{kind}, flipped by {flips:#x}: {count} of {SEEDS}");
        }
    }
}

/// One round of `mix(value ^ seed)` lets this change cancel for one seed in 2¹⁹.
#[test]
fn one_change_in_two_cells_does_not_cancel_in_the_sum() {
    let flips = 0x8000_0002_0000_0008_u64 as i64;
    let sums_agree = |run: &u64| {
        let seeds = [Seed::new(*run, 0), Seed::new(*run, 2)];
        let sum = |flips: i64| seeds[0].integer(7 ^ flips).wrapping_add(seeds[1].integer(9 ^ flips));
        // The low bits agree whenever the whole does, and with a weak hash far more often than by chance.
        (sum(0) ^ sum(flips)) as u16 == 0
    };
    assert!((0..1 << 17).filter(sums_agree).count() < 16);
}

#[test]
fn members_cannot_trade_values_unseen() {
    let map = |a, b| Value::Map(vec![(Value::int(1), Value::int(a)), (Value::int(2), Value::int(b))]);
    let list = |a, b| Value::List(vec![Value::int(a), Value::int(b)]);
    let seeds: Vec<_> = (0..SEEDS).map(|run| Seed::new(run, 0)).collect();
    for nested in [map, list] {
        let traded = |seed: &Seed, value| seed.value(&if value == 0 { nested(3, 4) } else { nested(4, 3) });
        assert!(commonest(&seeds, 0, 1, traded) < TOO_OFTEN);
    }
}

#[test]
fn a_short_decimal_hashes_as_any_other() {
    let (seed, mut random) = (Seed::new(1, 2), fastrand::Rng::with_seed(3));
    let round = (0..5000).map(|_| random.i64(-99_999..99_999) * 10i64.pow(random.u32(..14)));
    for digits in round.chain([0, i64::MIN, i64::MAX]) {
        for places in 0..=7 {
            assert_eq!(
                seed.short_decimal(digits, places),
                seed.decimal(&Decimal::new(digits.into(), -(places as i32)))
            );
        }
    }
}
