//! A column as a fingerprint describes it. Its words are stored, so they do not follow the names of our own types.

use crate::rule::text::SPELLINGS;
use crate::rule::{Declared, Dialect, SideOptions, Spec, Step};
use crate::types::{Field, Origin, Type, Unit};
use crate::{Sides, limits};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Words", into = "Words")]
pub struct Column {
    pub field: Field,
    pub reading: SideOptions,
    pub steps: Vec<Step>,
}

impl Column {
    pub fn new(field: Field) -> Self {
        Self { field, reading: SideOptions::default(), steps: Vec::new() }
    }

    /// Against a column just like it, and before any step.
    pub fn alone(&self) -> Spec {
        let ty = &self.field.ty;
        Spec { readings: Sides::new(|_| self.reading.clone()), ..Spec::plain(ty.clone(), ty.clone()) }
    }
}

#[derive(Serialize, Deserialize)]
struct Words {
    name: String,
    /// A nested type's word, and then those of what it holds.
    #[serde(rename = "type")]
    ty: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    read_as: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    timezone: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    decimal: Option<char>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    dialect: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    normalize: Vec<String>,
}

impl From<Column> for Words {
    fn from(Column { field, reading, steps }: Column) -> Self {
        let mut ty = Vec::new();
        write_type(&field.ty, &mut ty);
        Self {
            name: field.name,
            ty,
            read_as: reading.declared.as_ref().map(declared_word),
            timezone: reading.zone,
            decimal: reading.decimal.map(char::from),
            dialect: reading.dialect.map(|dialect| dialect.name().into()),
            normalize: steps.into_iter().map(step_word).collect(),
        }
    }
}

impl TryFrom<Words> for Column {
    type Error = String;

    fn try_from(words: Words) -> Result<Self, String> {
        let column = || {
            let dialect = |name: &String| Dialect::ALL.into_iter().find(|known| known.name() == name).ok_or(());
            let reading = SideOptions {
                declared: words.read_as.as_deref().map(str::parse).transpose().ok()?,
                zone: words.timezone.clone(),
                decimal: words.decimal.map(u8::try_from).transpose().ok()?,
                dialect: words.dialect.as_ref().map(dialect).transpose().ok()?,
                ..SideOptions::default()
            };
            let ty = read_type(&mut words.ty.iter(), 2 * limits::DEPTH)?;
            let steps = words.normalize.iter().map(|step| step.parse().ok()).collect::<Option<_>>()?;
            Some(Self { field: Field::new(&words.name, ty), reading, steps })
        };
        column().ok_or_else(|| format!("the column `{}` has an unknown type or option", words.name))
    }
}

fn step_word(step: Step) -> String {
    match step {
        Step::Trim => "trim",
        Step::Lower => "lower",
        Step::Nfc => "nfc",
        Step::CollapseSpaces => "collapse-spaces",
        Step::EmptyAsNull => "empty-as-null",
        Step::NanAsNull => "nan-as-null",
        Step::Unordered => "unordered",
        Step::Round(places) => return format!("round:{places}"),
    }
    .into()
}

fn declared_word(declared: &Declared) -> String {
    match declared {
        Declared::String => "string",
        Declared::Number => "number",
        Declared::Boolean(None) => "boolean",
        Declared::Boolean(Some(words)) => return format!("boolean:{}", String::from_utf8_lossy(&words.join(&b'/'))),
        Declared::Json => "json",
        Declared::Uuid => "uuid",
        Declared::Date(None) => "date",
        Declared::Date(Some(pattern)) => return format!("date:{pattern}"),
        Declared::Timestamp(None) => "timestamp",
        Declared::Timestamp(Some(pattern)) => return format!("timestamp:{pattern}"),
        Declared::List => "list",
        Declared::Spelling(at) => SPELLINGS[*at].name,
    }
    .into()
}

fn write_type(ty: &Type, words: &mut Vec<String>) {
    words.push(type_word(ty));
    match ty {
        Type::List(item) => write_type(item, words),
        Type::Map(key, value) => [key, value].into_iter().for_each(|part| write_type(part, words)),
        Type::Struct(fields) => fields.iter().for_each(|field| {
            words.push(field.name.clone());
            write_type(&field.ty, words);
        }),
        _ => {}
    }
}

fn type_word(ty: &Type) -> String {
    match ty {
        Type::List(_) => "list".into(),
        Type::Map(..) => "map".into(),
        Type::Struct(fields) => format!("struct({})", fields.len()),
        Type::WideTimestamp { .. } => format!("wide {ty}"),
        Type::Text(Origin::Csv) => "text(csv)".into(),
        Type::Text(Origin::Folder) => "text(folder)".into(),
        Type::Text(Origin::Json { nested: false }) => "text(json)".into(),
        Type::Text(Origin::Json { nested: true }) => "text(json, nested)".into(),
        _ => ty.to_string(),
    }
}

/// Every type that has no parts, but the decimals.
pub(super) fn simple_types() -> Vec<Type> {
    use Type::*;
    let mut types = vec![Null, Boolean, Numeric, String, Binary, Uuid, Date, Interval, Json, Variant];
    types.extend([16, 32, 64].map(|bits| Float { bits }));
    types.extend([Origin::Csv, Origin::Folder].map(Text));
    let units = [Unit::Second, Unit::Milli, Unit::Micro, Unit::Nano];
    types.extend(units.into_iter().flat_map(|unit| [Time { unit }, Duration { unit }]));
    for flag in [false, true] {
        types.extend([8, 16, 32, 64].map(|bits| Int { bits, signed: flag }));
        types.extend(units.map(|unit| Timestamp { unit, utc: flag }));
        types.extend([WideTimestamp { utc: flag }, Text(Origin::Json { nested: flag })]);
    }
    types
}

fn read_type<'a>(words: &mut impl Iterator<Item = &'a String>, levels: usize) -> Option<Type> {
    static SIMPLE: std::sync::LazyLock<Vec<(String, Type)>> =
        std::sync::LazyLock::new(|| simple_types().into_iter().map(|ty| (type_word(&ty), ty)).collect());
    let (word, levels) = (words.next()?, levels.checked_sub(1)?);
    Some(match word.strip_suffix(')').and_then(|word| word.split_once('(')) {
        Some(("decimal", digits)) => {
            let (precision, scale) = digits.split_once(',')?;
            Type::Decimal { precision: precision.parse().ok()?, scale: scale.parse().ok()? }
        }
        Some(("struct", count)) => {
            let field = |_| Some(Field::new(words.next()?, read_type(words, levels)?));
            Type::Struct((0..count.parse::<u32>().ok()?).map(field).collect::<Option<_>>()?)
        }
        _ if word == "list" => Type::List(Box::new(read_type(words, levels)?)),
        _ if word == "map" => Type::Map(Box::new(read_type(words, levels)?), Box::new(read_type(words, levels)?)),
        _ => SIMPLE.iter().find(|(known, _)| known == word)?.1.clone(),
    })
}
