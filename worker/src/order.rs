//! Putting rows in order, in memory, without comparing each with many others.

use shardiff_common::split::{Position, place_of, split_of};
use shardiff_common::staged::Record;

/// Ranking pays if there is a row for every so many places, and its bitmap is then small beside the items.
const PLACES_PER_ROW: u64 = 16;

/// It takes as much memory again.
pub fn by_position<T: Copy>(items: &mut [T], position: impl Fn(&T) -> Position) {
    if by_rank(items, &position).is_none() {
        radsort::sort_by_key(items, position);
    }
}

/// Marks each row in a bitmap of all places. The marks before a row's are its rank, so each item moves once.
/// None if the rows are too sparse for that, or two share a position.
fn by_rank<T: Copy>(items: &mut [T], position: impl Fn(&T) -> Position) -> Option<()> {
    let (first, last, places) = items.iter().map(&position).fold((u32::MAX, 0, 0), |(first, last, places), row| {
        (first.min(split_of(row)), last.max(split_of(row)), places.max(place_of(row) + 1))
    });
    let bits = u64::from(last.checked_sub(first)? + 1).checked_mul(places)?;
    if bits > items.len() as u64 * PLACES_PER_ROW {
        return None;
    }
    let mark = |item: &T| {
        let bit = u64::from(split_of(position(item)) - first) * places + place_of(position(item));
        ((bit / 64) as usize, 1u64 << (bit % 64))
    };
    // Each word of marks, and how many marks the words before it hold.
    let mut words = vec![(0u64, 0usize); bits.div_ceil(64) as usize];
    items.iter().map(mark).for_each(|(word, bit)| words[word].0 |= bit);
    let marked = words.iter_mut().fold(0, |count, (marks, before)| {
        *before = count;
        count + marks.count_ones() as usize
    });
    if marked != items.len() {
        return None;
    }
    let unordered = items.to_vec();
    for item in unordered {
        let (word, bit) = mark(&item);
        let (marks, before) = words[word];
        items[before + (marks & (bit - 1)).count_ones() as usize] = item;
    }
    Some(())
}

/// So few records are sorted by comparing them.
const FEW: usize = 24;
/// Records are dealt into at most so many piles at a time, whose ends then stay in the cache.
const PILES: usize = 1 << 14;

/// Hashes are spread evenly, so their top bits tell nearly where each record belongs. It takes as much memory again.
pub fn by_hashes(records: &mut [Record]) {
    let Some(&first) = records.first().filter(|_| records.len() > FEW) else { return records.sort_unstable() };
    if records.iter().any(|record| record.key != first.key) {
        deal(records, |record| record.key);
    } else if records.iter().all(|record| record.key_rest == first.key_rest)
        && records.iter().any(|record| record.hash != first.hash)
    {
        deal(records, |record| record.hash);
    } else {
        records.sort_unstable();
    }
}

/// `lead` is the first field in which the records differ.
fn deal(records: &mut [Record], lead: impl Fn(&Record) -> u64) {
    let (low, high) = records.iter().map(&lead).fold((u64::MAX, 0), |(low, high), n| (low.min(n), high.max(n)));
    let piles = if records.len() > 4 * PILES { records.len() / 2048 } else { records.len() };
    let shift = ((high - low).ilog2() + 1).saturating_sub(piles.min(PILES).next_power_of_two().ilog2());
    let pile = |record: &Record| ((lead(record) - low) >> shift) as usize;
    let mut next = vec![0u32; ((high - low) >> shift) as usize + 1];
    records.iter().for_each(|record| next[pile(record)] += 1);
    next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    let undealt = records.to_vec();
    for record in undealt {
        let at = &mut next[pile(&record)];
        records[*at as usize] = record;
        *at += 1;
    }
    next.iter().fold(0, |start, &end| {
        if end - start > 1 {
            by_hashes(&mut records[start as usize..end as usize]);
        }
        end
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use shardiff_common::split::{SPAN, position};

    #[test]
    fn dense_sparse_and_repeated_positions_come_out_in_order() {
        for seed in 0..200 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let (splits, places) = (7..random.u32(8..11), [1, 63, 64, 65, 1000, SPAN][random.usize(..6)]);
            let mut rows: Vec<_> =
                (0..random.usize(..400)).map(|_| position(random.u32(splits.clone()), random.u64(..places))).collect();
            rows.sort();
            if seed % 4 > 0 {
                rows.dedup();
            }
            let mut shuffled = rows.clone();
            random.shuffle(&mut shuffled);
            by_position(&mut shuffled, |row| *row);
            assert_eq!(shuffled, rows, "seed {seed}");
        }
    }

    #[test]
    fn records_come_out_in_order_whichever_of_their_fields_repeat() {
        for seed in 0..100 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let [keys, rests, hashes] = [(); 3].map(|()| [1, 2, 50, u64::MAX][random.usize(..4)]);
            let count = if seed == 0 { 5 * PILES } else { random.usize(..2000) };
            let record = |position| Record {
                key: shardiff_values::hash::mix(random.u64(..keys)),
                key_rest: random.u64(..rests) as u32,
                hash: random.u64(..hashes),
                position,
            };
            let mut records: Vec<_> = (0..count as u64).rev().map(record).collect();
            let mut compared = records.clone();
            compared.sort();
            by_hashes(&mut records);
            assert_eq!(records, compared, "seed {seed}");
        }
    }
}
