//! From a cell of the source to the cell that the target would have to store in order to equal it.

use super::{Rule, Spec, order};
use crate::types::Type;
use crate::value::{self, Value, time};
use crate::{Result, Side, names};

pub struct Conversion {
    rule: Rule,
    /// Without `--normalize`, so that the target gets the original value wherever it can hold that.
    plain: Rule,
}

impl Conversion {
    pub fn new(spec: Spec) -> Result<Self> {
        Ok(Self { plain: Rule::new(Spec { steps: Vec::new(), ..spec.clone() })?, rule: Rule::new(spec)? })
    }

    pub fn target(&self) -> &Type {
        &self.rule.spec.types.target
    }

    /// None if no value of the target's type will do. Each candidate is put to the rule itself, so none is ever rounded.
    pub fn apply<'a>(&'a self, stored: &Value<'a>) -> Result<Option<Value<'a>>> {
        if self.rule.spec.is_symmetric() {
            return Ok(Some(stored.clone()));
        }
        let equal = |rule: &'a Rule, cell: &Value<'a>| -> Result<bool> {
            let source = rule.canonical(Side::Source, stored.clone())?;
            Ok(order(&source, &rule.canonical(Side::Target, cell.clone())?).is_eq())
        };
        for rule in [&self.plain, &self.rule] {
            let meant = rule.canonical(Side::Source, stored.clone())?;
            for (value, respelled) in [(stored, false), (&meant, false), (&meant, true)] {
                if let Some(cell) = self.fit(value, self.target(), respelled)
                    && equal(rule, &cell)?
                    && equal(&self.rule, &cell)?
                {
                    return Ok(Some(cell));
                }
            }
        }
        Ok(None)
    }

    /// If `respelled`, a string becomes a JSON string in a document, and an instant is put on the target's clock.
    fn fit(&self, value: &Value, ty: &Type, respelled: bool) -> Option<Value<'static>> {
        let string = |text: String| Value::String(text.into_bytes().into());
        let text = || match *value {
            Value::Instant { nanos, utc } => time::show_instant(nanos, utc || respelled).replace('T', " "),
            _ => value.to_string(),
        };
        let stored = |value: Value| {
            let cells = value::build(ty, &[value]).ok()?;
            value::read(ty, &cells, 0).ok().map(Value::into_owned)
        };
        Some(match (ty, value) {
            (_, Value::Null) => Value::Null,
            (Type::List(item), Value::List(items)) => {
                Value::List(items.iter().map(|one| self.fit(one, item, respelled)).collect::<Option<_>>()?)
            }
            (Type::Map(keys, items), Value::Map(entries)) => {
                let entry =
                    |(key, item): &(Value, Value)| self.fit(key, keys, respelled).zip(self.fit(item, items, respelled));
                Value::Map(entries.iter().map(entry).collect::<Option<_>>()?)
            }
            (Type::Struct(fields), Value::Object(members)) => {
                let known: Vec<_> = members.iter().map(|(name, _)| String::from_utf8_lossy(name)).collect();
                let mut pairs = names::pair_as(&known, &names::of(fields), self.rule.spec.loose_names);
                pairs.sort_by_key(|at| at.target);
                // A field that only the target has would be lost.
                let members =
                    (pairs.len() == fields.len()).then_some(pairs)?.into_iter().zip(fields).map(|(at, field)| {
                        Some((
                            field.name.clone().into_bytes().into(),
                            self.fit(&members[at.source].1, &field.ty, respelled)?,
                        ))
                    });
                Value::Object(members.collect::<Option<_>>()?)
            }
            (Type::List(_) | Type::Map(..) | Type::Struct(_) | Type::Variant, _) => return None,
            (Type::Json, Value::String(_)) if !respelled => value.clone().into_owned(),
            (Type::Json, _) => string(value.inner()),
            (Type::Text(_), _) => string(string(text()).inner()),
            (Type::String | Type::Binary, Value::String(_) | Value::Uuid(_)) => stored(value.clone())?,
            (Type::String | Type::Binary, _) => string(text()),
            (_, &Value::Instant { nanos, .. }) if respelled => {
                stored(Value::Instant { nanos: time::on_clock(nanos, self.rule.zones.target.as_ref()?), utc: false })?
            }
            _ => stored(value.clone())?,
        })
    }
}
