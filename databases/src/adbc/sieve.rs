//! Comparing two tables inside DuckDB. While the file is unchanged, a row's `rowid` finds it again.

use super::arrays::Transfer;
use super::{Adbc, file};
use crate::dialect::{self, Dialect};
use crate::plan::Column;
use crate::pushdown::{Bound, Conditions, Syntax};
use crate::sieve::{Half, Kept, Sieved};
use shardiff_common::{Result, Sides};
use shardiff_values::types::{self, Type};
use shardiff_values::value::Value;

impl Sieved for Adbc {
    const INTEGER: Transfer = Transfer::Arrow;
    const ROW: &str = "shardiff_row";

    fn unite(sides: &mut Sides<Half<Self>>) -> Result<bool> {
        let paths = sides.as_ref().map(|side| std::fs::canonicalize(&side.address.path).ok());
        let shared = paths.source == paths.target;
        if shared {
            let state = file::State::of(&sides.source.address.path)?;
            sides.source.pin.iter_mut().chain(&mut sides.target.pin).for_each(|pin| pin.state = Some(state));
        }
        Ok(shared)
    }

    fn pin(sides: &mut Sides<Half<Self>>) -> Option<Self::Pin> {
        let hides_rowid = |column: &Column<Transfer>| column.field.name.eq_ignore_ascii_case("rowid");
        (!sides.any(|side| side.plan.columns.iter().any(hides_rowid))).then(|| sides.source.pin.clone())
    }

    fn rows(side: &Half<Self>, listed: &str, bound: &mut Vec<Bound>) -> String {
        let Conditions { sql, values } = side.plan.conditions(Syntax::Duckdb, std::mem::take(bound));
        *bound = values;
        let own = "row_number() OVER () - 1 AS shardiff_position, 0 AS shardiff_member, rowid AS shardiff_row";
        side.plan.select(&[&format!("{own}{listed}")], sql)
    }

    fn exact(column: &Column<Transfer>) -> Option<String> {
        let is_told = column.expression.is_some() || !dialect::duckdb::has_untold_types(column.definition.as_ref()?);
        is_told.then(|| spelled(column.selected(), &column.field.ty, 0))
    }

    fn grouped(column: &Column<Transfer>) -> String {
        match column.field.ty {
            Type::String => format!("encode(CAST({} AS VARCHAR))", column.selected()),
            _ => column.name.clone(),
        }
    }

    fn constant(column: &Column<Transfer>, value: &Value) -> Option<String> {
        let (definition, ty) = (column.definition.as_ref()?, &column.field.ty);
        let literal = dialect::duckdb::Duckdb.literal(definition, ty, value).ok()?;
        // A cast to any other type would read the text, where we compare it.
        if *ty != Type::String {
            Some(literal)
        } else {
            (definition.ty == "VARCHAR").then(|| format!("encode({literal})"))
        }
    }

    fn image(exact: Vec<String>) -> String {
        format!("unhex(sha256(concat({})))", exact.join(", "))
    }
}

/// Text that no other value has, and that shows where it ends. A cast of a whole list or struct would not.
fn spelled(value: &str, ty: &Type, depth: usize) -> String {
    let list = |list: &str, item: &Type| {
        let each = format!("shardiff_item{depth}");
        format!("array_to_string([{} FOR {each} IN {list}], '')", spelled(&each, item, depth + 1))
    };
    let inside = match ty {
        Type::List(item) => list(value, item),
        Type::Map(key, item) => list(&format!("map_entries({value})"), &Type::Struct(types::entry(key, item).into())),
        Type::Struct(fields) => {
            let fields = fields.iter().zip(1..);
            let fields =
                fields.map(|(field, n)| spelled(&format!("struct_extract_at({value}, {n})"), &field.ty, depth));
            fields.collect::<Vec<_>>().join(", ")
        }
        _ => format!("strlen(CAST({value} AS VARCHAR)), ':', CAST({value} AS VARCHAR)"),
    };
    format!("CASE WHEN {value} IS NULL THEN 'N' ELSE concat('(', {inside}, ')') END")
}

/// The condition for these rows. A list of literals would be slow to parse.
pub fn among(kept: &[Kept]) -> String {
    let rows: String = kept.iter().map(|kept| format!(",{}", kept.row)).collect();
    format!("rowid IN (SELECT CAST(unnest(string_split('-1{rows}', ',')) AS BIGINT))")
}
