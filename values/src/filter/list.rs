//! The literals of an `IN`, indexed so that a row's cost does not follow their number. The index only finds the
//! literals that a cell may equal. Whether it does is decided as for `=`.

use super::{Answer, Filter, Operand};
use crate::Result;
use crate::hash::Seed;
use crate::rule::{order, text};
use crate::value::{Number, Value};
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::mem::discriminant;

/// With fewer literals, trying each is as quick.
pub const LEAST: usize = 4;

pub struct List {
    /// In their order, if they are `uniform`.
    pub operands: Vec<Operand>,
    /// All are of one kind, and floats are not mixed with exact numbers.
    pub uniform: bool,
    pub seed: Seed,
    places: HashMap<u64, Vec<usize>, BuildHasherDefault<Hashed>>,
}

/// For keys that are hashes already.
#[derive(Default)]
struct Hashed(u64);

impl Hasher for Hashed {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = u64::from_ne_bytes(bytes.try_into().unwrap_or_default());
    }
}

/// The decimal that a float equals, which has another hash.
fn as_exact(value: &Value) -> Option<Value<'static>> {
    let Value::Number(float @ Number::Float { .. }) = value else { return None };
    Some(Value::Number(float.clone().exact()))
}

impl List {
    pub fn new(mut operands: Vec<Operand>) -> Self {
        let sort = |value: &Value<'static>| (discriminant(value), matches!(value, Value::Number(Number::Float { .. })));
        let uniform = operands.windows(2).all(|pair| sort(&pair[0].value) == sort(&pair[1].value));
        if uniform {
            operands.sort_by(|a, b| order(&a.value, &b.value));
        }
        let (seed, mut places) = (Seed::new(0, 0), HashMap::<_, Vec<_>, _>::default());
        for (at, Operand { value, quoted }) in operands.iter().enumerate() {
            let others = [as_exact(value), quoted.as_ref().map(Value::string)];
            for form in others.iter().flatten().chain([value]) {
                places.entry(seed.value(form)).or_default().push(at);
            }
        }
        Self { operands, uniform, seed, places }
    }

    /// The literals that have a form with this hash.
    #[inline]
    pub fn with_hash(&self, hash: u64) -> &[usize] {
        self.places.get(&hash).map_or(&[], Vec::as_slice)
    }
}

impl Filter {
    /// `value` is the canonical form of `stored`, and not NULL.
    pub(super) fn is_listed(&self, column: usize, stored: &Value, value: &Value, list: &List) -> Result<Answer> {
        let equals = |at: usize| self.compare(column, stored, value, super::Op::Equal, &list.operands[at]);
        let found = |form: &Value| list.with_hash(list.seed.value(form)).iter().any(|&at| equals(at).is_true());
        if found(value) || as_exact(value).is_some_and(|exact| found(&exact)) {
            return Ok(Some(true).into());
        }
        if list.uniform && discriminant(value) == discriminant(&list.operands[0].value) {
            return Ok(Some(false).into());
        }
        let rule = &self.rules[column];
        if let (Some(text), Some(bare)) = (&rule.texts[self.side], rule.normalized_text(self.side, stored)) {
            let spelled = text::spelled(&bare, text.point, true).map(|spelled| rule.canonical(self.side, spelled));
            if found(&Value::string(&bare)) || spelled.transpose()?.is_some_and(|spelled| found(&spelled)) {
                return Ok(Some(true).into());
            }
        }
        Ok(Answer { holds: Some(false), unread: equals(0).unread && equals(list.operands.len() - 1).unread })
    }
}
