//! `--where` in SQL, to count the identical rows that pass. Any other row is streamed, and the scan filters it.

use super::statement::can_group;
use super::{Half, Sieved};
use shardiff_common::Side;
use shardiff_values::filter::{Expr, FilterSpec, Op};
use shardiff_values::rule::{Conversion, Spec};
use shardiff_values::types::Type;
use shardiff_values::value::Value;

/// 1 if a row passes, else 0. None if the server might answer otherwise than we would.
pub fn passes<B: Sieved>(filter: Option<&FilterSpec>, side: Side, table: &Half<B>) -> Option<String> {
    let Some(filter) = filter else { return Some("1".into()) };
    Some(format!("CASE WHEN {} THEN 1 ELSE 0 END", condition(&filter.expr, filter, side, table)?))
}

fn condition<B: Sieved>(expr: &Expr, filter: &FilterSpec, side: Side, table: &Half<B>) -> Option<String> {
    let inner = |expr| condition(expr, filter, side, table).map(|sql| format!("({sql})"));
    let column = |at: usize| {
        let (spec, column) = (&filter.columns[at].spec, &table.plan.columns[filter.columns[at].at]);
        let has_zone = spec.readings[side].zone.is_some() && column.field.ty != Type::String;
        (spec.is_symmetric()
            || spec.types.all(|ty| ty.digits().is_some()) && spec.readings.all(|of| of.declared.is_none()))
        .then_some(column)
        .filter(|_| can_group(spec) && !has_zone)
    };
    Some(match expr {
        Expr::Constant(truth) => truth.map_or("CAST(NULL AS BOOLEAN)".into(), |truth| truth.to_string()),
        Expr::Not(expr) => format!("NOT {}", inner(expr)?),
        Expr::Join { all, parts } => {
            parts.iter().map(inner).collect::<Option<Vec<_>>>()?.join(if *all { " AND " } else { " OR " })
        }
        Expr::IsNull(at) => format!("{} IS NULL", B::grouped(column(*at)?)),
        Expr::Literal(at, op, literal) => {
            let (column, is_ordered) = (column(*at)?, !matches!(op, Op::Equal | Op::NotEqual));
            // The order of a server's bytes depends on its encoding.
            match column.field.ty {
                Type::String | Type::Uuid if is_ordered || !literal.quoted => return None,
                Type::Float { .. } | Type::Binary => return None,
                _ => {}
            }
            let reading = Conversion::new(Spec::plain(Type::String, column.field.ty.clone())).ok()?;
            let value = reading.apply(&Value::string(&literal.text)).ok()??;
            let operator = ["=", "<>", "<", "<=", ">", ">="][*op as usize];
            format!("{} {operator} {}", B::grouped(column), B::constant(column, &value)?)
        }
        Expr::Columns(..) => return None,
    })
}
