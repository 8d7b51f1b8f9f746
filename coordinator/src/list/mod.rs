//! The tables that `--keys-from` and `--accept` name. The coordinator streams them into entries, so that a list need not
//! be where workers can reach it.

mod table;

use crate::options::Options;
use crate::plan::{Lists, Plan, Tables};
use crate::run::Jobs;
use shardiff_common::listed::Entry;
use shardiff_common::memory::listed;
use shardiff_common::staged::{Lane, Piece};
use shardiff_common::task::JobId;
use shardiff_common::{Error, Result, Side};
use shardiff_values::filter::Shortlist;
use shardiff_values::value::Value;
use table::List;

/// Larger objects would save few requests.
const OBJECT_BYTES: usize = 64 << 20;

/// The lists that a comparison names.
pub struct Given<'a> {
    keys: Option<List<'a>>,
    known: Option<List<'a>>,
}

impl<'a> Given<'a> {
    pub fn open(options: &'a Options) -> Result<Self> {
        let open = |option, location: &Option<String>| {
            let opened = location.as_ref().map(|location| List::open(option, location, options));
            opened.transpose().map_err(|error| error.at(format_args!("--{option}")))
        };
        let comparison = &options.comparison;
        Ok(Self { keys: open("keys-from", &comparison.keys_from)?, known: open("accept", &comparison.accept)? })
    }

    /// What the tables can be asked for, if only listed keys are compared.
    pub fn shortlist(&mut self, tables: &Tables) -> Result<Option<Shortlist>> {
        let Some(list) = &mut self.keys else { return Ok(None) };
        let keys = tables.keys()?;
        let (reading, mut shortlist) = (list.reading(tables, &keys, &[])?, Shortlist::new(keys.len()));
        list.read(&reading, |arrays, rows| {
            reading.each_key(arrays, rows, |forms, _| {
                for (column, (form, cells)) in forms.iter().zip(&reading.keys).enumerate() {
                    // Whether the day or the month comes first is not known yet.
                    let reads_dates = |side| cells.listed.rule().reads_dates(side);
                    match matches!(form, Value::String(_)) && Side::BOTH.into_iter().any(reads_dates) {
                        true => shortlist.give_up(column),
                        false => shortlist.add(column, form),
                    }
                }
            })?;
            Ok(!shortlist.is_spent())
        })?;
        Ok(Some(shortlist))
    }

    pub fn are_keys_from_manifest(&self) -> bool {
        self.keys.as_ref().is_some_and(List::is_manifest)
    }

    pub fn records(&self) -> Lists {
        let record = |list: &List| (list.option.to_owned(), list.table.description().record.clone());
        Lists { records: self.keys.iter().chain(&self.known).map(record).collect(), ..Lists::default() }
    }

    /// Stages the entries, once the plan's seed and buckets are final.
    pub fn stage(&mut self, tables: &Tables, plan: &mut Plan, jobs: &Jobs, number: JobId) -> Result<()> {
        let job = plan.job.clone();
        let (keys, values) = job.columns.split_at(job.keys());
        for (list, lane, values) in [(&mut self.keys, Lane::KEYS, &[][..]), (&mut self.known, Lane::KNOWN, values)] {
            let Some(list) = list else { continue };
            let (columns, mut reading) = (job.prepare()?, list.reading(tables, keys, values)?);
            for side in Side::BOTH {
                let quoted = tables.quotes_scalars(plan, side, keys.len() + values.len())?;
                let cells = reading.keys.iter_mut().chain(&mut reading.values[side]);
                cells.zip(quoted).for_each(|(cells, quoted)| cells.listed.quoted[side] = quoted);
            }
            let room = listed::OBJECT.of(list.options.memory).min(OBJECT_BYTES) / size_of::<Entry>();
            let (mut pending, mut known) = (Vec::new(), 0);
            let mut flush = |entries: &mut Vec<Entry>| {
                write(entries, job.buckets, lane, jobs, number).map(|object| plan.lists.entries.extend(object))
            };
            list.read(&reading, |arrays, rows| {
                if lane == Lane::KEYS {
                    reading.each_key(arrays, rows, |forms, kind| pending.push(Entry::of_key(&columns, forms, kind)))?;
                } else {
                    known += rows.len() as u64;
                    pending.extend(reading.differences(&columns, arrays, rows)?);
                }
                if pending.len() >= room { flush(&mut pending) } else { Ok(()) }.map(|()| true)
            })?;
            flush(&mut pending)?;
            plan.lists.known += known;
        }
        Ok(())
    }
}

/// Stages the entries, if there are any, and takes them away.
fn write(entries: &mut Vec<Entry>, buckets: u32, lane: Lane, jobs: &Jobs, number: JobId) -> Result<Option<Piece>> {
    if jobs.is_over() {
        return Err(Error::cancelled());
    }
    entries.sort_unstable();
    let end = |bucket: u32| entries.partition_point(|entry| entry.bucket(buckets) <= bucket as usize);
    let ends: Vec<_> = (0..buckets).map(|bucket| (bucket, end(bucket) * size_of::<Entry>())).collect();
    let bytes = bytemuck::cast_slice(&std::mem::take(entries)).to_vec();
    let name = format!("list-{number}-{:016x}", fastrand::u64(..));
    (!bytes.is_empty()).then(|| jobs.exchange.write(number, lane, &name, bytes, &ends)).transpose()
}
