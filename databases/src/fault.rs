//! What a server's or a driver's error may say to the user.

use super::address::{Address, is_secret};
use rustls::CertificateError;
use shardiff_common::Error;
use shardiff_common::report::Note;

/// Takes the secrets out of a message. Drivers quote the connection string that they could not parse.
pub fn scrub(mut error: Error, address: &Address) -> Error {
    let secrets =
        address.parameters.iter().filter(|(key, _)| is_secret(key) && key != "driver").map(|(_, value)| value);
    for secret in secrets.chain(&address.password).filter(|secret| !secret.is_empty()) {
        for spelling in [secret.clone(), super::address::encode(secret)] {
            // So short a password is also part of ordinary words.
            let (from, to) = if spelling.len() < 4 { (format!(":{spelling}@"), ":***@") } else { (spelling, "***") };
            error.parts.iter_mut().for_each(|part| part.text = part.text.replace(&from, to));
        }
    }
    error
}

/// The message of a query that failed on a row, up to the point where it may begin to quote a cell.
pub fn before_values(message: &str) -> String {
    let line = message.lines().next().unwrap_or_default();
    let start = line.find(char::is_alphabetic).unwrap_or(0);
    let start = line[start..].find("Error: ").map_or(start, |at| start + at + "Error: ".len());
    match line[start..].find(|c: char| c.is_ascii_digit() || "'\"`:(=".contains(c)) {
        Some(at) => format!("{} …", line[..start + at].trim_end()),
        None => line.into(),
    }
}

pub const RUN_IT_YOURSELF: &str = "run the query in the database's own client to see the whole message";

pub fn changed_columns() -> Error {
    Error::changed("the name or type of a column")
}

pub fn ended_early() -> Error {
    Error::transient("the rows that arrived are not as many as the server sent")
}

pub const OR_QUERY: &str = "to compare only what this user sees, give a `query`";

/// A table whose policy may be hiding rows, where the database will not say whether it does.
pub fn row_policy() -> Error {
    Error::input("a row policy applies to the table, so this user may not see all of its rows").hint(OR_QUERY)
}

pub fn masked(column: &str) -> Error {
    Error::input(format!("the database masks column `{column}`, so this user may not see its values"))
        .hint(format!("leave it out with --ignore; {OR_QUERY}"))
}

pub fn policies_unchecked(reason: &str) -> Note {
    Note::warning("policies_unchecked", None, format!("a policy may hide rows or mask values unseen, because {reason}"))
}

/// A cell that the column's usual type cannot hold.
pub fn misfit(column: &str, what: &str) -> Error {
    Error::input(format!("column `{column}` holds {what}"))
        .hint(format!("read it in a wider type, with --source-option wide={column} or --target-option wide={column}"))
}

/// The fault of TLS behind an error, if there is one.
pub fn tls_cause<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a rustls::Error> {
    std::iter::successors(Some(error), |&error| error.source()).find_map(|error| {
        match error.downcast_ref::<std::io::Error>() {
            // Its `source` passes over the error that it wraps.
            Some(error) => error.get_ref()?.downcast_ref(),
            None => error.downcast_ref(),
        }
    })
}

/// `settings` are those that choose how a certificate is checked.
pub fn tls(error: &rustls::Error, settings: &str) -> Error {
    match error {
        rustls::Error::InvalidCertificate(CertificateError::Other(other))
            if matches!(other.0.downcast_ref(), Some(webpki::Error::UnsupportedCertVersion)) =>
        {
            Error::input("the certificate is of X.509 version 1, which cannot be verified").hint(format!(
                "sign it again with a subjectAltName, as by `openssl x509 -req -extfile FILE`, or change {settings}"
            ))
        }
        _ => Error::input(format!("TLS failed: {error}")).hint(format!("check {settings}")),
    }
}

/// An error with its causes, which is where clients keep the useful part.
pub fn chain(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_lose_cells_and_secrets() {
        assert_eq!(
            before_values("invalid input syntax for type integer: \"ann\""),
            "invalid input syntax for type integer …"
        );
        assert_eq!(
            before_values("Conversion Error: Could not convert string 'ann'"),
            "Conversion Error: Could not convert string …"
        );
        assert_eq!(before_values("value 300 is too large"), "value …");
        assert_eq!(before_values("division by zero\nin row ann"), "division by zero");
        let address = Address::parse("snowflake://u:a%2Fb-cd@host/db?token=t0ken");
        let error = scrub(Error::input("cannot parse u:a%2Fb-cd@host?token=t0ken (a/b-cd)"), &address);
        assert_eq!(error.to_string(), "cannot parse u:***@host?token=*** (***)");
    }
}
