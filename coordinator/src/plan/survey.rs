//! A first look at a suite's table: enough to fit the defaults to it, and to tell how early it should start.

use super::Tables;
use crate::options::Options;
use shardiff_common::memory::plan;
use shardiff_common::{Result, Side, Sides};
use shardiff_formats::Need;
use shardiff_storage::Access;

#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub columns: Sides<Vec<String>>,
    /// Each side's primary key or declared identifier, in that side's names.
    pub keys: Sides<Vec<String>>,
    /// Both sides' stored bytes, and what their plan takes.
    pub bytes: u64,
}

impl Survey {
    /// A JSON table is read to its end for the names of its fields, unless those of its first rows are `enough`.
    pub fn of(options: &Options, access: &Sides<Access>, enough: impl Fn(&Self) -> bool) -> Result<Self> {
        let mut tables = Tables::open(options, access, &Sides::default(), None)?;
        let described = tables.tables.as_ref().map(|table| table.description());
        let mut survey = Self {
            columns: described.map(|table| table.columns.iter().map(|column| column.name.clone()).collect()),
            // A fingerprint's key is the only one that it can be compared by, even if it has none.
            keys: described.map(|table| {
                match table.fingerprint.is_some() || described.all(|it| it.fingerprint.is_none()) {
                    true => table.primary_key.clone(),
                    false => Vec::new(),
                }
            }),
            bytes: 0,
        };
        if !enough(&survey) {
            tables.find_later_columns(&mut survey.columns)?;
        }
        for side in Side::BOTH {
            let files = &tables.tables[side].description().record.files;
            survey.bytes += (files.len() * plan::FILE + survey.columns[side].len() * plan::COLUMN) as u64;
            survey.bytes += match shardiff_databases::is_url(&options.inputs[side].location) {
                false => files.iter().map(|file| file.size).sum::<u64>(),
                true => {
                    let need = Need { columns: &[], filter: None, splits: 1, split_bytes: u64::MAX };
                    tables.tables[side].layout(&need)?.splits.iter().map(|split| split.bytes).sum()
                }
            };
        }
        Ok(survey)
    }
}
