//! DuckDB, whose own library is an ADBC driver.

use super::arrays::{self, Transfer};
use super::session::{Session, Setup};
use super::{Described, Dialect, Found, Statement};
use crate::address::Address;
use crate::definition::{Definition, Filled};
use crate::plan::{Column, Plan, Quotes};
use crate::pushdown::{Conditions, Syntax};
use arrow_schema::{DataType, Field};
use shardiff_common::Result;
use shardiff_values::types::Type;

/// It cannot scan a wide table in less, and would fill any more with pages that we have already read.
const MEMORY: (usize, usize) = (128 << 20, 1 << 30);

/// The columns of the tables of one name, in any schema. Views are not among them.
const LISTED: &str =
    "SELECT lower(t.schema_name), lower(t.database_name), t.estimated_size, c.column_name, c.is_generated
    FROM duckdb_tables() t JOIN information_schema.columns c
        ON (c.table_catalog, c.table_schema, c.table_name) = (t.database_name, t.schema_name, t.table_name)
    WHERE lower(t.table_name) = lower(?)";

pub struct Duckdb;

impl Dialect for Duckdb {
    fn setup(&self, address: &Address, memory: usize) -> Result<Setup> {
        let memory = format!("{}MiB", memory.clamp(MEMORY.0, MEMORY.1) >> 20);
        let usual = [
            ("autoinstall_known_extensions", "false"),
            ("memory_limit", &memory),
            ("threads", "1"),
            // It would spill into a folder beside the file.
            ("temp_directory", ""),
        ];
        let fixed = [
            ("path", super::file::existing(address)?),
            ("access_mode", "read_only"),
            ("arrow_lossless_conversion", "true"),
        ];
        let own = address.parameters.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let own = own.filter(|(key, _)| !["driver", "entrypoint", "wide"].contains(key));
        let options = usual.into_iter().chain(own).chain(fixed).map(|(key, value)| (key.to_owned(), value.to_owned()));
        let options = options.collect::<std::collections::BTreeMap<_, _>>().into_iter().collect();
        Ok(Setup { driver: "duckdb".into(), options, statements: vec!["SET TimeZone = 'UTC'".into()] })
    }

    fn describe(&self, session: &mut Session, subject: Described) -> Result<Found> {
        let columns = subject.schema.fields().iter().map(|field| {
            let as_text =
                |ty| super::spelled(field.name(), Quotes::STANDARD, ty, |name| format!("CAST({name} AS VARCHAR)"));
            match arrays::name_of(field).as_str() {
                _ if let Some(tagged) = tagged(&Quotes::STANDARD.name(field.name()), field.data_type(), 0) => {
                    let mut column = super::spelled(field.name(), Quotes::STANDARD, Type::String, |_| {
                        format!("CAST({tagged} AS VARCHAR)")
                    });
                    column.note_text("UNION");
                    column
                }
                "hugeint" | "uhugeint" | "bignum" | "varint" => as_text(Type::Numeric),
                _ if subject.wanted.is_wide(field.name()) => as_text(Type::String),
                _ => match super::column(field, Quotes::STANDARD, "VARCHAR") {
                    column if column.codec == Transfer::Arrow => {
                        Column { codec: Transfer::WrappingIntervals, ..column }
                    }
                    column => column,
                },
            }
        });
        let (mut columns, mut key, mut rows) = (columns.collect::<Vec<_>>(), Vec::new(), None);
        if subject.table.is_some() {
            let name = subject.relation.sql();
            let described = session.texts(&format!("DESCRIBE {name}"), None)?;
            key.extend(
                described.iter().filter(|row| row.get(3).is_some_and(|key| key == "PRI")).map(|row| row[0].clone()),
            );
            let table = subject.table.iter().flatten().last().map(String::as_str);
            let listed = session.texts(LISTED, table)?;
            // Which of the tables of that name it is.
            let parts =
                subject.table.iter().flatten().rev().skip(1).map(|part| part.to_lowercase()).collect::<Vec<_>>();
            let schema = parts.first().map_or("main", |part| part.as_str());
            let own =
                |row: &&Vec<String>| row[0] == schema || (parts.len() == 1 && row[0] == "main" && row[1] == schema);
            for (column, described) in columns.iter_mut().zip(&described) {
                let Some(row) = listed.iter().filter(own).find(|row| row[3] == column.field.name) else { continue };
                let filled = if row[4] == "ALWAYS" { Filled::Generated } else { Filled::AsWritten };
                column.definition = Some(Definition { ty: described[1].clone(), filled, ..Definition::default() });
                rows = row[2].parse().ok();
            }
        }
        Ok(Found { rows, ..subject.found(columns, key) })
    }

    /// A subquery keeps its order here, and its unneeded columns are not read.
    fn statement(&self, plan: &Plan<Transfer>, columns: &[usize]) -> Statement {
        let Conditions { sql, values } = plan.conditions(Syntax::Duckdb, Vec::new());
        let sql = plan.select(&plan.selected(columns), sql);
        Statement { sql, values, places: (0..columns.len()).collect(), ..Statement::default() }
    }
}

/// The value with each `UNION` in it as the text `{'tag': member}`, or None if it has none. A cast would drop the tag,
/// and Arrow cannot tell a NULL union from a NULL in its first member.
fn tagged(value: &str, ty: &DataType, depth: usize) -> Option<String> {
    let tag = |field: &Field| format!("'{}'", field.name().replace('\'', "''"));
    let part = |value: String, field: &Field| tagged(&value, field.data_type(), depth + 1).ok_or(value);
    let either = |part: Result<String, String>| part.unwrap_or_else(|plain| plain);
    let list = |list: String, item: &Field| {
        let each = format!("shardiff_item{depth}");
        Some(format!("[{} FOR {each} IN {list}]", part(each.clone(), item).ok()?))
    };
    match ty {
        DataType::Union(members, _) => {
            let cases = members.iter().map(|(_, member)| {
                let inner = either(part(format!("union_extract({value}, {})", tag(member)), member));
                format!(" WHEN {0} THEN CAST({{{0}: {inner}}} AS VARCHAR)", tag(member))
            });
            Some(format!("CASE union_tag({value}){} END", cases.collect::<String>()))
        }
        DataType::Struct(fields) => {
            let parts =
                fields.iter().zip(1..).map(|(field, n)| part(format!("struct_extract_at({value}, {n})"), field));
            let parts = Some(parts.collect::<Vec<_>>()).filter(|parts| parts.iter().any(Result::is_ok))?;
            let parts: Vec<_> =
                fields.iter().zip(parts).map(|(field, part)| format!("{}: {}", tag(field), either(part))).collect();
            Some(format!("CASE WHEN {value} IS NOT NULL THEN {{{}}} END", parts.join(", ")))
        }
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => list(value.into(), item),
        DataType::Map(entry, _) => list(format!("map_entries({value})"), entry),
        _ => None,
    }
}
