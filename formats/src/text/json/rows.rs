//! The rows of JSON text: objects one after another, or the elements of one array.

use crate::text::syntax::{Fault, Progress, Until};
use shardiff_common::Error;
use shardiff_values::limits;
use shardiff_values::value::json;
use shardiff_values::value::json::token::{self, Broken};
use std::collections::HashMap;
use std::ops::Range;

/// What may come next.
#[derive(Clone, Copy, PartialEq)]
enum State {
    Lines,
    ArrayOpens,
    FirstElement,
    Element,
    Comma,
    Nothing,
}

/// A top-level key that was met.
struct Key {
    name: String,
    /// What came after its value in the last row that had it.
    next: Lead,
    /// The last row that had it.
    row: u64,
}

/// The bytes that led up to a value, from the value or the brace before it, and the key in them. Rows mostly repeat the
/// keys of the row before, so one comparison stands for parsing them.
#[derive(Default)]
struct Lead {
    written: Vec<u8>,
    key: usize,
}

pub trait Visitor {
    /// Keys are numbered in the order of these calls.
    fn key(&mut self, name: &str) -> Result<(), Error>;
    fn row(&mut self, start: usize);
    fn field(&mut self, key: usize, first: u8, value: Range<usize>);
    /// The last row is not whole.
    fn retract(&mut self);
}

pub struct Rows {
    state: State,
    keys: Vec<Key>,
    by_name: HashMap<String, usize>,
    first: Lead,
    row: u64,
}

enum Stop {
    Broken(Broken),
    Fault(Box<Fault>),
}

impl From<Broken> for Stop {
    fn from(broken: Broken) -> Self {
        Stop::Broken(broken)
    }
}

impl Rows {
    pub fn new(array: bool) -> Self {
        let state = if array { State::ArrayOpens } else { State::Lines };
        Self { state, keys: Vec::new(), by_name: HashMap::new(), first: Lead::default(), row: 0 }
    }

    /// Reads on from where the last call stopped.
    pub fn read(&mut self, bytes: &[u8], until: Until, visitor: &mut impl Visitor) -> Result<Progress, Fault> {
        let (mut at, mut rows) = (0, 0);
        while let Ok((byte, start)) = token::peek(bytes, at) {
            if start >= until.limit || rows == until.rows {
                return Ok(Progress { consumed: start, feeds: None, done: start >= until.limit });
            }
            at = start + 1;
            self.state = match (self.state, byte) {
                (State::ArrayOpens, b'[') => State::FirstElement,
                (State::FirstElement | State::Comma, b']') => State::Nothing,
                (State::Comma, b',') => State::Element,
                (State::Lines | State::FirstElement | State::Element, b'{') => {
                    visitor.row(start);
                    at = match self.object(bytes, at, visitor) {
                        Ok(end) => end,
                        Err(Stop::Broken(Broken::Short)) if !until.last => {
                            visitor.retract();
                            return Ok(Progress { consumed: start, feeds: None, done: false });
                        }
                        Err(stop) => return Err(self.fault(stop, bytes, start)),
                    };
                    rows += 1;
                    if self.state == State::Lines { State::Lines } else { State::Comma }
                }
                (
                    State::Lines | State::FirstElement | State::Element,
                    b'[' | b'"' | b'-' | b'0'..=b'9' | b'n' | b't' | b'f',
                ) => {
                    let error =
                        Error::input("the row is not a JSON object").hint("write each row as an object of its columns");
                    return Err(Fault { at: start, error });
                }
                _ => return Err(invalid(start)),
            };
        }
        if until.last && !matches!(self.state, State::Lines | State::Nothing) {
            return Err(cut_short(at));
        }
        Ok(Progress { consumed: bytes.len(), feeds: None, done: until.last })
    }

    fn fault(&self, stop: Stop, bytes: &[u8], row: usize) -> Fault {
        match stop {
            Stop::Fault(fault) => *fault,
            Stop::Broken(Broken::Short) => cut_short(row),
            Stop::Broken(Broken::Depth(at)) => Fault { at, error: Error::too_deep().hint("flatten the value") },
            // A line that was cut shows only when the next one begins.
            Stop::Broken(Broken::Syntax(at)) if self.state == State::Lines && bytes[..=at].ends_with(b"\n{") => {
                invalid(at - 1)
            }
            Stop::Broken(Broken::Syntax(at)) => invalid(at),
        }
    }

    /// From after its opening brace.
    #[inline]
    fn object(&mut self, bytes: &[u8], mut at: usize, visitor: &mut impl Visitor) -> Result<usize, Stop> {
        self.row += 1;
        let (mut previous, mut lead) = (None, &self.first);
        loop {
            let number;
            (number, at) = match starts_with(&bytes[at..], &lead.written) {
                true => (lead.key, at + lead.written.len()),
                false => match token::peek(bytes, at)? {
                    (b'}', end) => return Ok(end + 1),
                    _ => self.unexpected_key(bytes, at, previous, visitor)?,
                },
            };
            let key = &mut self.keys[number];
            if std::mem::replace(&mut key.row, self.row) == self.row {
                let error =
                    Error::input(format!("the row has two fields named `{}`", key.name)).hint("rename or remove one");
                return Err(Stop::Fault(Box::new(Fault { at, error })));
            }
            let (first, start) = token::peek(bytes, at)?;
            at = token::value(bytes, first, start, limits::DEPTH)?;
            visitor.field(number, first, start..at);
            (previous, lead) = (Some(number), &key.next);
        }
    }

    /// Returns the key's number, and the place of its value.
    fn unexpected_key(
        &mut self,
        bytes: &[u8],
        from: usize,
        previous: Option<usize>,
        visitor: &mut impl Visitor,
    ) -> Result<(usize, usize), Stop> {
        let (_, at) = token::peek(bytes, if previous.is_some() { token::expect(bytes, from, b',')? } else { from })?;
        let close = token::string(bytes, token::expect(bytes, at, b'"')?)?;
        let (_, end) = token::peek(bytes, token::expect(bytes, close, b':')?)?;
        let fault = |error| Stop::Fault(Box::new(Fault { at, error }));
        let name = json::unquote(&bytes[at..close]).map_err(|_| Broken::Syntax(at))?;
        let name = str::from_utf8(&name).map_err(|_| {
            fault(Error::input("a field's name is not UTF-8").hint("give the encoding with --encoding"))
        })?;
        let number = self.by_name.get(name).copied().unwrap_or(self.keys.len());
        if number == self.keys.len() {
            if number == limits::COLUMNS {
                return Err(fault(crate::text::table::too_many_columns()));
            }
            visitor.key(name).map_err(fault)?;
            self.by_name.insert(name.to_owned(), number);
            self.keys.push(Key { name: name.to_owned(), next: Lead::default(), row: 0 });
        }
        let lead = previous.map_or(&mut self.first, |previous| &mut self.keys[previous].next);
        bytes[from..end].clone_into(&mut lead.written);
        lead.key = number;
        Ok((number, end))
    }
}

/// Keys are short, and a call to compare them would cost more than the rest of a field.
#[inline(always)]
fn starts_with(bytes: &[u8], key: &[u8]) -> bool {
    fn ends_match<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk::<N>() && a.last_chunk::<N>() == b.last_chunk::<N>()
    }
    bytes.get(..key.len()).is_some_and(|bytes| match key.len() {
        4..8 => ends_match::<4>(bytes, key),
        8..=16 => ends_match::<8>(bytes, key),
        17..=32 => ends_match::<16>(bytes, key),
        length => length > 0 && bytes == key,
    })
}

fn invalid(at: usize) -> Fault {
    Fault {
        at,
        error: Error::input("the text is not valid JSON").hint("mend the line, or give --format if it is not JSON"),
    }
}

fn cut_short(at: usize) -> Fault {
    Fault {
        at,
        error: Error::input("the JSON is cut short by the end of the file").hint("copy or write the file again"),
    }
}
