//! What planning needs for a job that has lists: of the only keys to compare, or of known differences.

use super::{Plan, Tables, peek};
use crate::options::Comparison;
use indexmap::IndexMap;
use shardiff_common::job::Pair;
use shardiff_common::job::Recheck;
use shardiff_common::report::InputRecord;
use shardiff_common::staged::Piece;
use shardiff_common::{Error, Result, Side};
use shardiff_values::listed::could_be_bare;
use shardiff_values::types::{Origin, Type};
use shardiff_values::value::{self, Value, json};

/// A job's lists.
#[derive(Clone, Debug, Default)]
pub struct Lists {
    /// By their option's name.
    pub records: IndexMap<String, InputRecord>,
    pub entries: Vec<Piece>,
    /// The rows of `--accept`.
    pub known: u64,
}

/// Refuses the options that go by the key, if there is none.
pub fn recheck(comparison: &Comparison) -> Result<Recheck> {
    let recheck = Recheck {
        listed: comparison.keys_from.is_some(),
        from_manifest: false,
        accepting: comparison.accept.is_some(),
        settling: comparison.settle.is_some(),
    };
    let given = [("--keys-from", recheck.listed), ("--accept", recheck.accepting), ("--settle", recheck.settling)];
    match given.into_iter().find(|(_, is_given)| *is_given && comparison.keys.is_empty()) {
        Some((option, _)) => {
            Err(Error::input(format!("{option} needs --key")).hint("name the columns that tell one row from another"))
        }
        None => Ok(recheck),
    }
}

impl Tables<'_> {
    /// The key's columns, as the plan will have them but for the order of their dates.
    pub fn keys(&self) -> Result<Vec<Pair>> {
        Ok(self.columns()?.compared.into_iter().filter(|pair| pair.spec.key).collect())
    }

    pub fn target_name(&self, pair: &Pair) -> &str {
        &self.tables.target.description().columns[pair.at.target].name
    }

    /// For each of the first `columns` of the job: whether a side writes text such as `12` as a JSON string, going by
    /// its first rows.
    pub fn quotes_scalars(&self, plan: &Plan, side: Side, columns: usize) -> Result<Vec<bool>> {
        const CELLS: u64 = 1_000;
        const ROWS: usize = 200_000;
        let pairs = &plan.job.columns[..columns];
        let is_json = |at: &usize| matches!(pairs[*at].spec.types[side], Type::Text(Origin::Json { .. }));
        let looked: Vec<_> = (0..columns).filter(|at| is_json(at) && !plan.sides[side].live).collect();
        // Bare cells, strings that could have been bare, and all strings.
        let mut seen = vec![[0u64; 3]; columns];
        if !looked.is_empty() {
            let places: Vec<_> = looked.iter().map(|&at| pairs[at].at[side]).collect();
            peek::first_rows(self, &plan.job, side, &plan.sides[side].splits, &places, |rows, nth, cells| {
                let [bare, doubtful, strings] = &mut seen[looked[nth]];
                for row in 0..cells.len() {
                    let Value::String(raw) = value::read(&Type::Binary, cells, row)? else { continue };
                    if raw.starts_with(b"\"") {
                        *doubtful += u64::from(json::unquote(&raw).is_ok_and(|text| could_be_bare(&text)));
                        *strings += 1;
                    } else {
                        *bare += 1;
                    }
                }
                Ok(*bare + *strings >= CELLS || rows >= ROWS)
            })?;
        }
        let is_quoted = |(at, [bare, doubtful, strings]): (usize, [u64; 3])| {
            doubtful >= bare && (strings > 0 || !looked.contains(&at))
        };
        Ok(seen.into_iter().enumerate().map(is_quoted).collect())
    }
}
