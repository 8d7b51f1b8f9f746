//! A read-only transaction with our settings, which leaves nothing behind for a pool's next client.
//!
//! MariaDB takes settings for one statement. MySQL takes some of them only for the session, so there they are made
//! once the transaction is open, while a pool keeps the connection for us, and the reset that ends it undoes them.

use super::connect::{self, failed};
use crate::address::Address;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Opts, Row, from_row_opt};
use shardiff_common::memory::Reservation;
use shardiff_common::{Error, Result};

/// The first holds for the second alone. The snapshot is left to the first read, which has waited for any `TRUNCATE`
/// or `ALTER TABLE` by then.
const BEGIN: [&str; 2] = ["SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "START TRANSACTION READ ONLY"];

const SERVER: &str = "SELECT VERSION(), @@sql_mode, UUID(),
    @@character_set_client = 'utf8mb4' AND @@character_set_connection = 'utf8mb4' AND @@character_set_results <=> 'utf8mb4'
    LIMIT 1";

/// A server's own `sql_select_limit` would cut the table short, and its `net_write_timeout` would end the query
/// while we wait for staging.
const SETTINGS: &str = "time_zone = '+00:00', sql_select_limit = 18446744073709551615, net_write_timeout = 86400, \
    sql_quote_show_create = 1";

/// `system_versioning_asof` would show a table as it once was.
const MARIADB: &str =
    "max_statement_time = 0, max_error_count = 65535 /*M!100304 , system_versioning_asof = DEFAULT */";

/// Older servers lack these.
const MYSQL: [&str; 2] = ["SET max_execution_time = 0", "SET show_gipk_in_create_table_and_information_schema = ON"];

pub struct Session {
    pub connection: Conn,
    pub is_mariadb: bool,
    /// Unique to this session.
    tag: String,
    settings: String,
    _permit: Option<Reservation>,
}

impl Session {
    pub async fn open(address: &Address) -> Result<Self> {
        let _permit = address.caps.permit();
        let connection = connect::open(address).await?;
        let mut session = Self { connection, is_mariadb: false, tag: String::new(), settings: String::new(), _permit };
        if let Err(error) = session.begin().await {
            session.close().await;
            return Err(error);
        }
        Ok(session)
    }

    async fn begin(&mut self) -> Result<()> {
        let connection = &mut self.connection;
        for statement in BEGIN {
            connection.query_drop(statement).await.map_err(failed)?;
        }
        let server = connection.query_first::<Row, _>(SERVER).await.map_err(failed)?;
        let server = server.map(from_row_opt::<(String, String, String, bool)>);
        let Some(Ok((version, modes, tag, is_utf8))) = server else {
            return Err(Error::input("the server does not tell its settings"));
        };
        let modes: Vec<_> = modes.split(',').filter(|mode| *mode != "PAD_CHAR_TO_FULL_LENGTH").collect();
        let settings = format!("{SETTINGS}, sql_mode = '{}'", modes.join(","));
        (self.is_mariadb, self.tag) = (version.contains("MariaDB"), tag);
        // Only where the server ignores what the handshake asked for.
        if !is_utf8 {
            connection.query_drop("SET NAMES utf8mb4").await.map_err(failed)?;
        }
        // A statement such as OPTIMIZE TABLE ends the transaction before it writes, so read-only is a setting too.
        if self.is_mariadb {
            let read_only = if version.as_str() < "11.2" { "tx_read_only" } else { "transaction_read_only" };
            self.settings = format!("SET STATEMENT {settings}, {read_only} = 1, {MARIADB} FOR ");
            return Ok(());
        }
        for statement in MYSQL {
            _ = connection.query_drop(statement).await;
        }
        connection.query_drop(format!("SET {settings}")).await.map_err(failed)?;
        connection.query_drop("SET SESSION TRANSACTION READ ONLY").await.map_err(failed)
    }

    /// The statement as it is to be sent.
    pub fn sql(&self, statement: &str) -> String {
        format!("/* shardiff {} */ {}{statement}", self.tag, self.settings)
    }

    /// Ends the transaction, and frees the settings and prepared statements.
    pub async fn close(mut self) {
        _ = self.connection.reset().await;
        _ = self.connection.disconnect().await;
    }

    pub fn canceller(&self) -> Canceller {
        Canceller { options: self.connection.opts().clone(), tag: self.tag.clone() }
    }
}

pub struct Canceller {
    options: Opts,
    tag: String,
}

impl Canceller {
    /// Finds the statement by its tag. Behind a pool or a balancer, our connection's id may be another client's.
    pub async fn cancel(self) -> mysql_async::Result<()> {
        let mut connection = Conn::new(self.options).await?;
        let ours = format!(
            "SELECT id FROM information_schema.processlist WHERE info LIKE '/* shardiff {} %' LIMIT 1",
            self.tag
        );
        if let Some(Ok(id)) = connection.query_first::<Row, _>(ours).await?.map(from_row_opt::<u64>) {
            connection.query_drop(format!("KILL QUERY {id}")).await?;
        }
        connection.disconnect().await
    }
}
