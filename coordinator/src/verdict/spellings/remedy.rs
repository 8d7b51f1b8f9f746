//! The options that change how a column's text is read: what each does to a rule, and how a hint words it.

use crate::verdict::hints::option;
use shardiff_common::Side;
use shardiff_values::rule::{Declared, Spec, Step, usual_spellings};
use shardiff_values::types::Kind;
use std::sync::LazyLock;

/// One `TYPE` of `--type`.
#[derive(PartialEq)]
pub struct Way {
    pub name: String,
    pub declared: Declared,
    how: String,
}

pub static WAYS: LazyLock<Vec<Way>> = LazyLock::new(|| {
    usual_spellings().filter_map(|(name, how)| Some(Way { declared: name.parse().ok()?, name, how })).collect()
});

#[derive(Clone, Copy)]
pub enum Remedy {
    Type(Side, &'static Way),
    Decimal(Side, u8),
    Compose,
    Trim,
}

impl Remedy {
    pub fn apply(self, spec: &mut Spec) {
        match self {
            Remedy::Type(side, way) => spec.readings[side].declared = Some(way.declared.clone()),
            Remedy::Decimal(side, mark) => spec.readings[side].decimal = Some(mark),
            Remedy::Compose => spec.steps.push(Step::Nfc),
            Remedy::Trim => spec.steps.push(Step::Trim),
        }
    }

    pub fn option(self, column: &str) -> Option<String> {
        match self {
            Remedy::Type(side, way) => option(&format!("{side}-type"), &format!("{column}={}", way.name)),
            Remedy::Decimal(side, mark) => option(&format!("{side}-decimal"), &char::from(mark).to_string()),
            Remedy::Compose => option("normalize", &format!("{column}=nfc")),
            Remedy::Trim => option("normalize", &format!("{column}=trim")),
        }
    }

    pub fn sentence(self, column: &str) -> String {
        match self {
            Remedy::Type(side, Way { declared, how, .. }) => {
                let dates = if declared.gives().kind() == Kind::Instant { "the dates in " } else { "" };
                format!("The {side} spells {dates}`{column}` {how}.")
            }
            Remedy::Decimal(side, mark) => {
                format!("The {side}'s decimal mark in `{column}` is `{}`.", char::from(mark))
            }
            Remedy::Compose => format!("One side stores the accents in `{column}` apart from their letters."),
            Remedy::Trim => format!("The text in `{column}` has white space round it, so it does not read."),
        }
    }
}
