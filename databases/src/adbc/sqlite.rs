//! SQLite, where a value has a storage class and a column has no fixed type.
//!
//! A first pass finds the classes in each column, and those decide its type. The driver guesses a type from a
//! column's first rows and rounds or refuses what follows, so each class is selected as a column of its own, under a
//! made-up first row that settles the guess.

use super::arrays::{self, Transfer};
use super::session::{Session, Setup};
use super::{Described, Dialect, Found, Statement};
use crate::address::{self, Address};
use crate::cells::Cells;
use crate::definition::{Definition, Filled};
use crate::plan::{Column, Plan, Quotes, Relation};
use crate::pushdown::{Conditions, Syntax};
use crate::{WINDOW_BYTES, fault};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, BinaryViewArray, Float64Array, Int64Array, new_null_array};
use arrow_schema::DataType;
use shardiff_common::report::Note;
use shardiff_common::{Error, Result};
use shardiff_values::types::{Origin, Type};
use shardiff_values::value::Number;
use std::sync::Arc;

/// A set of the bits below.
pub type Classes = u8;

const INTEGER: Classes = 1;
const REAL: Classes = 2;
const TEXT: Classes = 4;
const BLOB: Classes = 8;

/// Each class, its name, and a value of it.
const CLASSES: [(Classes, &str, &str); 4] =
    [(INTEGER, "integer", "0"), (REAL, "real", "0.5"), (TEXT, "text", "'a'"), (BLOB, "blob", "x'00'")];

fn each(classes: Classes) -> impl Iterator<Item = (Classes, &'static str, &'static str)> {
    CLASSES.into_iter().filter(move |(class, ..)| classes & class != 0)
}

pub struct Sqlite;

impl Dialect for Sqlite {
    fn setup(&self, address: &Address, _memory: usize) -> Result<Setup> {
        address.allow_only(&["driver", "entrypoint"])?;
        let uri = format!("file:{}?mode=ro", address::encode(super::file::existing(address)?));
        // The transaction keeps its lock from the first read until the connection is closed.
        let statements = ["PRAGMA busy_timeout = 10000", "PRAGMA query_only = 1", "BEGIN"].map(Into::into).into();
        Ok(Setup { driver: "sqlite".into(), options: vec![("uri".into(), uri)], statements })
    }

    fn describe(&self, session: &mut Session, subject: Described) -> Result<Found> {
        let names: Vec<_> = subject.schema.fields().iter().map(|field| field.name()).collect();
        // The sum of distinct bits is their union. Integers take two: 32 for those that could be booleans, else 16.
        let survey = |name: &&String| {
            format!(
                ", sum(DISTINCT CASE typeof({0}) WHEN 'integer' THEN CASE WHEN {0} IN (0, 1) THEN 32 ELSE 16 END \
                 WHEN 'real' THEN {REAL} WHEN 'text' THEN {TEXT} WHEN 'blob' THEN {BLOB} END)",
                Quotes::STANDARD.name(name)
            )
        };
        let sql =
            format!("SELECT count(*){} FROM {}", names.iter().map(survey).collect::<String>(), subject.relation.sql());
        let counts: Vec<u64> =
            session.texts(&sql, None)?.concat().iter().map(|count| count.parse().unwrap_or(0)).collect();
        let (&rows, seen) = counts.split_first().ok_or_else(|| Error::input("the rows cannot be counted"))?;
        let mut declared = match subject.table.iter().flatten().last() {
            Some(table) => {
                session.texts("SELECT name, upper(type), pk, hidden FROM pragma_table_xinfo(?)", Some(table))?
            }
            None => Vec::new(),
        };
        let table = subject.table.iter().flatten().last().map_or("", String::as_str);
        let kind = "SELECT count(*) FROM sqlite_master WHERE type = 'table' AND name = ? COLLATE NOCASE";
        let is_table = session.texts(kind, Some(table))?.concat() != ["0"];
        let has_one_key = declared.iter().filter(|row| row[2] != "0").count() == 1;
        let columns = names.iter().zip(seen).map(|(name, &seen)| {
            let listed = declared.iter().find(|row| row[0] == **name);
            let declared = listed.map_or("", |row| &row[1]);
            let classes = seen as Classes & 15 | Classes::from(seen >= 16);
            let is_boolean = declared.starts_with("BOOL") && seen & !32 == 0 && !subject.wanted.is_wide(name);
            let ty = if is_boolean { Type::Boolean } else { type_of(classes, declared) };
            let mut column = Column::new(name, Quotes::STANDARD, ty, Transfer::Sqlite(classes));
            let mixed = classes.count_ones() > 1 && column.field.ty == Type::Json;
            column.definition = listed.filter(|_| is_table).map(|row| {
                let filled = if ["2", "3"].contains(&&*row[3]) { Filled::Generated } else { Filled::AsWritten };
                let numbered = has_one_key && row[2] != "0" && declared == "INTEGER";
                Definition { ty: declared.into(), filled, mixed, numbered, ..Definition::default() }
            });
            if mixed {
                let held: Vec<_> = each(classes).map(|(_, name, _)| name).collect();
                column.note = Some(format!("mixes {} values, so it is read as documents", held.join(" and ")));
            }
            column
        });
        let columns = columns.collect();
        // Generated columns are hidden in other ways, and `*` selects them.
        let notes = declared.iter().filter(|row| row[3] == "1").map(|row| {
            let text = format!("hidden column `{}` is an argument of a virtual table, so it is not compared", row[0]);
            Note::new("hidden_column", None, text)
        });
        let notes = notes.collect();
        declared.retain(|row| row[2] != "0");
        declared.sort_by_key(|row| row[2].parse::<u32>().ok());
        let key = declared.into_iter().map(|mut row| row.remove(0)).collect();
        // The file bounds the table's size. Too high a guess only makes batches short.
        let bytes = session.texts("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size", None)?;
        let bytes = bytes.concat().first().and_then(|bytes| bytes.parse().ok());
        Ok(Found { rows: Some(rows), bytes, notes, ..subject.found(columns, key) })
    }

    fn statement(&self, plan: &Plan<Transfer>, columns: &[usize]) -> Statement {
        let (mut first_row, mut listed, mut places, mut guard) = (Vec::new(), Vec::new(), Vec::new(), String::new());
        for Column { name, codec, .. } in columns.iter().map(|&column| &plan.columns[column]) {
            let classes = if let Transfer::Sqlite(classes) = *codec { classes } else { 0 };
            places.push(listed.len());
            guard += &format!(" WHEN typeof({name}) NOT IN ('null'");
            for (_, class, example) in each(classes) {
                first_row.push(example);
                listed.push(format!("CASE typeof({name}) WHEN '{class}' THEN {name} END"));
                guard += &format!(", '{class}'");
            }
            guard += ") THEN 1";
        }
        first_row.push("0");
        listed.push(format!("CASE WHEN 0 THEN 0{guard} ELSE 0 END"));
        let Conditions { sql, values } = plan.conditions(Syntax::Sqlite, Vec::new());
        let rows = plan.select(&listed.iter().map(String::as_str).collect::<Vec<_>>(), sql);
        // Within a union, the order of a subquery is kept only if it has a limit.
        let limit = if matches!(plan.relation, Relation::Query(_)) { " LIMIT -1" } else { "" };
        Statement {
            sql: format!("SELECT {} UNION ALL SELECT * FROM ({rows}{limit})", first_row.join(", ")),
            values,
            places,
            options: vec![(
                "adbc.sqlite.query.batch_rows",
                (WINDOW_BYTES as u64 / plan.row_bytes).clamp(1, 1024) as i64,
            )],
            guarded: true,
        }
    }
}

fn type_of(classes: Classes, declared: &str) -> Type {
    let declares = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    match classes {
        0 => Type::Null,
        INTEGER => Type::Int { bits: 64, signed: true },
        REAL => Type::Float { bits: 64 },
        BLOB => Type::Binary,
        _ if classes == INTEGER | REAL => Type::Numeric,
        TEXT if declares(&["JSON"]) => Type::Json,
        // These are text only for want of a class, so they are read as the other side's type.
        TEXT if declares(&["DATE", "TIME"]) => Type::Text(Origin::Json { nested: false }),
        TEXT => Type::String,
        _ => Type::Json,
    }
}

/// A column's cells, from one array for each of its classes.
pub fn read(classes: Classes, ty: &Type, arrays: &[ArrayRef]) -> Result<ArrayRef> {
    let rows = arrays[0].len();
    let class = |class: Classes, absent: DataType| match each(classes).position(|(held, ..)| held == class) {
        Some(at) => {
            arrays.get(at).filter(|array| *array.data_type() == absent).cloned().ok_or_else(fault::changed_columns)
        }
        None => Ok(new_null_array(&absent, rows)),
    };
    let bytes = |which, layout| arrays::bytes(&class(which, layout)?);
    match (ty, classes) {
        (_, 0) => Ok(new_null_array(&ty.arrow(), rows)),
        (Type::Int { .. }, _) => class(INTEGER, DataType::Int64),
        (Type::Float { .. }, _) => class(REAL, DataType::Float64),
        (Type::Binary, _) => Ok(Arc::new(bytes(BLOB, DataType::Binary)?)),
        (Type::String | Type::Json, TEXT) => Ok(Arc::new(bytes(TEXT, DataType::Utf8)?)),
        (Type::Boolean, _) => {
            let integers = class(INTEGER, DataType::Int64)?;
            if integers.as_primitive::<Int64Type>().iter().flatten().any(|int| int & !1 != 0) {
                return Err(fault::changed_columns());
            }
            Ok(arrow_cast::cast(&integers, &DataType::Boolean)?)
        }
        _ => spell(
            class(INTEGER, DataType::Int64)?.as_primitive::<Int64Type>(),
            class(REAL, DataType::Float64)?.as_primitive::<Float64Type>(),
            &bytes(TEXT, DataType::Utf8)?,
            &bytes(BLOB, DataType::Binary)?,
        ),
    }
}

/// Each value as JSON, in which no two classes look alike but for the two of numbers. A blob is `{"blob":"00ff"}`.
fn spell(
    integers: &Int64Array,
    reals: &Float64Array,
    texts: &BinaryViewArray,
    blobs: &BinaryViewArray,
) -> Result<ArrayRef> {
    let mut cells = Cells::new(&DataType::BinaryView);
    for row in 0..integers.len() {
        if integers.is_valid(row) {
            cells.push_bytes(integers.value(row).to_string().as_bytes());
        } else if reals.is_valid(row) {
            let spelling = match reals.value(row) {
                f64::INFINITY => "Infinity".into(),
                f64::NEG_INFINITY => "-Infinity".into(),
                real => Number::double(real).exact().to_string(),
            };
            cells.push_bytes(spelling.as_bytes());
        } else if texts.is_valid(row) {
            let mut json = vec![b'"'];
            for &byte in texts.value(row) {
                match byte {
                    b'"' | b'\\' => json.extend([b'\\', byte]),
                    ..b' ' => json.extend(format!("\\u{byte:04x}").bytes()),
                    _ => json.push(byte),
                }
            }
            json.push(b'"');
            cells.push_bytes(&json);
        } else if blobs.is_valid(row) {
            let hex: String = blobs.value(row).iter().map(|byte| format!("{byte:02x}")).collect();
            cells.push_bytes(format!(r#"{{"blob":"{hex}"}}"#).as_bytes());
        } else {
            cells.push_null();
        }
    }
    cells.finish()
}
