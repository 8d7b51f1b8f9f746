//! The other ways in which exports spell a value. `--type` reads each, and a hint tries each on the cells that differ.

use super::{Declared, Dialect};
use crate::Side;
use crate::rule::Spec;
use crate::types::Type;
use crate::value::time::{DAY, INFINITY, Moment, SECOND};
use crate::value::{Decimal, Number, Value, parse_uuid};
use base64::Engine;

#[derive(Debug)]
pub struct Spelling {
    /// As `--type` takes it.
    pub name: &'static str,
    pub gives: Type,
    /// Ends "The source spells `x` …".
    how: &'static str,
    /// Takes a cell and the decimal mark.
    pub read: fn(&[u8], u8) -> Option<Value<'static>>,
}

const INSTANT: Type = Type::WideTimestamp { utc: true };

pub static SPELLINGS: [Spelling; 9] = [
    Spelling { name: "hex", gives: Type::Binary, how: "in hexadecimal", read: |text, _| hex(text) },
    BASE64,
    Spelling {
        name: "char",
        gives: Type::String,
        how: "with white space after it, up to one width, as CHAR(n) does",
        read: |text, _| Some(bytes(text[..text.iter().rposition(|&byte| byte != b' ').map_or(0, |at| at + 1)].into())),
    },
    Spelling {
        name: "number:grouped",
        gives: Type::Numeric,
        how: "with its thousands set apart",
        read: |text, point| grouped(text, point).map(Value::Number),
    },
    Spelling { name: "epoch:s", gives: INSTANT, how: "as seconds since 1970", read: epoch::<SECOND> },
    Spelling { name: "epoch:ms", gives: INSTANT, how: "as milliseconds since 1970", read: epoch::<1_000_000> },
    Spelling { name: "epoch:us", gives: INSTANT, how: "as microseconds since 1970", read: epoch::<1_000> },
    Spelling { name: "epoch:ns", gives: INSTANT, how: "as nanoseconds since 1970", read: epoch::<1> },
    Spelling { name: "epoch:excel", gives: INSTANT, how: "as a spreadsheet's count of days", read: serial },
];

const BASE64: Spelling =
    Spelling { name: "base64", gives: Type::Binary, how: "in base64", read: |text, _| base64(text) };

static HIVE_BINARY: Spelling = BASE64;

static BYTEA: Spelling = Spelling {
    name: "bytea",
    gives: Type::Binary,
    how: r"in hexadecimal after \x",
    read: |text, _| text.starts_with(br"\x").then(|| hex(text))?,
};

/// True's word comes first, so no hint can offer a pair reversed.
const BOOLEANS: [&str; 8] = ["t/f", "1/0", "Y/N", "yes/no", "on/off", "-1/0", "J/N", "true/false"];

/// What a word means, if it is a usual one for true or false.
pub fn usual_truth(word: &str) -> Option<bool> {
    let place = |words: &&str| words.split('/').position(|known| known.eq_ignore_ascii_case(word));
    BOOLEANS.iter().find_map(place).map(|at| at == 0)
}

const DATES: [&str; 17] = [
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%Y/%m/%d",
    "%Y%m%d",
    "%d %b %Y",
    "%d-%b-%Y",
    "%b %d, %Y",
    "%b %d %Y",
    "%d %B %Y",
    "%B %d, %Y",
    "%d-%b-%y",
    "%d/%m/%y",
    "%m/%d/%y",
    "%d.%m.%y",
];
const CLOCKS: [&str; 7] = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S%.f %p", " %I.%M.%S%.f %p", "%H%M%S"];

/// Each `TYPE` that a hint may offer, the likelier first, and the words that end "The source spells `x` …".
pub fn usual_spellings() -> impl Iterator<Item = (String, String)> {
    let booleans = BOOLEANS.map(|words| (format!("boolean:{words}"), format!("as {}", words.replace('/', " and "))));
    let named = SPELLINGS.iter().map(|spelling| (spelling.name, spelling.how)).chain([
        ("uuid", "as a UUID in another form"),
        ("list", "as PostgreSQL's arrays"),
        ("number", "with zeros that the other side's numbers lack"),
        ("timestamp", "as ISO 8601 in another form"),
    ]);
    let dates = DATES.into_iter().flat_map(|date| {
        let century =
            if date.contains("%y") { ", where 69 to 99 are 1969 to 1999 and 00 to 68 are 2000 to 2068" } else { "" };
        CLOCKS.map(|clock| {
            let kind = if clock.is_empty() { "date" } else { "timestamp" };
            (format!("{kind}:{date}{clock}"), format!("as {date}{clock}{century}"))
        })
    });
    booleans.into_iter().chain(named.map(|(name, how)| (name.into(), how.into()))).chain(dates)
}

impl Spelling {
    /// The one that `--type` names for a side, else its dialect's for the other side's type.
    pub fn of(spec: &Spec, side: Side) -> Option<&'static Self> {
        match (spec.declared(side), spec.readings[side].dialect, &*spec.effective(side.other())) {
            (None, Some(Dialect::Postgres), Type::Binary) => Some(&BYTEA),
            (None, Some(Dialect::Hive), Type::Binary) => Some(&HIVE_BINARY),
            (declared, ..) => declared.and_then(Declared::spelling),
        }
    }
}

fn bytes(bytes: Vec<u8>) -> Value<'static> {
    Value::String(bytes.into())
}

fn hex(text: &[u8]) -> Option<Value<'static>> {
    let digits = if let [b'0' | b'\\', b'x' | b'X', digits @ ..] = text { digits } else { text };
    hex::decode(digits).ok().map(bytes)
}

/// PostgreSQL and MySQL break it into lines.
fn base64(text: &[u8]) -> Option<Value<'static>> {
    let joined: Vec<_> = text.iter().copied().filter(|byte| !b"\r\n".contains(byte)).collect();
    base64::engine::general_purpose::STANDARD.decode(joined).ok().map(bytes)
}

/// A UUID in braces, without dashes, or both.
pub fn guid(text: &[u8]) -> Option<[u8; 16]> {
    let bare = if let [b'{', bare @ .., b'}'] = text { bare } else { text };
    parse_uuid(bare).or_else(|| hex::FromHex::from_hex(bare).ok())
}

fn grouped(text: &[u8], point: u8) -> Option<Number> {
    let separator = if point == b',' { b'.' } else { b',' };
    let (whole, rest) = text.split_at(text.iter().position(|&byte| byte == point).unwrap_or(text.len()));
    let groups: Vec<_> = whole.split(|&byte| byte == separator).collect();
    let is_digits = |group: &[u8]| group.iter().all(u8::is_ascii_digit);
    let first = if let [b'+' | b'-', first @ ..] = groups[0] { first } else { groups[0] };
    let in_threes = (1..=3).contains(&first.len())
        && is_digits(first)
        && groups[1..].iter().all(|it| it.len() == 3 && is_digits(it));
    (groups.len() == 1 || in_threes).then(|| Number::parse(&[&groups.concat(), rest].concat(), point, false))?
}

/// PostgreSQL's `money` in the C locale: `-$1,234.50`.
pub fn money(text: &[u8]) -> Option<Number> {
    match text {
        [b'$', amount @ ..] => grouped(amount, b'.'),
        [b'-', b'$', amount @ ..] => grouped(&[b"-", amount].concat(), b'.'),
        _ => None,
    }
}

fn finite(nanos: Decimal) -> Option<i128> {
    nanos.whole().filter(|nanos| nanos.unsigned_abs() < INFINITY as u128)
}

fn epoch<const UNIT: i128>(text: &[u8], point: u8) -> Option<Value<'static>> {
    let nanos = finite(Decimal::parse(text, point, false)?.times(&Decimal::new(UNIT, 0)))?;
    Some(Moment::Utc(nanos).into())
}

/// Excel's day 1 is the first of 1900, and its day 60 is a 29 February that never was.
fn serial(text: &[u8], point: u8) -> Option<Value<'static>> {
    const DAY_OF_1970: i128 = 25_569;
    let nanos = finite(Decimal::parse(text, point, false)?.times(&Decimal::new(DAY, 0)).round(-6))?;
    let nanos = match nanos.div_euclid(DAY) {
        ..0 | 60 => return None,
        0..60 => nanos - (DAY_OF_1970 - 1) * DAY,
        _ => nanos - DAY_OF_1970 * DAY,
    };
    Some(if nanos % DAY == 0 { Moment::Date((nanos / DAY) as i64) } else { Moment::Local(nanos) }.into())
}
