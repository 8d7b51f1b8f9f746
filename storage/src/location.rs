//! Locations as text: telling them apart, joining them, and showing them without their secrets.

const HIDDEN: &str = "***";

/// A URL's scheme, and what follows `://`.
pub(crate) fn scheme(location: &str) -> Option<(&str, &str)> {
    let is_scheme = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-:".contains(&byte));
    location.split_once("://").filter(|(scheme, _)| !scheme.is_empty() && is_scheme(scheme))
}

pub(crate) fn is_web(location: &str) -> bool {
    scheme(location).is_some_and(|(scheme, _)| ["http", "https"].iter().any(|web| scheme.eq_ignore_ascii_case(web)))
}

pub fn is_local(location: &str) -> bool {
    scheme(location).is_none_or(|(scheme, _)| scheme == "file")
}

/// Whose store a URL names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cloud {
    S3,
    Google,
    Azure,
    Web,
}

impl Cloud {
    /// For the scheme of a bucket's URL.
    pub fn of(scheme: &str) -> Option<Self> {
        match scheme {
            "s3" | "s3a" | "s3n" => Some(Self::S3),
            "gs" | "gcs" => Some(Self::Google),
            "az" | "azure" | "abfs" | "abfss" => Some(Self::Azure),
            _ => None,
        }
    }
}

pub fn join(folder: &str, name: &str) -> String {
    format!("{}/{name}", folder.trim_end_matches('/'))
}

/// Whether an option's value must stay out of tasks, logs and reports. It covers drivers' and catalogs' options too.
pub fn is_secret(key: &str) -> bool {
    const PARTS: &[&str] = &["secret", "passw", "passphrase", "passcode", "connection_string", "header", "url_query"];
    const ENDS: &[&str] = &[
        "token",
        "key",
        "key_base64",
        "access_key_id",
        "credential",
        "authorization",
        "pwd",
        "sig",
        "amz_signature",
        "goog_signature",
        "key_pkcs8_value",
        // A proxy's URL may hold its password.
        "proxy_url",
    ];
    let key = key.to_ascii_lowercase().replace(['-', '.'], "_");
    key == "signature" || PARTS.iter().any(|part| key.contains(part)) || ENDS.iter().any(|end| key.ends_with(end))
}

/// A location or a database URL that is safe to show: no password, no secret parameter, and no web URL's query.
pub fn redact(location: &str) -> String {
    let Some((scheme, rest)) = scheme(location).filter(|_| !is_local(location)) else { return location.to_owned() };
    // Only a URL whose path is a file's name ends its authority at the first slash: a password may hold one too.
    let named = is_web(location) || Cloud::of(scheme).is_some() || ["sqlite", "duckdb"].contains(&scheme);
    let authority = if named { &rest[..rest.find('/').unwrap_or(rest.len())] } else { rest };
    let rest = match authority.rfind('@').map(|at| rest.split_at(at)) {
        Some((user, host)) => match user.split_once(':') {
            Some((name, _)) => format!("{name}:{HIDDEN}{host}"),
            None if is_web(location) => format!("{HIDDEN}{host}"),
            None => rest.to_owned(),
        },
        None => rest.to_owned(),
    };
    if is_web(location) {
        let cut = rest.split_once('?').map(|(path, _)| format!("{path}?{HIDDEN}"));
        return format!("{scheme}://{}", cut.unwrap_or(rest));
    }
    let mut shown = format!("{scheme}://");
    let separators = ['?', '&', ';'];
    for (at, piece) in rest.split_inclusive(separators).enumerate() {
        match piece.split_once('=').filter(|(key, _)| at > 0 && !key.contains('/') && is_secret(key)) {
            Some((key, value)) => {
                let separator = &value[value.trim_end_matches(separators).len()..];
                shown.push_str(&format!("{key}={HIDDEN}{separator}"));
            }
            None => shown.push_str(piece),
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redaction_hides_secrets_and_nothing_else() {
        for (typed, shown) in [
            ("https://h/a.csv?X-Amz-Signature=abc", "https://h/a.csv?***"),
            ("https://tok@h/a@b.csv", "https://***@h/a@b.csv"),
            ("postgresql://me:p/a?s@s@h:5/db", "postgresql://me:***@h:5/db"),
            ("mysql://h/db?user=me&password=x&ssl=1", "mysql://h/db?user=me&password=***&ssl=1"),
            ("sqlserver://h;Password=x;db=a", "sqlserver://h;Password=***;db=a"),
            ("az://c/a?sv=1&sig=abc", "az://c/a?sv=1&sig=***"),
            ("s3://id:secret@bucket/a", "s3://id:***@bucket/a"),
        ] {
            assert_eq!(redact(typed), shown);
        }
        for plain in ["a?token=1", "s3://b/t=1:2@3/d=?/key=1", "abfss://c@a.dfs.core.windows.net/t", "./a/b://c"] {
            assert_eq!(redact(plain), plain);
        }
    }

    #[test]
    fn secrets_are_known_by_name() {
        for key in ["AWS_SECRET_ACCESS_KEY", "access_key_id", "sas_token", "account_key", "s3.session-token", "pwd"] {
            assert!(is_secret(key), "{key}");
        }
        for key in ["region", "endpoint", "skip_signature", "sse_kms_key_id", "web_identity_token_file", "profile"] {
            assert!(!is_secret(key), "{key}");
        }
    }
}
