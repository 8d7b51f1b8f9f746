//! Two tables of one database: what it leaves to be streamed, and the tally of the rows that stay in it.

use super::{SidePlan, Tables};
use shardiff_common::job::Job;
use shardiff_common::report::{Note, grouped};
use shardiff_common::tally::Tally;
use shardiff_common::{Result, Side, Sides};
use shardiff_databases::Sieve;

/// None if every row is streamed.
pub fn compare(
    tables: &Tables,
    job: &mut Job,
    sides: &mut Sides<SidePlan>,
    notes: &mut Vec<Note>,
) -> Result<Option<Tally>> {
    let options = tables.options;
    if options.comparison.streamed || !sides.all(|side| side.live) {
        return Ok(None);
    }
    let sieve = Sieve { inputs: &options.inputs, access: &tables.access.source, memory: options.ceiling };
    let sifted = sieve.run(job, Sides { source: &mut sides.source.splits, target: &mut sides.target.splits })?;
    sides.target.record.snapshot = sifted.snapshot.or(sides.target.record.snapshot.take());
    let Some(identical) = sifted.identical else { return Ok(None) };
    let mut tally = Tally { equal: identical.source.iter().sum(), ..Tally::default() };
    for side in Side::BOTH {
        let counts = &mut tally.sides[side];
        (counts.staged, counts.classified) = (tally.equal, tally.equal);
        (0..).zip(&identical[side]).for_each(|(split, &rows)| counts.splits.entry(split).or_default().rows = rows);
    }
    let text = format!(
        "the tables were compared inside their database, where {} identical rows stayed; --in-database never streams them",
        grouped(tally.equal)
    );
    notes.push(Note::new("in_database", None, text));
    Ok(Some(tally))
}
