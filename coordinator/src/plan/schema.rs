//! The schema check: what is on one side only, what has another type, and whether that is a difference.

use super::columns::Columns;
use crate::options::SchemaMode;
use shardiff_common::report::{Note, Retyped, Schema, SchemaColumn};
use shardiff_common::{Side, Sides};
use shardiff_values::names;
use shardiff_values::types::{Field, Kind, Type, Unit};

pub fn check(columns: &Columns, mode: SchemaMode, notes: &mut Vec<Note>) -> Schema {
    let mut check = Check { loose: columns.loose_names(), ..Check::default() };
    for (at, field) in columns.tables.source.columns.iter().enumerate().filter(|(at, _)| columns.covered.source[*at]) {
        let (name, source) = (field.name.clone(), Some(field.ty.to_string()));
        let Some(pair) = columns.partner(at) else {
            check.schema.only_in_source.push(name.clone());
            check.schema.columns.push(SchemaColumn { name, source, ..SchemaColumn::default() });
            continue;
        };
        let target = &columns.tables.target.columns[pair.at.target];
        check.names(&name, &name, &target.name);
        if Side::BOTH.iter().all(|&side| pair.spec.declared(side).is_none()) {
            let known = check.schema.retyped.len();
            check.types(&name, &field.ty, &target.ty);
            let other_kinds = check.schema.retyped[known..].iter().filter(|retyped| !retyped.compatible);
            check.recoded.extend(other_kinds.filter(|_| pair.spec.is_recoded()).map(|retyped| retyped.column.clone()));
        }
        let target_name = Some(target.name.clone()).filter(|other| *other != name);
        check.schema.columns.push(SchemaColumn { name, target_name, source, target: Some(target.ty.to_string()) });
    }
    for (_, Field { name, ty }) in columns.lone(Side::Target).filter(|(at, _)| columns.covered.target[*at]) {
        check.schema.only_in_target.push(name.clone());
        check.schema.columns.push(SchemaColumn {
            name: name.clone(),
            target: Some(ty.to_string()),
            ..SchemaColumn::default()
        });
    }
    check.judge(mode, notes)
}

#[derive(Default)]
struct Check {
    schema: Schema,
    loose: bool,
    loosely_named: Vec<String>,
    narrowed: Vec<String>,
    untyped: Vec<String>,
    relaid: Vec<String>,
    recoded: Vec<String>,
}

/// The first few names, in backticks.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    let shown: Vec<_> = names.iter().take(8).map(|name| format!("`{}`", name.as_ref())).collect();
    let more =
        if names.len() > shown.len() { format!(" and {} more", names.len() - shown.len()) } else { String::new() };
    shown.join(", ") + &more
}

impl Check {
    fn names(&mut self, path: &str, source: &str, target: &str) {
        if source != target && names::position_as(source, &[target], self.loose).is_some() {
            self.loosely_named.push(path.into());
        }
    }

    fn types(&mut self, path: &str, source: &Type, target: &Type) {
        use Type::*;
        match (source, target) {
            (Text(_), Text(_)) => {}
            (Text(_), _) | (_, Text(_)) => self.untyped.push(path.into()),
            (a, b) if a == b => {}
            (List(a), List(b)) => self.types(path, a, b),
            (Map(a, x), Map(b, y)) => {
                self.types(&format!("{path}.key"), a, b);
                self.types(&format!("{path}.value"), x, y);
            }
            (Struct(a), Struct(b)) => {
                let (fields, pairs) = (Sides { source: a, target: b }, names::pair_fields(a, b, self.loose));
                for at in &pairs {
                    let path = format!("{path}.{}", a[at.source].name);
                    self.names(&path, &a[at.source].name, &b[at.target].name);
                    self.types(&path, &a[at.source].ty, &b[at.target].ty);
                }
                let lone = Sides::new(|side| {
                    let mut paths: Vec<_> =
                        fields[side].iter().map(|field| Some(format!("{path}.{}", field.name))).collect();
                    pairs.iter().for_each(|at| paths[at[side]] = None);
                    paths.into_iter().flatten()
                });
                self.schema.only_in_source.extend(lone.source);
                self.schema.only_in_target.extend(lone.target);
            }
            (WideTimestamp { utc: a }, Timestamp { unit: Unit::Nano, utc: b })
            | (Timestamp { unit: Unit::Nano, utc: a }, WideTimestamp { utc: b })
                if a == b =>
            {
                self.relaid.push(path.into());
            }
            _ => {
                let kinds = [source.kind(), target.kind()];
                let compatible = kinds[0] == kinds[1]
                    || kinds.contains(&Kind::Null)
                    || (kinds.contains(&Kind::Document) && kinds.contains(&Kind::String));
                if compatible && is_narrower(target, source) {
                    self.narrowed.push(path.into());
                }
                let (source, target) = (source.to_string(), target.to_string());
                self.schema.retyped.push(Retyped { column: path.into(), source, target, compatible });
            }
        }
    }

    fn judge(mut self, mode: SchemaMode, notes: &mut Vec<Note>) -> Schema {
        let retyped = |compatible| {
            let retyped = self.schema.retyped.iter().filter(|retyped| retyped.compatible == compatible);
            retyped
                .map(|retyped| retyped.column.clone())
                .filter(|column| !self.recoded.contains(column))
                .collect::<Vec<_>>()
        };
        let (same_kind, other_kind) = (retyped(true), retyped(false));
        let common = mode == SchemaMode::Common;
        let ignoring = if self.loose {
            "paired by ignoring case, `_`, `-` and spaces"
        } else {
            "paired by ignoring case and outer spaces"
        };
        let findings = [
            (
                &self.schema.only_in_source,
                common,
                "only_in_source",
                Some(Side::Source),
                "only in the source, and not compared",
            ),
            (
                &self.schema.only_in_target,
                common,
                "only_in_target",
                Some(Side::Target),
                "only in the target, and not compared",
            ),
            (&other_kind, common, "other_kind", None, "of another kind in the target"),
            (
                &same_kind,
                mode != SchemaMode::Strict,
                "retyped",
                None,
                "of another type in the target, and compared by value",
            ),
            (&self.recoded, true, "recoded", None, "of another kind in the target, and recoded by --expect"),
            (&self.relaid, true, "other_layout", None, "of one type in two layouts"),
            (&self.untyped, true, "untyped", None, "text on one side, read as the other side's type"),
            (&self.loosely_named, true, "paired_loosely", None, ignoring),
        ];
        let mut different = false;
        for (columns, only_noted, code, side, what) in findings.into_iter().filter(|(columns, ..)| !columns.is_empty())
        {
            different |= !only_noted;
            notes.extend(only_noted.then(|| Note::new(code, side, format!("{what}: {}", some_of(columns)))));
        }
        if !self.narrowed.is_empty() && mode == SchemaMode::Compatible {
            let text =
                format!("the target's type is narrower, so later values may not fit: {}", some_of(&self.narrowed));
            notes.push(Note::warning("narrower", Side::Target, text));
        }
        self.schema.different = different;
        self.schema
    }
}

/// Whether `wide` has values that `narrow`, of the same kind, cannot hold.
fn is_narrower(narrow: &Type, wide: &Type) -> bool {
    use Type::*;
    let nanos = |ty: &Type| match ty {
        Timestamp { unit, .. } | Time { unit } | Duration { unit } => unit.nanos(),
        Date => i64::MAX,
        _ => 1,
    };
    match (narrow, wide) {
        (_, Null) | (Numeric, _) => false,
        (Null, _) | (_, Numeric) | (Uuid, _) | (String, Binary) => true,
        (&Int { bits, signed }, &Int { bits: b, signed: s }) => {
            (s && !signed) || bits - u8::from(signed) < b - u8::from(s)
        }
        (Float { bits }, Float { bits: b }) => bits < b,
        // The decimal digits that a float of each width always keeps.
        (Float { bits }, _) => {
            wide.digits().is_some_and(|(whole, places)| whole + places > [3, 6, 15][usize::from(bits / 32)])
        }
        (_, Float { .. }) => true,
        (Int { .. }, Decimal { .. }) => narrow.digits().zip(wide.digits()).is_some_and(|(a, b)| a.0 <= b.0 || b.1 > 0),
        _ => narrow.digits().zip(wide.digits()).map_or(nanos(narrow) > nanos(wide), |(a, b)| a.0 < b.0 || a.1 < b.1),
    }
}

/// Lone columns of the two sides that are probably one column: of one kind, and alike in name or in the same place.
pub fn renames(columns: &Columns) -> Vec<Sides<String>> {
    const CONSIDERED: usize = 200;
    let lone = Sides::new(|side| {
        columns.lone(side).filter(|(at, _)| columns.covered[side][*at]).take(CONSIDERED).collect::<Vec<_>>()
    });
    let mut candidates = Vec::new();
    for (source_at, source) in &lone.source {
        for (target_at, target) in &lone.target {
            let kinds = [source.ty.kind(), target.ty.kind()];
            let likeness = names::likeness(&source.name, &target.name);
            let alone = lone.all(|lone| lone.len() == 1) && source.ty == target.ty;
            if (kinds[0] == kinds[1] || kinds.contains(&Kind::Text))
                && (likeness >= 0.8 || source_at == target_at || alone)
            {
                candidates.push((likeness, Sides { source: source.name.clone(), target: target.name.clone() }));
            }
        }
    }
    candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut renames: Vec<Sides<String>> = Vec::new();
    for (_, names) in candidates {
        if renames.iter().all(|taken| taken.source != names.source && taken.target != names.target) {
            renames.push(names);
        }
    }
    renames
}
