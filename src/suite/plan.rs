//! What a suite will compare, and how. All that is wrong with the suite as a whole is found before a row is compared.

use super::Request;
use super::fit::{self, Columns, Fitted};
use super::lists::Lists;
use crate::args::settings::Settings;
use crate::compare::Shell;
use crate::machine::Resources;
use shardiff_common::error::Role;
use shardiff_common::input;
use shardiff_common::report::Note;
use shardiff_common::{Error, Result, Side, Sides};
use shardiff_coordinator::plan::Survey;
use shardiff_coordinator::suite::{Choice, Lanes, Pair, Pairs, Section};
use shardiff_coordinator::{Jobs, Options};
use shardiff_storage::Access;
use shardiff_tables::{Collection, Member};

/// What every table of a suite starts from.
pub struct Ground<'a> {
    pub request: &'a Request,
    /// Those of the whole run, whose inputs are the two sides.
    pub options: Options,
    access: Sides<Access>,
    staging: Access,
}

/// The sides' snapshots last as long as it does.
pub struct Plan {
    pub collections: Sides<Collection>,
    pub tables: Vec<Table>,
    pub lone: Sides<Vec<Member>>,
    pub skipped: Vec<String>,
    pub notes: Vec<Note>,
}

pub struct Table {
    pub members: Sides<Member>,
    /// Its section's settings.
    pub own: Settings,
    /// An error if it cannot be opened.
    pub survey: Result<Survey>,
    pub fitted: Fitted,
}

impl<'a> Ground<'a> {
    pub fn new(request: &'a Request, shell: &Shell, staging: Access) -> Self {
        Self { request, options: shell.options.clone(), access: shell.access.clone(), staging }
    }

    pub fn resources(&self) -> Resources {
        let Options { threads, memory, ceiling, .. } = self.options;
        Resources { threads, memory, ceiling }
    }

    /// Tables share their side's connections, unless they have settings of their own for it.
    pub fn access(&self, table: &Options) -> Sides<Access> {
        Sides::new(|side| match &table.inputs[side].options {
            same if *same == self.options.inputs[side].options => self.access[side].fork(),
            own => Access::new(input::Role::Side(side), own),
        })
    }

    fn collection(&self, side: Side) -> Result<Collection> {
        let chosen = &self.request.selection;
        let own = if side == Side::Source { &chosen.source_namespace } else { &chosen.target_namespace };
        let namespace = own.as_ref().or(chosen.namespace.as_ref()).map(String::as_str);
        let collection = Collection::open(side, &self.options.inputs[side], namespace, &self.access[side])?;
        match own.is_some() && collection.record.namespace.is_none() {
            true => Err(Error::input(format!("--{side}-namespace does not apply to a folder"))
                .hint("name the folder that holds the tables")),
            false => Ok(collection),
        }
    }

    /// Each side is read with the options of the side that `members` gives for it, so one table can stand for both.
    fn survey(&self, members: Sides<(Side, &Member)>, own: &Settings) -> Result<Survey> {
        let (defaults, settings) = (&self.request.defaults, self.request.defaults.clone().under(own));
        let args = settings.unbound_diff(self.request.locations())?;
        let (inputs, comparison) = (args.tables.inputs()?, args.tables.comparison());
        let access = self.access(&Options { inputs: inputs.clone(), ..Options::default() });
        let inputs = members.map(|(side, member)| member.input(inputs[side].clone()));
        let options = Options { inputs, comparison, ..self.options.clone() };
        let enough = |survey: &Survey| {
            let columns = Columns::new(survey, &settings);
            defaults.iter().all(|(known, values)| !columns.lacks(known, values))
        };
        let mask = self.request.mask();
        let survey = Survey::of(&options, &members.map(|(side, _)| access[side].clone()), enough);
        survey.map_err(|error| error.showing(Role::Place, |place| mask.place(place)))
    }

    /// A default's column must be in some table, if only in one that is not compared.
    fn check_columns<'m>(&self, tables: &[Table], mut others: impl Iterator<Item = (Side, &'m Member)>) -> Result<()> {
        let (defaults, mut more) = (&self.request.defaults, Vec::new());
        loop {
            let surveys = Vec::from_iter(tables.iter().flat_map(|table| &table.survey).chain(&more));
            let columns = Vec::from_iter(surveys.iter().map(|survey| Columns::new(survey, defaults)));
            // A table that cannot be opened may be the one that has it. A mistyped mask must still show nothing.
            let all_open = tables.iter().all(|table| table.survey.is_ok());
            // So may the target, if it is not at hand.
            let all_open = all_open && !(self.request.alone && self.request.config.is_some());
            let checked = defaults.filter(|known| all_open || known.name() == "mask" && !surveys.is_empty());
            let Some((known, name)) = fit::absent(&checked, &|name| columns.iter().any(|table| table.has(name))) else {
                return Ok(());
            };
            let next = others.find_map(|member| self.survey(Sides::new(|_| member), &Settings::default()).ok());
            let next = next.ok_or_else(|| fit::unknown(known, &name, &surveys))?;
            more.push(next);
        }
    }
}

/// One `table` or `query` for all tables would compare the same rows under every name.
fn refuse_other_rows(request: &Request, collections: &Sides<Collection>) -> Result<()> {
    let sections = request.sections.iter().map(|section| (&section.settings, Some(&section.place)));
    for (settings, place) in [(&request.defaults, None)].into_iter().chain(sections) {
        for (known, _) in settings.iter().filter(|(_, values)| !values.is_empty()) {
            let is_named = |side: &Side| {
                collections[*side].record.namespace.is_some() && !known.name().starts_with(&side.other().to_string())
            };
            let hint = match known.stem() {
                "query" if place.is_none() => "write it in the section of the table that it stands for",
                "table" if Side::BOTH.iter().any(is_named) => {
                    "choose tables with --only, and pair a renamed one with `target` in its section"
                }
                _ => continue,
            };
            let error = Error::input(format!("--{} does not apply to a suite's tables", known.name())).hint(hint);
            return Err(place.into_iter().fold(error, Error::at));
        }
    }
    Ok(())
}

impl Plan {
    pub fn new(ground: &Ground, jobs: &Jobs) -> Result<Self> {
        let request = ground.request;
        let lists = Lists::new(&request.defaults, &ground.staging)?;
        let collections = Sides::try_new(|side| ground.collection(side))?;
        refuse_other_rows(request, &collections)?;
        let sections = request.sections.iter();
        let choice = Choice {
            skip: &request.selection.skip,
            only: &request.selection.only,
            sections: sections
                .map(|it| Section { name: &it.name, target: it.target.as_deref(), place: &it.place })
                .collect(),
            loose_names: !request.defaults.get("loose-names").is_empty(),
        };
        let Pairs { compared, lone, skipped, notes } =
            Pairs::new(collections.as_ref().map(|it| &it.members[..]), &choice)?;
        let own = |pair: &Pair| pair.section.map(|at| request.sections[at].settings.clone()).unwrap_or_default();
        let survey =
            |at: usize| ground.survey(Sides::new(|side| (side, &compared[at].members[side])), &own(&compared[at]));
        let surveys = Lanes::new(&ground.options).survey(jobs, compared.len(), survey)?;
        let table = |(pair, survey): (Pair, Result<Survey>)| {
            let (own, mut notes) = (own(&pair), Vec::new());
            let defaults = lists.of(&pair.members.source.name, &request.defaults, &own, &mut notes);
            let mut fitted = survey.as_ref().map(|survey| fit::fit(&defaults, &own, survey)).unwrap_or_default();
            fitted.notes.extend(notes);
            Table { members: pair.members, own, survey, fitted }
        };
        let tables: Vec<_> = compared.into_iter().zip(surveys).map(table).collect();
        let alone = Side::BOTH.iter().flat_map(|&side| lone[side].iter().map(move |member| (side, member)));
        ground.check_columns(&tables, alone.chain(skipped.iter().flatten().map(|(side, member)| (*side, member))))?;
        let skipped = skipped.iter().filter_map(|found| Some(found.first()?.1.name.clone())).collect();
        Ok(Self { collections, tables, lone, skipped, notes })
    }
}
