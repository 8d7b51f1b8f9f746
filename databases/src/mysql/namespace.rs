//! A database's tables. Connections cannot share a snapshot here.

use super::connect::failed;
use super::session::Session;
use crate::address::Address;
use crate::namespace::{Catalog, Namespace};
use mysql_async::Row;
use mysql_async::prelude::Queryable;
use shardiff_common::Result;
use shardiff_storage::io;

const CATALOG: Catalog = Catalog { quotes: super::QUOTES, usual: "SELECT DATABASE()", ..Catalog::STANDARD };

pub fn list(address: &Address, wanted: Option<&str>) -> Result<Namespace> {
    let mut session = io::wait(Session::open(address))?;
    let listed = CATALOG.list(wanted, &mut |sql| {
        let sql = session.sql(sql);
        let rows: Vec<Row> = io::wait(session.connection.query(sql)).map_err(failed)?;
        let text = |row: &Row, at| row.get_opt::<String, _>(at).and_then(Result::ok).unwrap_or_default();
        Ok(rows.iter().map(|row| (0..row.len()).map(|at| text(row, at)).collect()).collect())
    });
    io::wait(session.close());
    listed
}
