//! Putting rows into their table's order, in memory.

use shardiff_common::split::{Position, place_of, split_of};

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
}
