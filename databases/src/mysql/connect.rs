//! A connection, set up from the places where the `mysql` client looks.

use crate::address::{self, Address};
use crate::{fault, settings};
use mysql_async::{ClientIdentity, Conn, DriverError, IoError, OptsBuilder, SslOpts};
use rustls::CertificateError;
use shardiff_common::{Error, Result};
use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

const PARAMETERS: [&str; 6] = ["socket", "ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "connect_timeout"];

/// The protocol's own limit on a row.
const LARGEST_PACKET: usize = 1 << 30;

pub async fn open(address: &Address) -> Result<Conn> {
    address.allow_only(&PARAMETERS)?;
    let file = settings::in_home(".my.cnf").and_then(|file| std::fs::read_to_string(file).ok()).unwrap_or_default();
    let file = client_options(&file);
    let setting = |key: &str| address.get(key).map(str::to_owned).or_else(|| file.get(key).cloned());
    let (host, port) = address::host_and_port(&address.host)?;
    let host = Some(host).filter(|host| !host.is_empty());
    let socket = address.get("socket").map(Into::into).or_else(|| setting("socket").filter(|_| host.is_none()));
    let usual_port = || setting("port").or_else(|| settings::variable("MYSQL_TCP_PORT"));
    let options = OptsBuilder::default()
        .ip_or_hostname(host.or(setting("host")).or(settings::variable("MYSQL_HOST")).unwrap_or("localhost".into()))
        .tcp_port(port.map_or_else(|| usual_port().map_or(Ok(3306), |port| address::parse_port(&port)), Ok)?)
        .socket(socket.clone())
        .prefer_socket(false)
        .user(address.user.clone().or(setting("user")).or_else(settings::login_name))
        .pass(address.password.clone().or(setting("password")).or_else(|| settings::variable("MYSQL_PWD")))
        .db_name(address.database())
        .tcp_keepalive(Some(Duration::from_secs(30)))
        .max_allowed_packet(Some(LARGEST_PACKET));

    let usual_mode = if setting("ssl-ca").is_some() { "verify_ca" } else { "preferred" };
    let mode = setting("ssl-mode").unwrap_or(usual_mode.into()).to_ascii_lowercase().replace('-', "_");
    let tls = tls(&mode, &setting)?.filter(|_| socket.is_none());
    let connect = async {
        match Conn::new(options.clone().ssl_opts(tls.clone())).await {
            Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer)) if mode == "preferred" => {
                Conn::new(options).await
            }
            // The client's own switch for ignoring the name has no effect, so we expect the name that was shown.
            Err(error) if let Some(name) = name_shown(&error).filter(|_| mode == "verify_ca") => {
                Conn::new(options.ssl_opts(tls.map(|tls| tls.with_danger_tls_hostname_override(Some(name))))).await
            }
            other => other,
        }
    };
    let seconds = setting("connect_timeout").map_or(Ok(30), |seconds| seconds.parse());
    let seconds = seconds.map_err(|_| Error::input("connect_timeout is not a number of seconds"))?;
    let connected = tokio::time::timeout(Duration::from_secs(seconds), connect).await;
    connected.map_err(|_| Error::transient("the server did not answer in time"))?.map_err(failed)
}

fn tls(mode: &str, setting: &impl Fn(&str) -> Option<String>) -> Result<Option<SslOpts>> {
    let file = |key: &str| match setting(key).map(PathBuf::from) {
        Some(path) if !path.is_file() => Err(Error::input(format!("the {key} file {} does not exist", path.display()))),
        path => Ok(path),
    };
    let identity = file("ssl-cert")?.zip(file("ssl-key")?);
    let tls = SslOpts::default()
        .with_client_identity(identity.map(|(chain, key)| ClientIdentity::new(chain.into(), key.into())));
    Ok(match mode {
        "disabled" => None,
        "preferred" | "required" => Some(tls.with_danger_accept_invalid_certs(true)),
        "verify_ca" | "verify_identity" => {
            let system =
                || rustls_native_certs::load_native_certs().certs.iter().map(|root| root.to_vec().into()).collect();
            let roots = file("ssl-ca")?.map_or_else(system, |file| vec![file.into()]);
            Some(tls.with_root_certs(roots).with_disable_built_in_roots(true))
        }
        _ => {
            let error = Error::input(format!("`{mode}` is not an ssl-mode"));
            return Err(error.hint("use disabled, preferred, required, verify_ca or verify_identity"));
        }
    })
}

/// A name that a trusted certificate is valid for, if it was refused only because it lacks the host's.
fn name_shown(error: &mysql_async::Error) -> Option<String> {
    let rustls::Error::InvalidCertificate(CertificateError::NotValidForNameContext { presented, .. }) =
        fault::tls_cause(error)?
    else {
        return None;
    };
    // Each is given only as text, such as `DnsName("db")`.
    let name = presented.first()?.split_once('(')?.1.split_once(')')?.0;
    Some(name.trim_matches('"').replace('*', "any"))
}

/// The settings under `[client]` in an option file.
fn client_options(file: &str) -> HashMap<String, String> {
    let (mut options, mut applies) = (HashMap::new(), false);
    for line in file.lines().map(str::trim) {
        if line.starts_with('[') {
            applies = ["[client]", "[client-mariadb]", "[mysql]"].contains(&line);
        } else if let Some((key, value)) = line.split_once('=').filter(|_| applies) {
            let value = value.trim();
            let quoted = ['"', '\''].into_iter().find_map(|mark| Some(value.strip_prefix(mark)?.rsplit_once(mark)?.0));
            let value = quoted.unwrap_or_else(|| value.split('#').next().unwrap_or_default().trim());
            options.insert(key.trim().replace("ssl_", "ssl-"), value.into());
        }
    }
    options
}

pub fn failed(error: mysql_async::Error) -> Error {
    let mysql_async::Error::Server(server) = &error else {
        let text = fault::chain(&error);
        return match error {
            _ if let Some(cause) = fault::tls_cause(&error) => fault::tls(cause, "ssl-mode and ssl-ca"),
            mysql_async::Error::Io(IoError::Io(_)) => Error::transient(format!("the connection failed: {text}")),
            mysql_async::Error::Driver(DriverError::ConnectionClosed) => Error::transient("the connection was closed"),
            _ => Error::input(text),
        };
    };
    let message = server.message.as_str();
    match (server.code, server.state.get(..2).unwrap_or_default()) {
        // Too many connections, a lock's timeout, and a query or connection that was killed.
        (1040 | 1203 | 1205 | 1226 | 1317 | 1927, _) | (_, "08" | "40" | "70") => Error::transient(message),
        (1412, _) => Error::changed("the table's definition"),
        (_, "28") => Error::input(message)
            .hint("set SHARDIFF_SOURCE_PASSWORD, SHARDIFF_TARGET_PASSWORD or MYSQL_PWD, or use ~/.my.cnf"),
        (_, "25" | "3D" | "42") => Error::input(message),
        (code, _) => {
            Error::input(format!("{} (error {code})", fault::before_values(message))).hint(fault::RUN_IT_YOURSELF)
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_clients_groups_of_an_option_file_count() {
        let options = super::client_options("[client]\nuser = ann # me\npassword=\"a#b\"\n[mysqld]\nuser=mysql\n");
        assert_eq!((&*options["user"], &*options["password"]), ("ann", "a#b"));
    }
}
