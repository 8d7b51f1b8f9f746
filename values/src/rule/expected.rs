//! `--expect`: the change that a move was meant to make. It is made to the source's value, which is then compared as usual.

use super::text::Text;
use super::{Rule, Spec, Step, time_unit};
use crate::types::{Kind, Type};
use crate::value::{Decimal, Number, Value, json, time};
use crate::{Error, Result, Side};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::str::FromStr;

/// One `OP` of `--expect`. Times are in nanoseconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Expected {
    Times(Decimal),
    Round(i16),
    Cut(i16),
    Float(u8),
    Shift(i128),
    RoundTime(i128),
    CutTime(i128),
    /// None is NULL.
    Recode(BTreeMap<String, Option<String>>),
}

impl FromStr for Expected {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let decimal = |text: &str| Decimal::parse(text.as_bytes(), b'.', true);
        let shift = |text: &str| {
            let amount = text.trim_end_matches(char::is_alphabetic);
            let nanos = decimal(amount)?.times(&Decimal::new(time_unit(&text[amount.len()..])?, 0)).whole();
            nanos.filter(|nanos| nanos.unsigned_abs() < time::INFINITY as u128)
        };
        let parsed = match text.split_once(':').unwrap_or((text, "")) {
            ("times", factor) if decimal(factor).is_some_and(|factor| factor.is_zero()) => {
                return Err(Error::input(format!("`{text}` would accept the loss of every value"))
                    .hint("leave the column out with --ignore"));
            }
            ("times", factor) => decimal(factor).map(Self::Times),
            ("round", to) => to.parse().ok().map(Self::Round).or(time_unit(to).map(Self::RoundTime)),
            ("cut", to) => to.parse().ok().map(Self::Cut).or(time_unit(to).map(Self::CutTime)),
            ("float32", "") => Some(Self::Float(32)),
            ("float64", "") => Some(Self::Float(64)),
            ("shift", by) => shift(by).map(Self::Shift),
            // The object is not quoted, since its values may be a masked column's.
            _ if let Some(object) = text.strip_prefix("recode") => {
                return object.strip_prefix(':').and_then(codes).map(Self::Recode).ok_or_else(|| {
                    Error::input("recode takes a JSON object that lists each value once")
                        .hint(r#"keep the shell from its quotes, as in --expect 'ok=recode:{"Y":"true","?":null}'"#)
                });
            }
            _ => None,
        };
        parsed.ok_or_else(|| {
            Error::input(format!("`{text}` is not a change")).hint(
                "use times:X, round:N, cut:N, float32, float64, shift:+1h, round:UNIT, cut:UNIT or recode:JSON, \
                 and repeat --expect for several",
            )
        })
    }
}

fn codes(object: &str) -> Option<BTreeMap<String, Option<String>>> {
    let (mut codes, text) = (BTreeMap::new(), |bytes: &[u8]| String::from_utf8(bytes.into()).ok());
    for (code, raw) in json::members(object.as_bytes()).ok()? {
        let value = match raw {
            b"null" => None,
            _ => Some(text(&json::unquote(raw).unwrap_or(raw.into()))?),
        };
        if codes.insert(text(&code)?, value).is_some() {
            return None;
        }
    }
    Some(codes)
}

impl Expected {
    /// What it takes and gives. A recoding takes anything.
    fn kind(&self) -> Option<Kind> {
        match self {
            Self::Times(_) | Self::Round(_) | Self::Cut(_) | Self::Float(_) => Some(Kind::Number),
            Self::Shift(_) | Self::RoundTime(_) | Self::CutTime(_) => Some(Kind::Instant),
            Self::Recode(_) => None,
        }
    }

    /// NULL, NaN, the infinities and values of other kinds stay as they are.
    fn apply<'a>(&self, value: Value<'a>) -> Value<'a> {
        let changed = match &value {
            Value::Number(number) => self.number(number).map(Value::Number),
            &Value::Instant { nanos, utc } if nanos.abs() < time::INFINITY => {
                self.instant(nanos).map(|nanos| Value::Instant { nanos, utc })
            }
            _ => None,
        };
        changed.unwrap_or(value)
    }

    fn number(&self, number: &Number) -> Option<Number> {
        Some(match (self, number) {
            (Self::Times(factor), _) => Number::Exact(number.decimal()?.times(factor)),
            (Self::Round(places), _) => Number::Exact(number.decimal()?.round((*places).into())),
            (Self::Cut(places), _) => Number::Exact(number.decimal()?.cut((*places).into())),
            (&Self::Float(bits), Number::Exact(decimal)) => Number::Float { value: decimal.to_float(bits), bits },
            (Self::Float(32), _) => Number::Float { value: (number.to_f64() as f32).into(), bits: 32 },
            (Self::Float(_), _) => Number::double(number.to_f64()),
            _ => return None,
        })
    }

    fn instant(&self, nanos: i128) -> Option<i128> {
        match *self {
            Self::Shift(by) => Some(nanos + by),
            Self::RoundTime(unit) => Some((nanos + unit / 2).div_euclid(unit) * unit),
            Self::CutTime(unit) => Some(nanos.div_euclid(unit) * unit),
            _ => None,
        }
    }
}

impl Spec {
    pub fn is_recoded(&self) -> bool {
        self.expected.iter().any(|step| step.kind().is_none())
    }

    /// The kind of value that the expected changes work on, if they need one.
    fn expected_kind(&self) -> Option<Kind> {
        self.expected.iter().find_map(Expected::kind)
    }

    /// Refuses an expected change that cannot fit the columns' types.
    pub fn check_expected(&self) -> Result<()> {
        let Some(kind) = self.expected_kind() else { return Ok(()) };
        let (what, declared) = if kind == Kind::Number { ("numbers", "number") } else { ("instants", "timestamp") };
        if self.expected.iter().filter_map(Expected::kind).any(|other| other != kind) {
            return Err(Error::input("one change is for numbers, and another for instants"));
        }
        let fits = |side: Side| match self.effective(side).kind() {
            Kind::String => self.declared(side).is_none() && self.effective(side.other()).kind() != Kind::String,
            Kind::Document => side == Side::Target,
            own => [kind, Kind::Text, Kind::Null].contains(&own),
        };
        let mut met = [(Side::Source, self.expected.first()), (Side::Target, self.expected.last())].into_iter();
        match met.find(|(side, step)| step.and_then(Expected::kind).is_some() && !fits(*side)) {
            None => Ok(()),
            Some((side, _)) => Err(Error::input(format!(
                "the change is for {what}, but the {side}'s column is {}",
                self.effective(side)
            ))
            .hint(format!(
                "numbers take times:X, round:N, cut:N, float32 and float64, and instants shift:TIME, round:UNIT \
                         and cut:UNIT; read strings as {what} with --type COL={declared}"
            ))),
        }
    }

    /// The pair with no expected change, and with a side of this type that no option names.
    fn with_side(&self, side: Side, ty: Type) -> Spec {
        let mut spec = Spec { expected: Vec::new(), ..self.clone() };
        (spec.types[side], spec.readings[side]) = (ty, Default::default());
        spec
    }

    /// The type that a side has where the expected changes meet it. A date is moved by a zone only against a timestamp.
    fn needed(&self, side: Side) -> Option<Type> {
        Some(match (self.expected_kind()?, self.effective(side)) {
            (Kind::Number, _) => Type::Numeric,
            (_, own) if own.kind() == Kind::Instant => own.into_owned(),
            _ => Type::Date,
        })
    }
}

/// What a [`Rule`] needs in order to change the source's values. Each of these reads its source side.
pub(super) struct Expectation {
    /// Reads the source's cells as the changes need them.
    cells: Rule,
    /// Reads what a recoding gave, for the next change.
    recoded: Rule,
    /// Reads what a recoding gave as the target's type.
    as_target: Rule,
}

/// How far a cell has come.
enum Progress<'a> {
    Stored(Value<'a>),
    Recoded(&'a str),
    Read(Value<'a>),
}

impl Rule {
    /// The rule for the changed source against the target, but which starts from the source's own cells.
    pub(super) fn expecting(spec: Spec) -> Result<Self> {
        let unchanged = || Spec { expected: Vec::new(), ..spec.clone() };
        let result = match spec.expected.iter().rfind(|step| step.kind().is_some()) {
            Some(&Expected::Float(bits)) => Some(Type::Float { bits }),
            _ => spec.needed(Side::Source),
        };
        let mut rule = Rule::new(result.map_or_else(unchanged, |ty| spec.with_side(Side::Source, ty)))?;
        let reading = spec.needed(Side::Target).map_or_else(unchanged, |ty| spec.with_side(Side::Target, ty));
        let mut as_target = spec.with_side(Side::Source, Type::String);
        as_target.readings.source.zone = spec.readings.target.zone.clone();
        let (mut cells, recoded) = (Rule::new(reading.clone())?, reading.with_side(Side::Source, Type::String));
        if spec.expected_kind().is_some() {
            cells.floats = true;
            // Normalizing has made decimals of the target's floats.
            rule.floats &= !spec.steps.iter().any(|step| matches!(step, Step::Round(_)));
        }
        (rule.texts.source, rule.zones.source) = (cells.texts.source.clone(), cells.zones.source.clone());
        let expectation = Expectation { cells, recoded: Rule::new(recoded)?, as_target: Rule::new(as_target)? };
        Ok(Self { spec, expectation: Some(Box::new(expectation)), ..rule })
    }

    /// The canonical form that the target should hold for a cell of the source.
    pub(super) fn expected<'a>(&'a self, readers: &'a Expectation, stored: Value<'a>) -> Result<Value<'a>> {
        let read = |progress| match progress {
            Progress::Stored(stored) => readers.cells.canonical(Side::Source, stored),
            Progress::Recoded(text) => readers.recoded.canonical(Side::Source, Value::string(text)),
            Progress::Read(value) => Ok(value),
        };
        let mut progress = Progress::Stored(stored);
        for step in &self.spec.expected {
            let Expected::Recode(codes) = step else {
                progress = Progress::Read(step.apply(read(progress)?));
                continue;
            };
            let code = match &progress {
                Progress::Stored(stored) => readers.cells.code(stored),
                Progress::Recoded(text) => Some((*text).into()),
                Progress::Read(value) => value.show(),
            };
            if let Some(new) = code.and_then(|code| codes.get(&code)) {
                progress = new.as_deref().map_or(Progress::Read(Value::Null), Progress::Recoded);
            }
        }
        let value = match (progress, &self.texts.target) {
            (Progress::Recoded(text), Some(how)) => return self.as_target_text(how, text),
            (Progress::Recoded(text), None) => readers.as_target.canonical(Side::Source, Value::string(text))?,
            (progress, _) => read(progress)?,
        };
        Ok(match value {
            Value::Number(number) if !self.floats => Value::Number(self.as_meant(number).exact()),
            other => other,
        })
    }

    fn as_target_text<'a>(&'a self, how: &Text, text: &'a str) -> Result<Value<'a>> {
        // Between two JSON files, reports show `"1"` with its quotes.
        if how.json_on_both && text.starts_with('"') {
            return self.text(Side::Target, how, text.as_bytes());
        }
        self.bare_text(Side::Target, how, text.as_bytes().into())
    }

    /// A float took part as its shortest decimal. For a large one that is not its exact value, which a target of the
    /// same width stands for.
    fn as_meant(&self, number: Number) -> Number {
        match (&self.spec.types.source, &number) {
            (&Type::Float { bits }, Number::Exact(decimal)) if self.spec.types.source == self.spec.types.target => {
                let value = decimal.to_float(bits);
                let is_shortest = value.is_finite() && Decimal::shortest(value, bits) == *decimal;
                if is_shortest { Number::Float { value, bits } } else { number }
            }
            _ => number,
        }
    }

    /// What `recode` looks up for a cell of the source: its text as reports show it, once it is normalized.
    pub fn code(&self, stored: &Value) -> Option<String> {
        match stored {
            Value::String(_) => Value::String(self.normalized_text(Side::Source, stored)?).show(),
            Value::Number(number) => self.number(number.clone(), true).show(),
            other => other.show(),
        }
    }

    /// A cell as it was stored, from the text that [`Rule::show`] gave for it.
    pub fn unshow(&self, side: Side, shown: Option<&str>) -> Value<'static> {
        let Some(shown) = shown else { return Value::Null };
        let string = Value::string(shown).into_owned();
        match (&self.spec.types[side], &self.texts[side]) {
            (_, Some(text)) if text.json => {
                let spelled = super::text::spelled(shown.as_bytes(), b'.', false);
                let is_raw = matches!(spelled, Some(Value::Number(_) | Value::Boolean(_)))
                    || (text.json_on_both && shown.starts_with('"'));
                if is_raw { string } else { Value::String(string.inner().into_bytes().into()) }
            }
            (ty, _) => unshown(ty, shown),
        }
    }
}

/// The value of this type that is shown so. A struct, a map or a document stays text.
fn unshown(ty: &Type, shown: &str) -> Value<'static> {
    let read = match ty {
        Type::Text(_) => None,
        // Only bytes that are not UTF-8 are shown in hexadecimal.
        Type::Binary => {
            let bytes = shown.strip_prefix("0x").and_then(|digits| hex::decode(digits).ok());
            bytes.filter(|bytes| std::str::from_utf8(bytes).is_err()).map(|bytes| Value::String(bytes.into()))
        }
        Type::List(ty) => {
            let item = |raw: &[u8]| match raw {
                b"null" => Value::Null,
                _ => unshown(ty, &String::from_utf8_lossy(&json::unquote(raw).unwrap_or(raw.into()))),
            };
            json::elements(shown.as_bytes()).ok().map(|items| Value::List(items.into_iter().map(item).collect()))
        }
        _ => Text::new(&Spec::plain(Type::String, ty.clone()), Side::Source)
            .and_then(|text| text.scalar(shown.as_bytes())),
    };
    read.unwrap_or_else(|| Value::string(shown).into_owned())
}
