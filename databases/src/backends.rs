//! Which backend lists a URL's tables, and which compares two of them inside their database.

use crate::address::Address;
use crate::namespace::Namespace;
use crate::sieve::{Sieve, Sifted};
use crate::{adbc, fault, mysql, postgres, redact, settings};
use shardiff_common::input::Input;
use shardiff_common::job::Job;
use shardiff_common::split::Split;
use shardiff_common::{Result, Side, Sides};

impl Namespace {
    /// Lists the schema that is `wanted`, or else the connection's default one.
    pub fn open(side: Side, input: &Input, wanted: Option<&str>) -> Result<Self> {
        let place = redact(&input.location);
        let address = settings::of(input, side).map_err(|error| error.at(&place))?;
        let listed = match address.scheme.as_str() {
            scheme if postgres::SCHEMES.contains(&scheme) => postgres::namespace::list(&address, wanted),
            scheme if mysql::SCHEMES.contains(&scheme) => mysql::namespace::list(&address, wanted),
            _ => adbc::namespace::list(&address, wanted),
        };
        listed.map_err(|error| fault::scrub(error, &address).at(place))
    }
}

impl Sieve<'_> {
    /// Changes the job's tables and the splits, so that scans read only what is left.
    pub fn run(&self, job: &mut Job, splits: Sides<&mut [Split]>) -> Result<Sifted> {
        let schemes = self.inputs.as_ref().map(|input| Address::parse(&input.location).scheme);
        if schemes.all(|scheme| postgres::SCHEMES.contains(&scheme.as_str())) {
            self.sift::<postgres::Postgres>(job, splits)
        } else if schemes.all(|scheme| scheme == "duckdb") {
            self.sift::<adbc::Adbc>(job, splits)
        } else {
            Ok(Sifted::default())
        }
    }
}
