//! Under `--settle`: the keys of the rows that differ, staged as they go by.

use crate::attempt::Attempt;
use crate::scatter::{Entries, Scatter};
use arrow_array::ArrayRef;
use shardiff_common::listed::{Entry, Kind};
use shardiff_common::staged::{Lane, Piece, Want};
use shardiff_common::{Error, Result, Side};
use shardiff_values::filter::Shortlist;

pub struct Differing<'a> {
    attempt: &'a Attempt<'a>,
    /// None until there is a key.
    found: Option<(Entries<'a>, Shortlist)>,
}

impl<'a> Differing<'a> {
    pub fn new(attempt: &'a Attempt) -> Self {
        Self { attempt, found: None }
    }

    /// Takes these rows of a side, unless they are accepted. `cells` begin with the key's.
    pub fn add(
        &mut self,
        side: Side,
        wants: &[Want],
        cells: &[ArrayRef],
        rows: impl Iterator<Item = u32>,
    ) -> Result<()> {
        let attempt = self.attempt;
        let keys = &attempt.context.columns[..attempt.job.keys()];
        for row in rows.map(|row| row as usize).filter(|&row| attempt.job.recheck.settling && !wants[row].is_accepted())
        {
            let (entries, shortlist) = match &mut self.found {
                Some(found) => found,
                none => none.insert((Scatter::of_entries(attempt, Lane::DIFFERING)?, Shortlist::new(keys.len()))),
            };
            let forms = keys.iter().zip(cells).map(|(key, cells)| key.rule.cell(side, cells, row));
            let forms = forms.collect::<Result<Vec<_>>>()?;
            forms.iter().enumerate().for_each(|(column, form)| shortlist.add(column, form));
            entries.push(Entry::of_key(keys, &forms, Kind::Differing))?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<Piece>> {
        let Some((entries, shortlist)) = self.found else { return Ok(Vec::new()) };
        let bytes =
            postcard::to_stdvec(&shortlist).map_err(|error| Error::internal(format!("cannot encode keys: {error}")))?;
        let ends = [(0, bytes.len())];
        Ok([entries.finish()?, vec![self.attempt.stage(Lane::SHORTLIST, bytes, &ends)?]].concat())
    }
}
