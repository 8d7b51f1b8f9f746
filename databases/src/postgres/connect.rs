//! A connection, set up from the places where `psql` looks.
//!
//! A pool may give the server's connection to another client whenever no transaction is open. So every setting is
//! local to a transaction, and no statement has a name. The client would name those with which it looks up a type, so
//! no result may have a column of a type that is not built in.

use super::tls;
use crate::address::{self, Address};
use crate::{fault, settings};
use futures::FutureExt;
use futures::future::{BoxFuture, Fuse};
use shardiff_common::memory::Reservation;
use shardiff_common::{Class, Error, Result};
use shardiff_storage::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

/// Each parameter, and the variable that stands in for it.
const PARAMETERS: [(&str, &str); 16] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("passfile", "PGPASSFILE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("application_name", "PGAPPNAME"),
    ("options", "PGOPTIONS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("keepalives_idle", ""),
    ("parallel", ""),
];

/// None of this takes a snapshot. A reader gives up on a lock because whoever is ahead of it may be waiting for our
/// snapshot's holder.
const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY;
    SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = '20s'";

/// Fixes all that changes a value's text, the order of rows or their number, and lifts the timeouts that would end a
/// long read. A pool would keep an `application_name` that came with the login.
const SETUP: &str = "SELECT pg_catalog.set_config(name, wanted, true) FROM pg_catalog.pg_settings JOIN (VALUES
        ('TimeZone', 'UTC'), ('DateStyle', 'ISO, MDY'), ('IntervalStyle', 'postgres'), ('extra_float_digits', '3'),
        ('bytea_output', 'hex'), ('lc_monetary', 'C'), ('synchronize_seqscans', 'off'),
        ('max_parallel_workers_per_gather', '0'), ('jit', 'off'), ('gin_fuzzy_search_limit', '0'),
        ('row_security', 'on'), ('transaction_timeout', '0'), ('idle_in_transaction_session_timeout', '0'),
        ('application_name', coalesce(nullif(current_setting('application_name'), ''), 'shardiff'))
    ) AS ours (setting_name, wanted) ON name = setting_name";

/// Makes the server stop a query whose client was killed. Older servers, and those on Windows, refuse it.
const WATCH_CLIENT: &str = "SAVEPOINT watch; SET LOCAL client_connection_check_interval = '1s'; RELEASE watch";

/// The protocol's own request is not used: the client hangs up before it is answered, and PgBouncer 1.18 dies of that.
const CANCEL: &str = "SELECT pg_catalog.pg_cancel_backend(pid) FROM pg_catalog.pg_stat_activity
    WHERE pid = $1 AND xact_start = $2";

/// The connection is polled by the thread that waits on it. On a task of its own, it would hand every few
/// kilobytes of rows from one thread to another.
pub struct Session {
    pub client: Arc<Client>,
    connection: Fuse<BoxFuture<'static, Result<(), tokio_postgres::Error>>>,
    tls: MakeRustlsConnect,
    config: Config,
    begun: bool,
    /// The server's process and when its transaction began, once it is set up.
    transaction: Option<(i32, SystemTime)>,
    _permit: Option<Reservation>,
}

impl Session {
    pub fn open(address: &Address) -> Result<Self> {
        let ((config, tls), _permit) = (configure(address)?, address.caps.permit());
        let limit = config.get_connect_timeout().map_or(Duration::MAX, |each| *each * config.get_hosts().len() as u32);
        let connected = io::wait(async { tokio::time::timeout(limit, config.connect(tls.clone())).await });
        let connected = connected.map_err(|_| Error::transient("the server did not answer in time"))?;
        let (client, connection) = connected.map_err(refused)?;
        Ok(Self {
            client: Arc::new(client),
            connection: connection.boxed().fuse(),
            tls,
            config,
            begun: false,
            transaction: None,
            _permit,
        })
    }

    /// Ends the transaction, if there is one, and begins another with the statement `first`. In one message, so that
    /// a pool leaves us the connection.
    pub fn begin(&mut self, first: &str) -> Result<()> {
        let end = if std::mem::replace(&mut self.begun, true) { "ROLLBACK;" } else { "" };
        self.run(&format!("{end}{BEGIN}; {first}"))
    }

    /// Makes our settings. This takes the snapshot, unless there is one.
    pub fn set_up(&mut self) -> Result<()> {
        self.run(SETUP)?;
        let ours = self.query("SELECT pg_catalog.pg_backend_pid(), pg_catalog.now()", &[])?;
        self.transaction = ours.first().map(|row| (row.get(0), row.get(1)));
        self.run(WATCH_CLIENT).or_else(|_| self.run("ROLLBACK TO watch; RELEASE watch"))
    }

    /// Gives a pool its connection back. If a client just leaves, the pool has to close it.
    pub fn end(&mut self) {
        _ = self.run("ROLLBACK");
    }

    /// A pool takes any client, and keeps it waiting while it has no connection to spare.
    pub fn is_served_within(&mut self, limit: Duration) -> bool {
        let client = self.client.clone();
        let answer = async { Ok(tokio::time::timeout(limit, client.batch_execute("SELECT 1")).await) };
        matches!(self.wait(answer), Ok(Ok(Ok(()))))
    }

    pub fn wait<T>(
        &mut self,
        work: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, tokio_postgres::Error> {
        io::wait(async {
            let mut work = std::pin::pin!(work);
            tokio::select! {
                biased;
                done = &mut work => done,
                ended = &mut self.connection => {
                    // Dropping the connection has closed its channels, so the work ends too.
                    work.await.map_err(|error| if error.is_closed() { ended.err().unwrap_or(error) } else { error })
                }
            }
        })
    }

    pub fn run(&mut self, sql: &str) -> Result<()> {
        self.wait(self.client.clone().batch_execute(sql)).map_err(failed)
    }

    pub fn query(&mut self, sql: &str, values: &[(&(dyn ToSql + Sync), Type)]) -> Result<Vec<Row>> {
        self.wait(self.client.clone().query_typed(sql, values)).map_err(failed)
    }

    /// Begins a transaction that sees an exported snapshot.
    pub fn join(&mut self, snapshot: &str) -> Result<()> {
        if !snapshot.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-') {
            return Err(Error::input("the server's name for the snapshot is malformed").hint(super::ALONE));
        }
        self.begin(&format!("SET TRANSACTION SNAPSHOT '{snapshot}'")).map_err(|error| match error.class() {
            Class::Transient => error,
            _ => Error::new(Class::InputChanged, format!("the run's snapshot is gone: {error}"))
                .hint(format!("run again; {}", super::ALONE)),
        })
    }

    pub fn cancel(&self) {
        let Some((process, began)) = self.transaction else { return };
        let cancel = async {
            let (client, connection) = self.config.connect(self.tls.clone()).await?;
            let values: [(&(dyn ToSql + Sync), Type); 2] = [(&process, Type::INT4), (&began, Type::TIMESTAMPTZ)];
            tokio::select! {
                done = client.query_typed(CANCEL, &values) => done.map(drop),
                ended = connection => ended,
            }
        };
        _ = io::wait(async { tokio::time::timeout(Duration::from_secs(2), cancel).await });
    }
}

pub fn failed(error: tokio_postgres::Error) -> Error {
    let Some(server) = error.as_db_error() else {
        return Error::transient(format!("the connection failed: {}", fault::chain(&error)));
    };
    let (state, message) = (server.code().code(), server.message());
    match (state, state.get(..2).unwrap_or_default()) {
        ("55P03", _) => Error::new(Class::InputChanged, "another session has locked the table, or waits to alter it")
            .hint("run again when it has finished"),
        ("72000", _) => Error::new(Class::InputChanged, format!("the run's snapshot is gone: {message}")),
        // The state is that of any lack of privilege.
        ("42501", _) if server.routine() == Some("check_enable_rls") => Error::input(message)
            .hint(format!("connect as a role with BYPASSRLS, which a view's owner needs too; {}", fault::OR_QUERY)),
        (_, "08" | "40" | "53" | "57") => Error::transient(message),
        (_, "0A" | "25" | "28" | "3D" | "3F" | "42" | "54" | "55") => Error::input(message),
        _ => Error::input(format!("{} (SQLSTATE {state})", fault::before_values(message))).hint(fault::RUN_IT_YOURSELF),
    }
}

fn refused(error: tokio_postgres::Error) -> Error {
    const PASSWORDS: &str = "set SHARDIFF_SOURCE_PASSWORD, SHARDIFF_TARGET_PASSWORD or PGPASSWORD, or use ~/.pgpass";
    const TLS: &str = "sslmode and sslrootcert";
    if let Some(cause) = fault::tls_cause(&error) {
        return fault::tls(cause, TLS);
    }
    let text = fault::chain(&error);
    match error.as_db_error() {
        Some(server) if *server.code() == SqlState::INVALID_PASSWORD => Error::input(server.message()).hint(PASSWORDS),
        // PgBouncer gives this one state to all that it refuses, and the client keeps its own errors' kinds private.
        Some(server) if *server.code() == SqlState::PROTOCOL_VIOLATION && text.contains("authentication failed") => {
            Error::input(server.message()).hint(PASSWORDS)
        }
        None if text.contains("password") => Error::input("the server asks for a password").hint(PASSWORDS),
        None if text.contains("does not support TLS") || text.contains("authentication") => {
            Error::input(text).hint(format!("check {TLS}"))
        }
        _ => failed(error),
    }
}

fn configure(address: &Address) -> Result<(Config, MakeRustlsConnect)> {
    address.allow_only(&PARAMETERS.map(|(key, _)| key))?;
    let setting = |key: &str| {
        let variable = PARAMETERS.iter().find(|(name, variable)| *name == key && !variable.is_empty());
        address.get(key).map(str::to_owned).or_else(|| settings::variable(variable?.1))
    };
    // The client's own parser checks the values that need no more than passing on.
    let mut plain = String::from("connect_timeout=30 keepalives_idle=30 keepalives_interval=10");
    for key in PARAMETERS[8..15].iter().map(|(key, _)| key) {
        if let Some(value) = setting(key) {
            plain += &format!(" {key}='{}'", value.replace('\\', "\\\\").replace('\'', "\\'"));
        }
    }
    let mut config: Config = plain.parse().map_err(|error| Error::input(fault::chain(&error)))?;

    let port = setting("port").map_or(Ok(5432), |port| address::parse_port(&port))?;
    let hosts = match address.get("host") {
        None if !address.host.is_empty() => {
            address.host.split(',').map(address::host_and_port).collect::<Result<_>>()?
        }
        _ => vec![(String::new(), None)],
    };
    let hosts = hosts.into_iter().map(|(host, own_port)| {
        let host = Some(host).filter(|host| !host.is_empty()).or_else(|| setting("host"));
        (host.unwrap_or_else(|| default_host(own_port.unwrap_or(port))), own_port.unwrap_or(port))
    });
    let hosts: Vec<_> = hosts.collect();
    for (host, port) in &hosts {
        config.host(host).port(*port);
    }
    let user = address.user.clone().or_else(|| settings::variable("PGUSER")).or_else(settings::login_name);
    let user = user.ok_or_else(|| Error::input("no user is named").hint("write postgresql://USER@HOST/DATABASE"))?;
    let database = address.get("dbname").map(Into::into).or(address.database()).or_else(|| setting("dbname"));
    let database = database.unwrap_or_else(|| user.clone());
    config.user(&user).dbname(&database);

    let password = address.password.clone().or_else(|| settings::variable("PGPASSWORD")).or_else(|| {
        let file = setting("passfile").map(PathBuf::from).or_else(|| settings::in_home(".pgpass"))?;
        let (host, port) = &hosts[0];
        let host = if host.starts_with('/') { "localhost" } else { host };
        password_in(&read_private(&file)?, [host, &port.to_string(), &database, &user])
    });
    if let Some(password) = password {
        config.password(password);
    }

    let local = hosts.iter().all(|(host, _)| host.starts_with('/'));
    let (mode, tls) = tls::configure(&setting)?;
    config.ssl_mode(if local { SslMode::Disable } else { mode });
    Ok((config, MakeRustlsConnect::new(tls)))
}

fn default_host(port: u16) -> String {
    let has_socket = |folder: &&str| Path::new(folder).join(format!(".s.PGSQL.{port}")).exists();
    ["/var/run/postgresql", "/tmp"].into_iter().find(has_socket).unwrap_or("localhost").into()
}

/// Like `psql`, ignores a file that others can read.
fn read_private(file: &Path) -> Option<String> {
    use std::os::unix::fs::PermissionsExt;
    if std::fs::metadata(file).ok()?.permissions().mode() & 0o077 != 0 {
        tracing::warn!("{} is ignored, because others can read it", file.display());
        return None;
    }
    std::fs::read_to_string(file).ok()
}

/// Finds the first line of a password file whose host, port, database and user fit.
fn password_in(file: &str, wanted: [&str; 4]) -> Option<String> {
    file.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let (mut fields, mut chars) = (vec![String::new()], line.chars());
        while let Some(c) = chars.next() {
            match c {
                ':' => fields.push(String::new()),
                '\\' => fields.last_mut()?.push(chars.next().unwrap_or('\\')),
                _ => fields.last_mut()?.push(c),
            }
        }
        let fits = fields.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted);
        fields.into_iter().nth(4).filter(|_| fits)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_fitting_line_of_a_password_file_wins() {
        let file = "# db:*:*:*:no\ndb:5432:shop:bob:no\nshort:line\n*:5432:*:ann:a\\:b\\\\c\n*:*:*:*:last";
        assert_eq!(super::password_in(file, ["db", "5432", "shop", "ann"]).as_deref(), Some("a:b\\c"));
        assert_eq!(super::password_in(file, ["db", "1", "shop", "ann"]).as_deref(), Some("last"));
        assert_eq!(super::password_in("a:1:b:c:d", ["db", "1", "b", "c"]), None);
    }
}
