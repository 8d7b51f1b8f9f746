//! Planning: open both tables, pair their columns, and cut them into splits and tasks.

mod carried;
mod columns;
mod dates;
mod digest;
mod filters;
mod identity;
mod inside;
mod lines;
mod listed;
mod peek;
mod repair;
mod room;
mod schema;
mod scope;
pub(crate) mod sizing;
mod survey;
mod titles;
mod trial;
mod types;
mod walks;

pub use listed::{Lists, recheck};
pub use schema::some_of;
pub use sizing::Groups;
pub use survey::Survey;
pub use titles::Doubts;

use crate::mask::Mask;
use crate::options::{Allowance, Options, SchemaMode};
use columns::Columns;
use serde::{Deserialize, Serialize};
use shardiff_common::job::Recheck;
use shardiff_common::job::{self, Job, Staging};
use shardiff_common::memory::Pool;
use shardiff_common::report::{FORMAT_VERSION, InputRecord, Note, Schema, SchemaReport, Scope, Verdict};
use shardiff_common::split::{SPLITS, Split};
use shardiff_common::tally::Tally;
use shardiff_common::{Error, Result, Side, Sides};
use shardiff_formats::{Need, Opening, Table};
use shardiff_storage::{Access, is_local};
use shardiff_values::filter::{Filter, Shortlist};
use shardiff_values::prune::Prune;
use shardiff_values::rule::Rule;
use shardiff_values::{limits, names};
use std::path::Path;
use std::sync::Arc;

/// All that the pipeline and the report need to know before the first row is read.
#[derive(Clone, Debug)]
pub struct Plan {
    pub job: Arc<Job>,
    pub sides: Sides<SidePlan>,
    pub schema: Schema,
    pub notes: Vec<Note>,
    /// Unpaired source and target columns that look like one column.
    pub renames: Vec<Sides<String>>,
    pub scope: Scope,
    /// A query, or an option for reading, may leave out some of the source's rows.
    pub source_in_part: bool,
    pub doubts: Doubts,
    pub fingerprints: digest::Fingerprints,
    pub mask: Mask,
    /// The caller stages them.
    pub lists: Lists,
    pub min_rows: u64,
    pub unique_key: bool,
    pub max_diffs: Allowance,
    pub fail_fast: bool,
    /// Bytes of records for one match task.
    pub match_bytes: u64,
    /// See [`shardiff_databases::gates`].
    pub gates: Sides<Vec<Pool>>,
    /// Of the rows that a database found identical, and that no scan will read.
    pub identical: Option<Tally>,
    /// The scan's tasks, if it walks both tables side by side.
    pub walks: Vec<walks::Stretch>,
}

impl Plan {
    pub fn has_shortcut(&self) -> bool {
        self.job.by_lines || !self.walks.is_empty()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SidePlan {
    pub splits: Vec<Split>,
    pub groups: Groups,
    /// Rows that the metadata promises in the splits, if it promises any.
    pub promised: Option<u64>,
    /// It is a database, so reading it again would give other rows.
    pub live: bool,
    pub record: InputRecord,
}

/// The open tables. A database's snapshot lasts as long as they do.
pub struct Tables<'a> {
    options: &'a Options,
    access: &'a Sides<Access>,
    tables: Sides<Box<dyn Table>>,
}

/// What planning takes from the run, and not from the user.
#[derive(Clone, Default)]
pub struct Setting {
    pub seed: u64,
    /// A shortcut was tried, and did not do.
    pub by_values: bool,
    pub staging: Option<Staging>,
    /// What is known of the keys, if only listed ones are to be compared.
    pub shortlist: Option<Shortlist>,
    /// See [`Recheck::from_manifest`].
    pub from_manifest: bool,
}

impl<'a> Tables<'a> {
    /// `found` are columns that an earlier scan met. `pipes` is a private folder, if pipes can be read.
    pub fn open(
        options: &'a Options,
        access: &'a Sides<Access>,
        found: &Sides<Vec<String>>,
        pipes: Option<&Path>,
    ) -> Result<Self> {
        let inputs = &options.inputs;
        if inputs.all(|input| input.location == "-") {
            return Err(Error::input("only one table can be `-`").hint("give the other as a file, or as <(command)"));
        }
        let open = |side: Side, other_names: Option<&[String]>| {
            let (input, access, threads) = (&inputs[side], &access[side], options.threads);
            let table = shardiff_tables::open(Opening {
                side,
                input,
                access,
                other_names,
                found_columns: &found[side],
                pipes,
                threads,
                memory: options.ceiling,
            })?;
            match table.description().columns.len() {
                ..=limits::COLUMNS => Ok(table),
                count => {
                    Err(Error::input(format!("the {side} has {count} columns, and the limit is {}", limits::COLUMNS)))
                }
            }
        };
        if options.comparison.fingerprint.is_some() {
            return Ok(Self {
                options,
                access,
                tables: digest::with_twin(options, |names| open(Side::Source, names))?,
            });
        }
        // At once, since one process may be writing both pipes, and since object stores answer slowly.
        let mut tables = std::thread::scope(|scope| {
            let target = scope.spawn(|| open(Side::Target, None));
            let source = open(Side::Source, None);
            let target = target.join().map_err(|_| Error::internal("opening the target failed"))?;
            Ok::<_, Error>(Sides { source: source?, target: target? })
        })?;
        for (side, names) in titles::lent_names(tables.as_ref().map(|table| table.description()), &options.comparison) {
            tables[side] = open(side, Some(&names))?;
        }
        Ok(Self { options, access, tables })
    }

    /// Reads JSON tables to their ends for the names of their fields. Returns whether that added any to `found`, in
    /// which case the tables must be opened again.
    pub fn find_later_columns(&mut self, found: &mut Sides<Vec<String>>) -> Result<bool> {
        let later = Sides::try_new(|side| peek::later_columns(self, side))?;
        let any = later.any(|names| !names.is_empty());
        found.source.extend(later.source);
        found.target.extend(later.target);
        Ok(any)
    }

    /// Whether these columns would end the run before the scan, which is what usually finds the later ones. Or
    /// whether they are so many that comparing them would take long to find that there are too many.
    pub fn would_end_unscanned(&self) -> bool {
        const MANY: usize = 2_000;
        if self.tables.any(|table| table.is_open_ended() && table.description().columns.len() > MANY) {
            return true;
        }
        let comparison = &self.options.comparison;
        let different = self.columns().and_then(|columns| {
            columns.require_something_to_compare()?;
            filters::filters(&columns)?;
            Ok(schema::check(&columns, comparison.schema, &mut Vec::new()).different)
        });
        different.ok().is_none_or(|different| different && comparison.fail_fast)
    }

    fn columns(&self) -> Result<Columns<'_>> {
        Columns::pair(self.options, self.tables.as_ref().map(|table| table.description()))
    }

    fn notes(&self) -> Vec<Note> {
        let tables = self.tables.as_ref().map(|table| table.description());
        let own = Side::BOTH.iter().flat_map(|&side| tables[side].notes.clone());
        own.chain(identity::check(&self.options.inputs, tables)).collect()
    }

    /// The answer of `shardiff schema`.
    pub fn schema_report(&self, physical: bool) -> Result<SchemaReport> {
        let (columns, mut notes) = (self.columns()?, self.notes());
        // In the other modes such tables are different, and the report shows why.
        if self.options.comparison.schema == SchemaMode::Common {
            columns.require_something_to_compare()?;
        }
        let schema = schema::check(&columns, self.options.comparison.schema, &mut notes);
        let physical = physical.then(|| Sides::try_new(|side| self.tables[side].footers())).transpose()?;
        let verdict = if schema.different { Verdict::Different } else { Verdict::Same };
        Ok(SchemaReport { format_version: FORMAT_VERSION, verdict, schema, notes, physical })
    }

    pub fn plan(&mut self, setting: Setting) -> Result<Plan> {
        let (options, comparison) = (self.options, &self.options.comparison);
        let (columns, mut notes) = (self.columns()?, self.notes());
        columns.require_something_to_compare()?;
        notes.extend(columns.compared.iter().filter_map(types::unused));
        let doubts = Doubts::new(&columns, &mut notes)?;
        let schema = schema::check(&columns, comparison.schema, &mut notes);
        let (renames, filters, mask) = (schema::renames(&columns), filters::filters(&columns)?, Mask::new(comparison));
        let scope = scope::scope(&columns, &schema, &doubts, &mask);
        let (digest, fingerprints) = digest::plan(&columns, &filters, &doubts, &mut notes)?;
        let (pairing, compared) = (columns.pairing, columns.compared);

        let stored = Side::BOTH.iter().flat_map(|&side| &self.tables[side].description().record.files);
        let stored = stored.map(|file| file.size).sum();
        let layouts = Sides::try_new(|side| {
            let filter = filters[side].as_ref().map(|spec| Filter::new(spec, side)).transpose()?;
            let needed = compared.iter().map(|pair| pair.at[side]).chain(filter.iter().flat_map(Filter::columns));
            let needed: Vec<_> = std::collections::BTreeSet::from_iter(needed).into_iter().collect();
            let (splits, split_bytes) = sizing::splits(options, stored);
            let keys = compared.iter().map(|pair| Ok((pair.at[side], Rule::new(pair.spec.clone())?)));
            let shortlist = setting.shortlist.as_ref().filter(|keys| !keys.is_spent());
            let lookup = shortlist.map(|shortlist| shortlist.on_side(side, keys)).transpose()?;
            let filters = filter.iter().map(|filter| filter as &dyn Prune).chain(lookup.iter().map(|keys| keys as _));
            let filters: Vec<_> = filters.collect();
            let filter = (!filters.is_empty()).then_some(&filters as &dyn Prune);
            self.tables[side].layout(&Need { columns: &needed, filter, splits, split_bytes })
        })?;
        let later: Vec<_> = self.notes().into_iter().filter(|note| !notes.contains(note)).collect();
        notes.extend(later);
        if let Some(side) = Side::BOTH.into_iter().find(|&side| layouts[side].splits.len() >= SPLITS) {
            return Err(Error::input(format!(
                "the {side} has more than {SPLITS} files or row groups, which is the limit"
            )));
        }

        let remote =
            options.inputs.any(|input| !is_local(&input.location) && !shardiff_databases::is_url(&input.location))
                || setting.staging.as_ref().is_some_and(|staging| !is_local(&staging.folder));
        let splits = layouts.as_ref().map(|layout| &layout.splits[..]);
        let (groups, buckets, match_bytes) = (
            sizing::groups(options, splits, remote),
            sizing::buckets(options, splits),
            sizing::match_bytes(options, splits),
        );
        let tables = Sides::new(|side| job::Table {
            format: layouts[side].spec.format.clone(),
            detail: layouts[side].spec.detail.clone(),
            // A database's options are its driver's, and may name the driver's path.
            storage: match shardiff_databases::is_url(&options.inputs[side].location) {
                true => Vec::new(),
                false => self.access[side].settings().options,
            },
            splits: layouts[side].splits.len() as u32,
        });
        let mut splits =
            layouts.map(|layout| (layout.rows.map(|rows| rows.saturating_sub(layout.pruned)), layout.splits));
        let mut sides = Sides::new(|side| {
            let (promised, mut splits) = std::mem::take(&mut splits[side]);
            let live = shardiff_databases::is_url(&options.inputs[side].location);
            splits.iter_mut().for_each(|split| split.spooled |= split.guess.rows > sizing::REREAD_ROWS);
            SidePlan {
                splits,
                groups: groups[side].clone(),
                promised,
                live,
                record: self.tables[side].description().record.clone(),
            }
        });
        let Setting { seed, by_values, staging, shortlist, from_manifest } = setting;
        let recheck = Recheck { listed: shortlist.is_some(), from_manifest, ..recheck(comparison)? };
        // A list and a fingerprint's sums must meet the record of every row, hashed by its values.
        let by_values = by_values || recheck.is_any() || digest.is_some();
        // The keys that differ are taken from the rows on their way into a manifest.
        let (samples, manifest) = (comparison.samples, comparison.manifest || recheck.settling);
        let mut job = Job {
            seed,
            pairing,
            columns: compared,
            filters,
            tables,
            buckets,
            by_lines: false,
            digest,
            samples,
            manifest,
            repair: comparison.repair,
            recheck,
            staging,
            remote,
        };
        job.prepare()?;
        dates::settle(self, &mut job, &sides, &mut notes)?;
        if job.repair {
            repair::admit(&job)?;
        }
        let identical = inside::compare(self, &mut job, &mut sides, &mut notes)?;

        let needs_all = [("--settle", recheck.settling), ("--accept", recheck.accepting), ("a manifest", manifest)];
        let needs_all = needs_all.into_iter().find_map(|(what, needs)| needs.then_some(what));
        if let Some(what) = needs_all.filter(|_| comparison.fail_fast) {
            let text = format!("--fail-fast has no effect, because {what} needs every row");
            notes.push(Note::new("fail_fast_off", None, text));
        }
        let (unique_key, max_diffs) = (comparison.unique_key, comparison.max_diffs.clone().unwrap_or_default());
        let fail_fast = comparison.fail_fast && needs_all.is_none() && job.digest.is_none();
        // Unequal lines do not make "different" certain.
        let by_lines = !by_values && !fail_fast && lines::may_serve(self, &job, &sides);
        let walks = walks::stretches(options, &job, &sides).filter(|_| !by_values);
        let trial = (by_lines || walks.is_some()).then(|| trial::take(self, &job, &sides)).flatten();
        job.by_lines = by_lines && trial.as_ref().is_some_and(|trial| lines::pay(&job, trial));
        Ok(Plan {
            job: Arc::new(job),
            sides,
            schema,
            notes,
            renames,
            scope,
            source_in_part: scope::leaves_rows_out(&options.inputs.source),
            doubts,
            fingerprints,
            mask,
            lists: Lists::default(),
            min_rows: comparison.min_rows,
            unique_key,
            max_diffs,
            fail_fast,
            match_bytes,
            identical,
            gates: Sides::new(|side| shardiff_databases::gates(&options.inputs[side], side)),
            walks: walks.filter(|_| trial.as_ref().is_some_and(walks::pay)).unwrap_or_default(),
        })
    }

    /// Columns that could be the key of a keyless run: a declared key, or else one whose first rows are all distinct.
    pub fn likely_key(&self, plan: &Plan, look_at_rows: bool) -> Option<Vec<String>> {
        let compared: Vec<_> = plan.job.columns.iter().map(|pair| pair.name.as_str()).collect();
        let declared = Side::BOTH.into_iter().find_map(|side| {
            let key = &self.tables[side].description().primary_key;
            let key = key.iter().map(|name| Some(compared[names::position(name, &compared)?].to_owned()));
            key.collect::<Option<Vec<_>>>().filter(|key| !key.is_empty())
        });
        declared.or_else(|| look_at_rows.then(|| peek::distinct_column(self, plan).ok()?.map(|name| vec![name]))?)
    }
}
