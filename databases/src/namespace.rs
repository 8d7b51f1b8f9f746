//! The tables of one schema of a database, and the snapshot that they share where a database can lend one.

use crate::plan::Quotes;
use shardiff_common::{Error, Result};
use shardiff_values::names;

pub struct Namespace {
    pub name: String,
    pub tables: Vec<Listed>,
    /// For an input's `snapshot`, with the connection that it lasts as long as.
    pub snapshot: Option<(String, Box<dyn Send>)>,
}

pub struct Listed {
    pub name: String,
    /// For an input's `table`.
    pub path: String,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Table,
    /// Its rows come from elsewhere, as a foreign table's do too.
    View,
    /// Its rows are read with another table of the schema.
    Partition,
}

/// How a database tells of its schemas and tables.
pub(crate) struct Catalog {
    pub quotes: Quotes,
    /// Gives the name of the schema in which a table's bare name is looked for.
    pub usual: &'static str,
    pub namespaces: &'static str,
    /// Gives each table's schema, its name, and its type as `information_schema` spells it or `PARTITION`.
    pub tables: &'static str,
}

impl Catalog {
    pub const STANDARD: Self = Self {
        quotes: Quotes::STANDARD,
        usual: "SELECT CURRENT_SCHEMA()",
        namespaces: "SELECT schema_name FROM information_schema.schemata",
        tables: "SELECT table_schema, table_name, table_type FROM information_schema.tables",
    };

    /// `ask` runs a statement, and gives its rows as text.
    pub fn list(
        &self,
        wanted: Option<&str>,
        ask: &mut dyn FnMut(&str) -> Result<Vec<Vec<String>>>,
    ) -> Result<Namespace> {
        let name = match wanted {
            None => ask(self.usual)?.concat().pop().filter(|name| !name.is_empty()).ok_or_else(|| {
                Error::input("the connection has no default schema").hint("name one with --namespace")
            })?,
            Some(wanted) => {
                let known = ask(self.namespaces)?.concat();
                let known: Vec<_> = known.iter().map(String::as_str).collect();
                let at = names::position(wanted, &known);
                known[at.ok_or_else(|| {
                    names::nearest(Error::input(format!("there is no schema `{wanted}`")), wanted, &known)
                })?]
                .into()
            }
        };
        let listed = |row: Vec<String>| {
            let [schema, table, kind] = <[String; 3]>::try_from(row).ok().filter(|row| row[0] == name)?;
            let kind = match kind.to_ascii_uppercase() {
                kind if kind == "PARTITION" => Kind::Partition,
                kind if kind.contains("VIEW") || kind.contains("SEQUENCE") => Kind::View,
                _ => Kind::Table,
            };
            Some(Listed { path: format!("{}.{}", self.part(&schema), self.part(&table)), name: table, kind })
        };
        let tables = ask(self.tables)?.into_iter().filter_map(listed).collect();
        Ok(Namespace { name, tables, snapshot: None })
    }

    /// Reports show it, so it has quotes only where it would be read as something else without.
    fn part(&self, name: &str) -> String {
        if name.contains(['.', '"', self.quotes.0]) { self.quotes.name(name) } else { name.into() }
    }
}
