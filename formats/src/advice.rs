//! An option that a text file seems to need. It is offered when the comparison fails, and never assumed.

use shardiff_common::input::Dialect;
use shardiff_common::{Error, Side};

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Advice {
    Dialect(Dialect),
    /// It has no quote in it.
    Delimiter(String),
}

impl Advice {
    /// What the file looks like, to follow its subject.
    pub fn finding(&self) -> &'static str {
        match self {
            Self::Dialect(Dialect::Postgres) => "looks like the text that PostgreSQL's COPY writes",
            Self::Dialect(Dialect::Mysql) => "looks like what MySQL's SELECT INTO OUTFILE writes",
            Self::Dialect(Dialect::Hive) => "looks like a Hive text table",
            Self::Delimiter(_) => "seems to have an unusual delimiter",
        }
    }

    /// Quoted for a POSIX shell.
    pub fn option(&self, side: Side) -> String {
        let typed = |c: char| if c.is_ascii_control() { format!(r"\x{:02x}", c as u8) } else { c.into() };
        match self {
            Self::Dialect(dialect) => format!("--{side}-dialect {}", dialect.name()),
            Self::Delimiter(text) => format!("--{side}-delimiter '{}'", text.chars().map(typed).collect::<String>()),
        }
    }

    /// Puts the advice, if there is any, before an error's own remedy.
    pub fn add(advice: Option<&Self>, side: Side, error: Error) -> Error {
        let Some(advice) = advice else { return error };
        let header = match advice {
            Self::Dialect(_) => format!(" (and --{side}-header if its first line has the names)"),
            Self::Delimiter(_) => String::new(),
        };
        let other = error.remedy.as_ref().map_or(String::new(), |hint| format!("; otherwise {hint}"));
        error.hint(format!("the {side} {}: give {}{header}{other}", advice.finding(), advice.option(side)))
    }
}
