//! What a recheck asks of a key's rule.

use super::text::{self, As};
use super::{Rule, Shape};
use crate::Side;
use crate::types::Kind;
use crate::value::Value;

impl Rule {
    /// Whether every cell that was read under this rule would have the same canonical form under a later one.
    pub fn is_kept_by(&self, later: &Rule) -> bool {
        let reading =
            |text: &text::Text| -> (As, _) { (text.read_as.clone(), (text.empty_is_null, text.json_on_both)) };
        let is_kept = |side: Side| {
            let (then, now) = (&self.spec.types[side], &later.spec.types[side]);
            // SQLite's column has no type while it holds nothing.
            [then, now].iter().any(|ty| ty.kind() == Kind::Null)
                || (then == now
                    && self.floats == later.floats
                    && self.zones[side].is_none()
                    && self.spec.readings[side] == later.spec.readings[side]
                    && self.texts[side].as_ref().map(reading) == later.texts[side].as_ref().map(reading))
        };
        let is_plain = |rule: &Rule| matches!(rule.shape, Shape::Leaf) && rule.expectation.is_none();
        self.spec == later.spec || (is_plain(self) && is_plain(later) && Side::BOTH.into_iter().all(is_kept))
    }

    /// A key's canonical form, as the half of its hash that ignores letter case and outer spaces sees it.
    pub fn loosened<'a>(&self, form: &Value<'a>) -> Option<Value<'a>> {
        let (Value::String(string), true) = (form, self.compares_strings()) else { return None };
        Some(Value::String(text::lower(text::trim(string)).into()))
    }
}
