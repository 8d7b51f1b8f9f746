//! Whether the bytes that a column got without a partner give the answers of the rule that it has with one. In doubt
//! they do not.

use super::form::{Form, member_order};
use super::seen::{EXAMPLES, Seen, Sort, USUAL};
use crate::Side;
use crate::rule::text::{As, Spelling, Text};
use crate::rule::{Rule, Shape};
use crate::types::{Kind, Type};
use crate::value::{Value, json};

/// One column of a fingerprint, now that it has a partner.
#[derive(Clone, Copy)]
pub struct Stored<'a> {
    /// The rule by which its bytes were made.
    pub own: &'a Rule,
    /// The rule of the two tables themselves.
    pub pair: &'a Rule,
    pub side: Side,
    pub seen: Seen,
    /// The partner is a fingerprint too, so its bytes cannot be made to suit.
    pub both: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Misfit {
    /// With the `type` by which the column should have been read, if there is one.
    Values(Option<&'static str>),
    /// A struct's field that the partner lacks.
    Field(String),
}

type Fit = Result<(), Misfit>;

impl Stored<'_> {
    pub fn fit(self) -> Fit {
        let Self { own, pair, side, .. } = self;
        let inner = |own, pair| Self { own, pair, ..self }.fit();
        match (&own.shape, &pair.shape) {
            (Shape::Leaf, Shape::Leaf) => self.leaf(),
            (Shape::List(own), Shape::List(pair)) => inner(own, pair),
            (Shape::Map(keys, values), Shape::Map(paired_keys, paired_values)) => {
                inner(keys, paired_keys).and_then(|()| inner(values, paired_values))
            }
            (Shape::Struct(fields), Shape::Struct(shared)) => {
                for field in fields {
                    let partner = shared.iter().find(|member| member.at[side] == field.at[side]);
                    inner(&field.rule, &partner.ok_or_else(|| Misfit::Field(field.name.clone()))?.rule)?;
                }
                self.unless(self.both && member_order(pair, shared, side) != member_order(pair, shared, side.other()))
            }
            (Shape::Leaf, _) => self.unless(self.seen != Seen::default() || self.effective().kind() == Kind::Document),
            // A document has names and types of its own. No other kind equals a nested value.
            _ => self.unless(own.texts[side].is_some() || self.partner().kind() == Kind::Document),
        }
    }

    /// For a column that chose the fingerprint's rows. There order matters too, and a literal takes the partner's type.
    pub fn fit_filter(self) -> Fit {
        let by_bytes = |rule: &Rule| matches!(rule.texts[self.side], Some(Text { read_as: As::Bytes, .. }));
        let narrower = match (self.effective(), self.partner()) {
            (Type::Float { bits }, Type::Float { bits: fewer }) => fewer < bits,
            _ => false,
        };
        // By value, `9` is less than `10` and `true` equals `TRUE`.
        let has_values = self.seen.has(Sort::Integer) || self.seen.has(Sort::Truth);
        self.unless(narrower || (by_bytes(self.own) != by_bytes(self.pair) && has_values))?;
        if matches!(self.own.shape, Shape::Leaf) { Self { both: false, ..self }.fit() } else { Ok(()) }
    }

    fn effective(&self) -> Type {
        self.own.spec.effective(self.side).into_owned()
    }

    fn partner(&self) -> Type {
        self.pair.spec.effective(self.side.other()).into_owned()
    }

    fn unless(&self, fails: bool) -> Fit {
        if fails { Err(Misfit::Values(self.remedy())) } else { Ok(()) }
    }

    fn remedy(&self) -> Option<&'static str> {
        let (spec, side) = (&self.own.spec, self.side);
        if spec.readings[side].depth > 0 || self.own.texts[side].is_none() {
            return None;
        }
        let in_text = self.pair.texts[side].is_some() && Spelling::of(&self.pair.spec, side).is_some();
        let name = match self.partner() {
            Type::Binary if in_text && spec.declared(side).is_none() => match Spelling::of(&self.pair.spec, side)?.name
            {
                "base64" => "base64",
                _ => "hex",
            },
            Type::String | Type::Binary | Type::Text(_) => "string",
            Type::Uuid => "uuid",
            Type::Date => "date",
            Type::List(_) if spec.readings[side].dialect.is_some() => "list",
            other => match other.kind() {
                Kind::Number => "number",
                Kind::Boolean => "boolean",
                Kind::Instant => "timestamp",
                Kind::Document => "json",
                _ => return None,
            },
        };
        (spec.declared(side) != name.parse().ok().as_ref()).then_some(name)
    }

    fn leaf(&self) -> Fit {
        let Self { own, pair, side, seen, both } = *self;
        let (ty, partner) = (self.effective(), self.partner());
        // A zone moves a date only against a timestamp.
        let is_timestamp = |ty: &Type| ty.kind() == Kind::Instant && *ty != Type::Date;
        let has_days = ty == Type::Date || seen.has(Sort::Day);
        self.unless(own.zones[side].is_some() && has_days && is_timestamp(&ty) != is_timestamp(&partner))?;
        let takes_any_float = matches!(partner, Type::Float { .. } | Type::Int { .. } | Type::Null);
        self.unless(both && seen.has(Sort::Narrow) && matches!(ty, Type::Float { bits: ..64 }) && !takes_any_float)?;
        let (Some(alone), Some(paired)) = (&own.texts[side], &pair.texts[side]) else { return Ok(()) };
        if seen == Seen::default() || alone.read_as == As::Document {
            return self.unless(alone.read_as == As::Document && paired.read_as != As::Document);
        }
        if let As::Float(bits) = paired.read_as {
            let has_numbers = seen.has(Sort::Integer) || seen.has(Sort::Number);
            let is_number = bits == 32 && pair.spec.declared(side).is_some();
            self.unless(if bits == 64 { seen.has(Sort::PastDouble) } else { has_numbers && !is_number })?;
            self.unless(bits < 64 && seen.has(Sort::PastFloat))?;
        }
        let spelling = |rule: &Rule| Spelling::of(&rule.spec, side).map(|spelling| spelling.name);
        let reads_anything = |text: &Text| matches!(text.read_as, As::UuidBytes | As::Nested);
        self.unless(spelling(own) != spelling(pair) || reads_anything(alone) != reads_anything(paired))?;
        let forms = [own, pair].map(|rule| Form::new(rule, side, side));
        if own.spec.declared(side).is_none() {
            return self.unless(!self.examples(alone).all(|example| self.is_alike(&example, &forms)));
        }
        let respelled = forms[0].letters != forms[1].letters && USUAL.into_iter().any(|sort| seen.has(sort));
        self.unless(respelled && partner != Type::Null)?;
        self.unless(seen.has(Sort::Empty) && alone.empty_is_null != paired.empty_is_null)?;
        self.unless(seen.has(Sort::Unread) && alone.encoded_on_both != paired.encoded_on_both)
    }

    /// Cells that stand for all that the column held.
    fn examples<'t>(&self, text: &'t Text) -> impl Iterator<Item = String> + use<'t> {
        let seen = self.seen;
        let all = EXAMPLES.into_iter().flat_map(|(sort, examples)| examples.iter().map(move |text| (sort, *text)));
        all.flat_map(move |(sort, example)| {
            let point = if sort == Sort::Number { char::from(text.point) } else { '.' };
            let example = example.replace('.', point.encode_utf8(&mut [0; 4]));
            let is_bare_json = || {
                let parses = json::parse(example.as_bytes()).is_ok_and(|it| !matches!(it, Value::String(_)));
                parses || sort != Sort::Odd && sort != Sort::Number
            };
            let bare = seen.has_as(sort, false) && (!text.json_on_both || is_bare_json());
            let quoted = seen.has_as(sort, true).then(|| serde_json::Value::from(&*example).to_string());
            quoted.into_iter().chain(bare.then_some(example))
        })
    }

    /// Whether a cell gets the same bytes by both rules, or by neither those of any value that the partner can hold.
    fn is_alike(&self, cell: &str, forms: &[Form; 2]) -> bool {
        let bytes = forms.each_ref().map(|form| {
            let mut bytes = Vec::new();
            form.stored(Value::string(cell), &mut bytes, &mut Seen::default()).ok().map(|()| bytes)
        });
        let partner = self.partner();
        let is_typed = self.pair.texts[self.side.other()].is_none() && partner.kind() != Kind::Document;
        let is_foreign = |form: &Form| {
            form.rule.canonical(self.side, Value::string(cell)).is_ok_and(|value| {
                let usual = if let (Value::String(text), true) = (&value, form.letters) { Some(text) } else { None };
                !may_hold(&partner, &usual.and_then(|text| Sort::of(text, b'.').usual(text)).unwrap_or(value.clone()))
            })
        };
        bytes[0] == bytes[1] || (is_typed && forms.iter().all(is_foreign))
    }
}

/// Of a type that holds no text and no document.
fn may_hold(ty: &Type, value: &Value) -> bool {
    ty.kind()
        == match value {
            Value::Null => return true,
            Value::Boolean(_) => Kind::Boolean,
            Value::Number(_) => Kind::Number,
            Value::Uuid(_) => Kind::String,
            Value::Instant { .. } => Kind::Instant,
            Value::Time(_) => Kind::Time,
            Value::Duration(_) => Kind::Duration,
            Value::Interval { .. } => Kind::Interval,
            _ => return false,
        }
}
