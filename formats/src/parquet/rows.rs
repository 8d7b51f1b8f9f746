//! Which rows of a row group a read wants, a window at a time.

use super::cut::Piece;
use crate::{Places, Summary};
use roaring::RoaringTreemap;
use std::ops::Range;

pub struct Wanted<'a> {
    /// Those that no window has taken yet.
    pub count: u64,
    /// The number in the file of the row whose place is 0.
    pub origin: u64,
    /// A scan that reaches the row group's last row, whether or not that is deleted.
    pub to_end: bool,
    rest: Rest<'a>,
}

enum Rest<'a> {
    Fetch(&'a [u64]),
    /// Runs of rows by their number in the file, last first.
    Scan(Vec<Range<u64>>, Option<&'a RoaringTreemap>),
}

fn deleted_in(deleted: Option<&RoaringTreemap>, rows: &Range<u64>) -> u64 {
    let below = |deleted: &RoaringTreemap, row: u64| row.checked_sub(1).map_or(0, |last| deleted.rank(last));
    deleted.map_or(0, |deleted| below(deleted, rows.end) - below(deleted, rows.start))
}

/// The rows of a piece that a scan does not give.
pub fn account(piece: &Piece, deleted: Option<&RoaringTreemap>) -> Summary {
    Summary {
        deleted: piece.runs().iter().map(|run| deleted_in(deleted, run)).sum(),
        pruned: piece.len() - piece.runs().iter().map(|run| run.end - run.start).sum::<u64>(),
        ..Summary::default()
    }
}

impl<'a> Wanted<'a> {
    pub fn new(
        piece: &Piece,
        group: &Range<u64>,
        deleted: Option<&'a RoaringTreemap>,
        places: Option<&'a [u64]>,
    ) -> Self {
        let origin = piece.rows.start;
        if let Some(places) = places {
            let before = |row| places.partition_point(|place| origin + place < row);
            let places = &places[before(group.start)..before(group.end)];
            return Self { count: places.len() as u64, origin, to_end: false, rest: Rest::Fetch(places) };
        }
        let runs = piece.runs().iter().rev().map(|run| run.start.max(group.start)..run.end.min(group.end));
        let runs: Vec<_> = runs.filter(|run| !run.is_empty()).collect();
        let count = runs.iter().map(|run| run.end - run.start - deleted_in(deleted, run)).sum();
        let to_end = runs.first().is_some_and(|run| run.end == group.end);
        Self { count, origin, to_end, rest: Rest::Scan(runs, deleted) }
    }

    /// The next `rows` of them, or all that are left. `list` is room for their places.
    pub fn take<'w>(&mut self, rows: u64, list: &'w mut Vec<u64>) -> Places<'w>
    where
        'a: 'w,
    {
        let (rows, origin) = (rows.min(self.count), self.origin);
        self.count -= rows;
        let (runs, deleted) = match &mut self.rest {
            Rest::Fetch(places) => return Places::Each(places.split_off(..rows as usize).unwrap_or_default()),
            Rest::Scan(runs, deleted) => (runs, *deleted),
        };
        list.clear();
        while let Some(run) = runs.last_mut().filter(|_| (list.len() as u64) < rows) {
            let step = run.start..run.end.min(run.start + rows - list.len() as u64);
            run.start = step.end;
            runs.pop_if(|run| run.is_empty());
            if step.end - step.start == rows && deleted_in(deleted, &step) == 0 {
                return Places::Run(step.start - origin..step.end - origin);
            }
            list.reserve_exact(rows as usize - list.len());
            let mut from = step.start;
            if let Some(mut gone) = deleted.map(RoaringTreemap::iter) {
                gone.advance_to(step.start);
                for row in gone.take_while(|row| *row < step.end) {
                    list.extend(from - origin..row - origin);
                    from = row + 1;
                }
            }
            list.extend(from - origin..step.end - origin);
        }
        Places::Each(list)
    }
}
