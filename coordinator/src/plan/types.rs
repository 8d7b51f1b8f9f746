//! A `--type` that reads nothing is a mistake, most often of the side, and should not pass in silence.

use shardiff_common::Side;
use shardiff_common::job::Pair;
use shardiff_common::report::Note;

/// One that was given for both sides need only read one.
pub fn unused(pair: &Pair) -> Option<Note> {
    let Pair { name, spec, .. } = pair;
    Side::BOTH.into_iter().find_map(|side| {
        let (declared, other) = (spec.readings[side].declared.as_ref()?, side.other());
        if spec.declared(side).is_some() || spec.declared(other) == Some(declared) {
            return None;
        }
        let instead =
            if declared.reads(&spec.types[other]) { format!("; did you mean --{other}-type?") } else { String::new() };
        let text = format!(
            "--type does nothing to the {side}'s `{name}`, which is {} and not text{instead}",
            spec.types[side]
        );
        Some(Note::warning("type_unused", side, text))
    })
}
