use super::*;
use crate::Sides;
use shardiff_values::types::{Field, Type};
use std::collections::BTreeMap;

/// A row is its key's tag and its own.
type Rows = Vec<(u64, u64)>;

fn sums(rows: &Rows, capacity: u32) -> Sums {
    let mut sums = Sums::new(capacity);
    rows.iter().for_each(|&(key, row)| sums.sketch.insert(key, row));
    sums
}

/// Changed, missing and extra rows, by the rules for a plain diff.
fn plainly(rows: &Sides<Rows>) -> [u64; 3] {
    let mut keys = BTreeMap::<u64, BTreeMap<u64, i64>>::new();
    for (rows, sign) in [(&rows.source, 1), (&rows.target, -1)] {
        rows.iter().for_each(|(key, row)| *keys.entry(*key).or_default().entry(*row).or_default() += sign);
    }
    keys.values().fold([0; 3], |[changed, missing, extra], copies| {
        let left = [1, -1].map(|sign| Vec::from_iter(copies.values().map(|n| n * sign).filter(|n| *n > 0)));
        let pairs = if let ([a], [b]) = (&left[0][..], &left[1][..]) { *a.min(b) } else { 0 };
        let [source, target] = left.map(|left| (left.iter().sum::<i64>() - pairs) as u64);
        [changed + pairs as u64, missing + source, extra + target]
    })
}

/// Tables with some equal rows, and exactly so many that differ. If `worst`, each of those is a changed row.
fn tables(random: &mut fastrand::Rng, differing: u64, worst: bool) -> Sides<Rows> {
    let mut rows = Sides::<Rows>::default();
    let mut left = differing;
    while left > 0 {
        let [key, a, b, c] = [(); 4].map(|()| sketch::tag(random.u64(..)));
        let (source, target, count) = match if worst || left < 4 { 0 } else { random.u8(..7) } {
            0 => (vec![a], vec![b], 1),
            1 => (vec![a], vec![], 1),
            2 => (vec![a], vec![a, a, a], 2),
            3 => (vec![a, a, a], vec![b, b], 3),
            4 => (vec![a, b], vec![c], 3),
            5 => (vec![a, b], vec![c, a], 1),
            _ => (vec![a], vec![a], 0),
        };
        rows.source.extend(source.into_iter().map(|row| (key, row)));
        rows.target.extend(target.into_iter().map(|row| (key, row)));
        left -= count;
    }
    rows
}

/// Whether the rows were listed. If they were, their counts are right.
fn is_listed(rows: &Sides<Rows>, capacities: [u32; 2]) -> bool {
    let sums = Sides::new(|side| sums(&rows[side], capacities[side as usize]));
    let found = Difference::between(sums.as_ref(), rows.as_ref().map(|rows| rows.len() as u64));
    found.inspect(|found| assert_eq!([found.changed, found.lone.source, found.lone.target], plainly(rows))).is_some()
}

#[test]
fn up_to_the_capacity_the_counts_are_those_of_a_plain_diff() {
    let mut random = fastrand::Rng::with_seed(19);
    // The largest capacities that have 128, 256 and 512 cells in a part, where listing is hardest.
    let listed = (0..2_000).filter(|nth| {
        let capacity = random.choice([1, 2, 10, 47, 47, 229, 595]).unwrap();
        let rows = tables(&mut random, capacity.into(), nth % 2 == 0);
        is_listed(&rows, if nth % 5 == 0 { [600, capacity] } else { [capacity; 2] })
    });
    let listed = listed.count();
    assert!(listed >= 1_998, "only {listed} of 2,000");
    assert!(is_listed(&tables(&mut random, 11_566, true), [11_566, USUAL_CAPACITY]));
}

#[test]
fn past_the_capacity_no_count_is_wrong() {
    let mut random = fastrand::Rng::with_seed(20);
    let listed = (100..500).filter(|&differing| is_listed(&tables(&mut random, differing, false), [10; 2])).count();
    assert!((1..400).contains(&listed), "{listed}");
}

#[test]
fn the_lattice_decides_where_the_sketch_is_blind() {
    let (plain, mut forged) = (Sums::new(1), Sums::new(1));
    forged.add_to_lattice(&[[0; 32]]);
    // AES-256 of a block of zeros under a key of zeros begins with dc 95 c0 78.
    assert_eq!(forged.lattice[..2], [0x95dc, 0x78c0]);
    let between = |target| Difference::between(Sides { source: &plain, target }, Sides::default());
    assert_eq!((between(&plain), between(&forged)), (Some(Difference::default()), None));
}

#[test]
fn no_number_of_copies_is_lost_on_the_lattice() {
    let mut sums = Sums::new(1);
    sums.add_to_lattice(&[[0; 32]]);
    (0..32).for_each(|_| sums.merge(&sums.clone()));
    assert_eq!(sums.lattice[..2], [0x95dc << 32, 0x78c0 << 32]);
}

fn small() -> Fingerprint {
    let columns = vec![Column::new(Field::new("id", Type::String))];
    let header = Header { capacity: 1, columns, key: vec![0], hashed: vec![0], ..Header::default() };
    let mut sums = sums(&vec![(1, 2)], 1);
    sums.columns.insert(0, ColumnSums { cells: 7, ..ColumnSums::default() });
    Fingerprint { header, rows: 1, null_keys: 0, sums }
}

#[test]
fn each_flipped_or_cut_byte_is_found() {
    let file = small().to_bytes().unwrap();
    assert_eq!(Fingerprint::from_bytes(&file), Ok(small()));
    let is_damaged = |file: &[u8]| {
        has_magic(file) && Fingerprint::from_bytes(file).is_err_and(|error| error.to_string().contains("damaged"))
    };
    // The sketch's cells are all alike to the checksum.
    for at in (0..file.len()).filter(|at| *at < 400 || at % 97 == 0 || at + 40 > file.len()) {
        let mut flipped = file.clone();
        flipped[at] ^= 1 << (at % 8);
        assert!(is_damaged(&flipped) && is_damaged(&file[..at.max(1)]), "{at}");
    }
}

#[test]
fn a_file_that_was_made_up_is_refused_although_its_checksum_is_right() {
    let changes: [fn(&mut Fingerprint); 5] = [
        |it| it.header.capacity = 5_000,
        |it| it.header.hashed.push(1),
        |it| it.header.key.push(0),
        |it| it.header.columns.push(it.header.columns[0].clone()),
        |it| it.sums.sketch.0[3][1] = u64::MAX,
    ];
    for change in changes {
        let mut fingerprint = small();
        change(&mut fingerprint);
        assert!(Fingerprint::from_bytes(&fingerprint.to_bytes().unwrap()).is_err());
    }
}
