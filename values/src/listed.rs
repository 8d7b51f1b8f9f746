//! The cells of a list (a manifest, or a table of keys) as the canonical forms of the cells that they stand for.
//!
//! A listed cell is first turned back into what its side would store, which undoes the manifest's export. The side's
//! own rule then reads it, with all of its options.

use crate::hash::Seed;
use crate::rule::{Rule, Spec};
use crate::types::{Origin, Type};
use crate::value::{self, Decimal, Number, Value, json, time};
use crate::{Error, Result, Side, Sides, names};

/// A manifest writes some values as it does others, and these choose between them.
#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    Likeliest,
    /// `0x…` stands for bytes that are not UTF-8.
    Escaped,
    /// So it does, and JSON's scalars are quoted in the way that is not usual in their column.
    Unusual,
}

/// How one column of a list is read for one pair of columns.
pub struct Listed {
    rule: Rule,
    ty: Type,
    /// The list is a manifest, so each cell is known to be one side's.
    exported: bool,
    /// The type that both sides' keys were given in a manifest.
    shared: Option<Type>,
    /// Text as each side's stored type.
    readers: Sides<Rule>,
    /// Text in its usual spelling, as what the source is read as.
    usual: Rule,
    /// On a side of JSON, whether text such as `12` is a string. A manifest has dropped the quotes.
    pub quoted: Sides<bool>,
}

impl Listed {
    pub fn new(spec: &Spec, ty: &Type, exported: bool) -> Result<Self> {
        let reader = |ty: &Type| Rule::new(Spec::plain(Type::Text(Origin::Csv), ty.clone()));
        Ok(Self {
            rule: Rule::new(spec.clone())?,
            ty: ty.clone(),
            exported,
            shared: spec.types.source.union(&spec.types.target).ok().filter(|_| exported && spec.key),
            readers: Sides::try_new(|side| reader(&spec.types[side]))?,
            usual: reader(&spec.effective(Side::Source))?,
            quoted: Sides::new(|_| true),
        })
    }

    pub fn rule(&self) -> &Rule {
        &self.rule
    }

    /// Whether a cell stands for another value in that spelling.
    pub fn may_be(&self, spelling: Spelling, cell: &Value) -> bool {
        let is_json = |ty: &Type| matches!(ty, Type::Text(Origin::Json { .. }));
        (spelling == Spelling::Unusual && self.rule.spec.types.any(is_json)) || self.holds_escaped(cell)
    }

    fn holds_escaped(&self, cell: &Value) -> bool {
        match cell {
            Value::String(text) => self.unescaped(text).is_some(),
            Value::List(items) => items.iter().any(|item| self.holds_escaped(item)),
            Value::Object(members) => members.iter().any(|(_, member)| self.holds_escaped(member)),
            Value::Map(entries) => {
                entries.iter().any(|(key, item)| self.holds_escaped(key) || self.holds_escaped(item))
            }
            _ => false,
        }
    }

    /// Adds what a scan of that side would add for the cells that a manifest's stand for.
    pub fn add_hashes(
        &self,
        side: Side,
        cells: &[Value],
        spelling: Spelling,
        seed: &Seed,
        sums: &mut [u64],
    ) -> Result<()> {
        let (ty, stored) =
            (&self.rule.spec.types[side], cells.iter().map(|cell| self.stored(side, cell.clone(), spelling)));
        if is_text(ty) {
            // Text against text has a hash of its own, which is not that of its canonical form.
            let cells = value::build(ty, &stored.collect::<Result<Vec<_>>>()?)?;
            return self.rule.add_hashes(side, &cells, seed, sums).map(drop);
        }
        for (sum, stored) in sums.iter_mut().zip(stored) {
            *sum = sum.wrapping_add(seed.value(&self.rule.canonical(side, stored?)?));
        }
        Ok(())
    }

    /// Every canonical form that a listed key may stand for, the likeliest first.
    pub fn forms<'a>(&'a self, side: Side, cell: &Value<'a>) -> Result<Vec<Value<'a>>> {
        let unsure = || {
            Error::input("the list has fractions or times for a key that is compared by its letters")
                .hint("list the keys as text, or read the tables' keys by value with --type")
        };
        // A spreadsheet's 2 is a float, which prints as `2.0`.
        let whole = match cell {
            _ if self.exported || !self.rule.compares_strings() => None,
            Value::Number(number) => Some(number.decimal().and_then(|number| number.whole()).ok_or_else(unsure)?),
            Value::Instant { .. } => return Err(unsure()),
            _ => None,
        };
        let mut forms = Vec::new();
        for cell in whole.map(|whole| Value::Number(Number::Exact(Decimal::new(whole, 0)))).iter().chain([cell]) {
            let unusual = self.may_be(Spelling::Unusual, cell).then_some(Spelling::Unusual);
            for spelling in [Spelling::Likeliest].into_iter().chain(unusual) {
                let form = self.form(side, cell, spelling)?;
                if forms.iter().all(|known| crate::rule::order(known, &form).is_ne()) {
                    forms.push(form);
                }
            }
        }
        Ok(forms)
    }

    /// A cell of a table that is no manifest is the source's, unless it reads only as the target's or in the usual way.
    pub fn form<'a>(&'a self, side: Side, cell: &Value<'a>, spelling: Spelling) -> Result<Value<'a>> {
        let cell = match (cell, &self.ty) {
            (Value::String(raw), Type::Text(Origin::Json { .. })) => {
                Value::String(json::unquote(raw).map_or_else(|_| raw.clone(), |bare| bare.into_owned().into()))
            }
            _ => cell.clone(),
        };
        let of_side = |side| self.rule.canonical(side, self.stored(side, cell.clone(), spelling)?);
        let (form, is_unread) = (of_side(side)?, |form: &Value| matches!(form, Value::String(_)));
        if self.exported || self.rule.compares_strings() || !is_unread(&form) {
            return Ok(form);
        }
        let (other, text) = (of_side(side.other())?, Value::String(cell.to_string().into_bytes().into()));
        let usual = self.usual.canonical(Side::Source, text)?;
        Ok(match (is_unread(&other), is_unread(&usual)) {
            (true, false) => usual,
            (true, true) if self.rule.texts[side].is_some() => form,
            _ => other,
        })
    }

    fn stored<'a>(&'a self, side: Side, cell: Value<'a>, spelling: Spelling) -> Result<Value<'a>> {
        let ty = &self.rule.spec.types[side];
        let cell = if spelling == Spelling::Likeliest { cell } else { self.unescape(cell) };
        if !is_text(ty) {
            // A duration is a bare count there, of the finer unit.
            let cell = if let Some(shared) = &self.shared { self.fit(cell, shared) } else { cell };
            return Ok(match self.fit(cell, ty) {
                text @ Value::String(_) if *ty != Type::Variant => {
                    self.fit(self.readers[side].canonical(Side::Source, text)?, ty)
                }
                typed => typed,
            });
        }
        let text = match cell {
            Value::Null => return Ok(cell),
            Value::String(text) => text,
            Value::Uuid(bytes) if *ty == Type::Binary => bytes.to_vec().into(),
            typed => typed.to_string().into_bytes().into(),
        };
        let is_bare = || self.quoted[side] == (spelling == Spelling::Unusual) && could_be_bare(&text);
        Ok(Value::String(match ty {
            Type::Text(Origin::Json { .. }) if !is_bare() => Value::String(text).inner().into_bytes().into(),
            _ => text,
        }))
    }

    fn unescape<'a>(&self, cell: Value<'a>) -> Value<'a> {
        match cell {
            Value::String(text) => Value::String(self.unescaped(&text).map_or(text, Into::into)),
            Value::List(items) => Value::List(items.into_iter().map(|item| self.unescape(item)).collect()),
            Value::Object(members) => Value::Object(members.into_iter().map(|(k, v)| (k, self.unescape(v))).collect()),
            Value::Map(entries) => {
                Value::Map(entries.into_iter().map(|(k, v)| (self.unescape(k), self.unescape(v))).collect())
            }
            other => other,
        }
    }

    /// The bytes that a manifest wrote as `0x…`, because they are not UTF-8.
    fn unescaped(&self, text: &[u8]) -> Option<Vec<u8>> {
        let (pairs, []) =
            text.strip_prefix(b"0x").filter(|_| self.exported && self.ty != Type::Binary)?.as_chunks::<2>()
        else {
            return None;
        };
        let bytes = pairs.iter().map(|pair| u8::from_str_radix(std::str::from_utf8(pair).ok()?, 16).ok());
        bytes.collect::<Option<Vec<_>>>().filter(|bytes| std::str::from_utf8(bytes).is_err())
    }

    /// The value as a column of this type would give it. One that no such column holds stays, and so equals none.
    fn fit<'a>(&self, value: Value<'a>, ty: &'a Type) -> Value<'a> {
        match (value, ty) {
            (Value::List(items), Type::List(item)) => {
                Value::List(items.into_iter().map(|one| self.fit(one, item)).collect())
            }
            (Value::Map(entries), Type::Map(key, item)) => {
                Value::Map(entries.into_iter().map(|(k, v)| (self.fit(k, key), self.fit(v, item))).collect())
            }
            (Value::Object(members), Type::Struct(fields)) => {
                let listed: Vec<_> = members.iter().map(|(name, _)| String::from_utf8_lossy(name)).collect();
                let mut fitted: Vec<_> =
                    fields.iter().map(|field| (field.name.as_bytes().into(), Value::Null)).collect();
                for at in names::pair(&names::of(fields), &listed) {
                    fitted[at.source].1 = self.fit(members[at.target].1.clone(), &fields[at.source].ty);
                }
                Value::Object(fitted)
            }
            (value, _) => self.scalar(&value, ty).unwrap_or(value),
        }
    }

    fn scalar(&self, value: &Value, ty: &Type) -> Option<Value<'static>> {
        let whole = |value: &Value| if let Value::Number(number) = value { number.decimal()?.whole() } else { None };
        Some(match (value, ty) {
            (Value::Number(Number::Exact(number)), &Type::Float { bits }) => Value::float(number.as_float(bits)?, bits),
            (&Value::Number(Number::Float { value, .. }), &Type::Float { bits }) => {
                (bits == 64 || f64::from(value as f32) == value).then(|| Value::float(value, bits))?
            }
            (Value::Number(_), Type::Duration { unit }) => {
                Value::Duration(whole(value)?.checked_mul(unit.nanos().into())?)
            }
            (Value::String(text), Type::Numeric) => Value::Number(Number::parse(text, b'.', false)?),
            (Value::String(bytes), Type::Uuid) => Value::Uuid(bytes[..].try_into().ok()?),
            (Value::String(text), Type::Variant) => json::parse(text).ok()?.into_owned(),
            (Value::Object(parts), Type::Interval) => {
                let [(_, months), (_, days), (_, nanos)] = &parts[..] else { return None };
                let (months, days) = (whole(months)?.try_into().ok()?, whole(days)?.try_into().ok()?);
                Value::Interval { months, days, nanos: whole(nanos)? }
            }
            (&Value::Instant { nanos, .. }, Type::Date) if nanos % time::DAY == 0 && nanos.abs() < time::INFINITY => {
                Value::Date((nanos / time::DAY) as i64)
            }
            (&Value::Date(day), Type::Timestamp { .. } | Type::WideTimestamp { .. }) => {
                Value::Instant { nanos: i128::from(day) * time::DAY, utc: ty.is_utc() }
            }
            // A manifest's key has a zone if either side's has.
            (&Value::Instant { nanos, utc }, Type::Timestamp { .. } | Type::WideTimestamp { .. }) => {
                Value::Instant { nanos, utc: ty.is_utc() || (utc && !self.exported) }
            }
            _ => return None,
        })
    }
}

fn is_text(ty: &Type) -> bool {
    matches!(ty, Type::String | Type::Binary | Type::Json | Type::Text(_))
}

/// Whether text could be a top-level field of JSON as it stands, and not only inside a string.
pub fn could_be_bare(text: &[u8]) -> bool {
    !text.starts_with(b"\"") && text != b"null" && text.trim_ascii() == text && json::parse(text).is_ok()
}
