//! The scan as walks. Where a plain scan would do one task again, the job starts again without them.

use crate::plan::Plan;
use shardiff_common::split::Extent;
use shardiff_common::task::Receipt;
use shardiff_common::{Side, Sides};
use std::collections::BTreeMap;

/// Each walk is a task of the source's, and weighs its bytes.
pub fn weights(plan: &Plan) -> impl Iterator<Item = ((Side, u32), u64)> {
    (0..).zip(&plan.walks).map(move |(index, stretch)| {
        let splits = |side: Side| stretch[side].clone().map(move |number| &plan.sides[side].splits[number as usize]);
        ((Side::Source, index), Side::BOTH.into_iter().flat_map(splits).map(|split| split.bytes).sum())
    })
}

#[derive(Default)]
pub struct Walked {
    count: usize,
    extents: Sides<BTreeMap<u32, Extent>>,
    /// A split's start was guessed wrong, or its rows have columns that the plan lacks.
    pub is_void: bool,
}

impl Walked {
    pub fn accept(&mut self, plan: &Plan, receipt: &Receipt) {
        self.count += 1;
        self.extents.source.extend(&receipt.extents);
        self.extents.target.extend(&receipt.target_extents);
        let splits_meet = |side: Side| {
            let extent = |number| self.extents[side].get(&number);
            let meets = |number| extent(number - 1).zip(extent(number)).is_some_and(|(a, b)| a.end == b.begin);
            (0..).zip(&plan.sides[side].splits).all(|(number, split)| !split.continues || meets(number))
        };
        let has_gap = self.count == plan.walks.len() && !Side::BOTH.into_iter().all(splits_meet);
        self.is_void |= has_gap || receipt.unproved || !receipt.new_columns.is_empty();
    }
}
