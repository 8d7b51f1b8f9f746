//! A database's URL, taken apart so that its secrets can be left out and put back.
//!
//! The `url` crate would refuse or rewrite what database clients accept: several hosts, no host, or a path as typed.

use crate::caps::Caps;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use shardiff_common::{Error, Result};
use std::fmt;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const RESERVED_IN_QUERY: &AsciiSet = &RESERVED.remove(b'/').remove(b':');

/// `scheme://user:password@host/path?key=value`, where every part but the scheme may be absent.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Address {
    pub scheme: String,
    pub user: Option<String>,
    pub password: Option<String>,
    /// As typed, with its port.
    pub host: String,
    /// As typed, with its first slash. For a database in a file, the file's path.
    pub path: String,
    pub parameters: Vec<(String, String)>,
    pub caps: Caps,
}

pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// Whether a setting of this name may hold a credential or name code to load, and so stays in its own process.
pub fn is_secret(key: &str) -> bool {
    match key.to_ascii_lowercase().as_str() {
        "uri" | "driver" | "entrypoint" | "pass" => true,
        // These name a file.
        "sslkey" | "ssl-key" => false,
        _ => shardiff_storage::is_secret(key),
    }
}

impl Address {
    pub fn parse(url: &str) -> Self {
        let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
        let mut address = Self { scheme: scheme.to_ascii_lowercase(), ..Self::default() };
        if address.is_file() {
            address.path = rest.into();
            return address;
        }
        let rest = match end_of_login(rest) {
            Some(at) => {
                let (user, password) = rest[..at].split_once(':').map_or((&rest[..at], None), |(u, p)| (u, Some(p)));
                address.user = Some(decode(user)).filter(|user| !user.is_empty());
                address.password = password.map(decode);
                &rest[at + 1..]
            }
            None => rest,
        };
        // JDBC and ADO write `host;key=value;…`, and a password there must be found too.
        let (rest, query) = rest.split_at(rest.find(['?', ';']).unwrap_or(rest.len()));
        let separator = if query.starts_with(';') { ';' } else { '&' };
        let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        (address.host, address.path) = (host.into(), path.into());
        for pair in query.get(1..).unwrap_or_default().split(separator).filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            // Go's drivers read `+` as a space, as in `connection+timeout`.
            address.set(&decode(&key.replace('+', " ")), &decode(value));
        }
        address
    }

    pub fn is_file(&self) -> bool {
        matches!(self.scheme.as_str(), "sqlite" | "duckdb")
    }

    pub fn set(&mut self, key: &str, value: &str) {
        match key.to_ascii_lowercase().as_str() {
            "user" | "username" => self.user = Some(value.into()),
            "password" | "pwd" => self.password = Some(value.into()),
            _ => {
                self.take(key);
                self.parameters.push((key.into(), value.into()));
            }
        }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.parameters.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, value)| value.as_str())
    }

    pub fn take(&mut self, key: &str) -> Option<String> {
        let at = self.parameters.iter().position(|(name, _)| name.eq_ignore_ascii_case(key))?;
        Some(self.parameters.remove(at).1)
    }

    /// The path as a database's name, if there is one.
    pub fn database(&self) -> Option<String> {
        Some(decode(self.path.trim_matches('/'))).filter(|name| !name.is_empty())
    }

    /// Refuses a parameter that would be ignored: a misspelt `sslmode` must not mean plain text.
    pub fn allow_only(&self, known: &[&str]) -> Result<()> {
        let is_known = |key: &str| known.iter().chain(&["wide"]).any(|known| known.eq_ignore_ascii_case(key));
        match self.parameters.iter().find(|(key, _)| !is_known(key)) {
            Some((key, _)) => Err(Error::input(format!("the parameter `{key}` is not supported"))
                .hint(format!("use one of user, password, wide, {}", known.join(", ")))),
            None => Ok(()),
        }
    }

    pub fn without_secrets(&self) -> Self {
        let parameters = self.parameters.iter().filter(|(key, _)| !is_secret(key)).cloned().collect();
        Self { password: None, parameters, ..self.clone() }
    }

    /// The URL with its secrets, for a driver.
    pub fn reveal(&self) -> String {
        let mut url = format!("{}://", self.scheme);
        if self.user.is_some() || self.password.is_some() {
            url += &encode(self.user.as_deref().unwrap_or_default());
            if let Some(password) = &self.password {
                url += &format!(":{}", encode(password));
            }
            url.push('@');
        }
        url += &self.host;
        url += &self.path;
        for (n, (key, value)) in self.parameters.iter().enumerate() {
            let [key, value] = [key, value].map(|text| utf8_percent_encode(text, RESERVED_IN_QUERY));
            url += &format!("{}{key}={value}", if n == 0 { '?' } else { '&' });
        }
        url
    }
}

/// Takes `host`, `host:port` or `[::1]:port` apart.
pub fn host_and_port(text: &str) -> Result<(String, Option<u16>)> {
    let (host, port) = match text.rsplit_once(':').filter(|(_, port)| !port.contains(']')) {
        Some((host, port)) => (host, Some(parse_port(port)?)),
        None => (text, None),
    };
    Ok((decode(host.trim_matches(['[', ']'])), port))
}

pub fn parse_port(text: &str) -> Result<u16> {
    text.parse().map_err(|_| Error::input("the port is not a number").hint("write USER:PASSWORD@HOST:PORT/DATABASE"))
}

/// The `@` that ends `user:password`. People paste passwords without escaping their `@`, `/` or `?`, so it is the
/// last one, unless that lies in the parameters of a URL that is well formed without it.
fn end_of_login(rest: &str) -> Option<usize> {
    let is_host = |text: &str| {
        let hosts = text.split(['/', '?', ';']).next().unwrap_or_default();
        hosts.split(',').all(|host| match host.rsplit(']').next().unwrap_or_default().split_once(':') {
            Some((_, port)) => port.parse::<u16>().is_ok(),
            None => true,
        })
    };
    let mut end = None;
    for (at, _) in rest.match_indices('@') {
        let before = &rest[end.map_or(0, |end| end + 1)..at];
        let in_parameters = before.find(['?', ';']).is_some_and(|query| before[query..].contains('='));
        if in_parameters && is_host(before) {
            break;
        }
        end = Some(at);
    }
    end
}

/// The URL without its secrets.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.without_secrets().reveal())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_left_out_however_they_are_typed() {
        for (url, password, shown) in [
            ("postgresql://ann:s3cret@db:5432/shop", Some("s3cret"), "postgresql://ann@db:5432/shop"),
            ("postgresql://ann:a%40b@db/shop?sslmode=require", Some("a@b"), "postgresql://ann@db/shop?sslmode=require"),
            ("postgresql://ann:a@b/c?d#e@db/shop", Some("a@b/c?d#e"), "postgresql://ann@db/shop"),
            ("postgresql://ann:a?b=c@db/shop", Some("a?b=c"), "postgresql://ann@db/shop"),
            ("postgresql://db/shop?password=a@b&user=ann", Some("a@b"), "postgresql://ann@db/shop"),
            ("postgresql://[::1]:5/shop?user=a@b.c", None, "postgresql://a%40b.c@[::1]:5/shop"),
            ("postgresql:///shop?host=/run/postgresql", None, "postgresql:///shop?host=/run/postgresql"),
            ("mysql://:x@db/shop", Some("x"), "mysql://db/shop"),
            ("sqlserver://db:1433;database=shop;Password=x&y", Some("x&y"), "sqlserver://db:1433?database=shop"),
            ("snowflake://ann@acct/db?privateKey=MII&token=t&role=r", None, "snowflake://ann@acct/db?role=r"),
            ("sqlite:///data/a@b:c?.db", None, "sqlite:///data/a@b:c?.db"),
        ] {
            let address = Address::parse(url);
            assert_eq!((address.password.as_deref(), address.to_string().as_str()), (password, shown), "{url}");
            let parts = |of: Address| (of.scheme, of.user, of.password, of.host, of.path, of.parameters);
            assert!(parts(Address::parse(&address.reveal())) == parts(address), "{url}");
        }
    }
}
