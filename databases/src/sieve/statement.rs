//! The statement that finds the rows to stream, and when there can be one.

use super::{Half, Sieved, filter};
use crate::plan::Column;
use crate::pushdown::Bound;
use shardiff_common::job::{Job, Pairing};
use shardiff_common::split::Position;
use shardiff_common::{Side, Sides};
use shardiff_values::rule::{Spec, Step};
use shardiff_values::types::{Kind, Type};

/// What is selected from each row.
pub struct Listed {
    /// Rows that could cancel or pair agree on these.
    groups: Vec<Sides<String>>,
    image: Sides<String>,
    /// 1 if the row passes its side's filter, else 0.
    pub passes: Sides<String>,
}

/// None if identical rows may not be equal, or are not to be expected, or if the server cannot tell which keys repeat.
pub fn listed<B: Sieved>(job: &Job, sides: &Sides<Half<B>>) -> Option<Listed> {
    let is_one_table = sides.source.plan.relation == sides.target.plan.relation;
    let has_our_name = |column: &Column<B::Codec>| column.field.name.to_lowercase().starts_with("shardiff_");
    // The server would count identical rows whose keys are not listed.
    let chooses_rows = job.pairing == Pairing::Position || job.recheck.listed;
    if chooses_rows || is_one_table || sides.any(|side| side.plan.columns.iter().any(has_our_name)) {
        return None;
    }
    let (mut groups, mut exact) = (Vec::new(), Sides::<Vec<_>>::default());
    for pair in &job.columns {
        let (columns, types) = (Sides::new(|side| &sides[side].plan.columns[pair.at[side]]), &pair.spec.types);
        let declared =
            Sides::try_new(|side| columns[side].definition.as_ref().map(|known| &known.ty).ok_or(())).ok()?;
        let has_one_form = types.all(|ty| matches!(ty, Type::Int { .. }))
            || types.all(|ty| *ty == Type::String)
            || (declared.source == declared.target
                && (types.source == types.target || types.all(|ty| ty.kind() == Kind::Number)));
        if !has_one_form || pair.spec.readings.source != pair.spec.readings.target || !pair.spec.expected.is_empty() {
            return None;
        }
        Side::BOTH.into_iter().try_for_each(|side| B::exact(columns[side]).map(|form| exact[side].push(form)))?;
        match (can_group(&pair.spec), pair.spec.key) {
            (false, true) => return None,
            (true, key) if key || job.pairing == Pairing::Keyless => groups.push(columns.map(B::grouped)),
            _ => {}
        }
    }
    let passes =
        Sides::try_new(|side| filter::passes(job.filters[side].as_ref(), side, &sides[side]).ok_or(())).ok()?;
    Side::BOTH.into_iter().for_each(|side| exact[side].push(passes[side].clone()));
    (!groups.is_empty()).then(|| Listed { groups, image: exact.map(B::image), passes })
}

/// Whether no option makes two values equal, or one NULL, that are not so to the server.
pub fn can_group(spec: &Spec) -> bool {
    let (ty, reading) = (&spec.types.source, &spec.readings.source);
    let acts_on = |step: &Step| match step {
        Step::Round(0..) if matches!(ty, Type::Int { .. }) => Kind::Null,
        Step::NanAsNull if matches!(ty, Type::Int { .. }) => Kind::Null,
        Step::Round(_) | Step::NanAsNull => Kind::Number,
        Step::Unordered => Kind::List,
        Step::Trim | Step::Lower | Step::Nfc | Step::CollapseSpaces | Step::EmptyAsNull => Kind::String,
    };
    let is_moved = reading.zone.is_some() && ty.kind() == Kind::Instant && !ty.is_utc() && *ty != Type::Date;
    [Kind::Boolean, Kind::Number, Kind::String, Kind::Instant, Kind::Time].contains(&ty.kind())
        && reading.declared.is_none()
        && !is_moved
        && (*ty == Type::Uuid || spec.steps.iter().all(|step| acts_on(step) != ty.kind()))
}

/// Gives each row to stream: its position; its side, plus 2 if it is identical and only drawn, plus 4 if it passes; and where it is.
pub fn statement<B: Sieved>(
    job: &Job,
    sides: &Sides<Half<B>>,
    listed: &Listed,
    drawn: &[Position],
    most: usize,
) -> (String, Vec<Bound>) {
    let mut bound = Vec::new();
    let [source, target] = Side::BOTH.map(|side| {
        let groups = listed.groups.iter().zip(0..).map(|(group, n)| format!(", {} AS g{n}", group[side]));
        let own =
            format!(", {} AS side, {} AS image, {} AS passes", side as u8, listed.image[side], listed.passes[side]);
        B::rows(&sides[side], &(own + &groups.collect::<String>()), &mut bound)
    });
    let groups: Vec<_> = (0..listed.groups.len()).map(|n| format!("g{n}")).collect();
    // Repeated and NULL keys are counted and warned of, so their rows are streamed even if they are identical.
    let single = match job.pairing {
        Pairing::Keyless => String::new(),
        _ => {
            groups.iter().fold(" AND count(*) OVER w = 2".into(), |all, group| format!("{all} AND {group} IS NOT NULL"))
        }
    };
    let drawn: String = drawn.iter().map(|position| format!(", {position}")).collect();
    let sql = format!(
        "SELECT shardiff_position, CAST(side + CASE WHEN identical THEN 2 ELSE 0 END + 4 * passes AS BIGINT), \
            CAST(shardiff_member AS BIGINT), {row} \
        FROM (SELECT shardiff_position, side, passes, shardiff_member, shardiff_row, \
                count(*) OVER w = 2 * sum(side) OVER w AND first_value(image) OVER w = last_value(image) OVER w{single} \
                    AS identical, \
                bool_or(side = 0 AND passes = 1 AND shardiff_position IN (-1{drawn})) OVER w AS drawn \
            FROM ({source} UNION ALL {target}) AS both_sides \
            WINDOW w AS (PARTITION BY {groups} ORDER BY image ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) \
        ) AS judged WHERE identical IS NOT TRUE OR drawn LIMIT {limit}",
        row = B::ROW,
        groups = groups.join(", "),
        limit = most + 1,
    );
    (sql, bound)
}
