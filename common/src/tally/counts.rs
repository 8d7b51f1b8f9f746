//! A tally's counts as a table, which is how they cross the wire.

use super::{Metrics, Tally};
use crate::Side;
use crate::report::Cause;

/// Which count. It is of the whole job unless more is said.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counter {
    pub name: &'static str,
    pub side: Option<Side>,
    pub split: Option<u32>,
    pub column: Option<u32>,
    pub cause: Option<Cause>,
}

impl Tally {
    pub fn counts(&mut self) -> Vec<(Counter, &mut u64)> {
        let mut counts = Vec::new();
        macro_rules! list {
            ($of:expr, $owner:expr, $($name:ident),*) => {
                $(counts.push((Counter { name: stringify!($name), ..$of }, &mut $owner.$name));)*
            };
        }
        let (whole, metrics): (_, &mut Metrics) = (Counter::default(), &mut self.metrics);
        list!(whole, self, equal, unequal, changed, tolerated, respelled, undecided_keys, near_keys);
        list!(whole, self, accepted, absent_keys, moving_keys, stuck_keys);
        list!(whole, metrics, bytes_read, bytes_staged, rows_fetched);
        for (side, tally) in Side::BOTH.into_iter().zip([&mut self.sides.source, &mut self.sides.target]) {
            let of = Counter { side: Some(side), ..whole };
            list!(of, tally, scanned, promised, staged, sifted, classified, lone, null_keys, duplicated_keys, unread);
            for (&split, tally) in &mut tally.splits {
                list!(Counter { split: Some(split), ..of }, tally, rows, changed, lone, copies);
            }
        }
        for (&column, tally) in &mut self.columns {
            let of = Counter { column: Some(column as u32), ..whole };
            list!(of, tally, tolerated);
            for (&cause, tally) in &mut tally.causes {
                list!(Counter { cause: Some(cause), ..of }, tally, cells);
            }
        }
        counts
    }
}
