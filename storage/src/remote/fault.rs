//! Our errors for the stores' errors.
//!
//! A store's message holds the request's URL and the server's answer, and either may hold a credential. So it is
//! never passed on: only the status, the service's error code and the transport's own cause are taken from it.

use object_store::client::HttpError;
use shardiff_common::Error;
use std::error::Error as Cause;

const TRY_LATER: &str = "check the endpoint and the network; --option retry_timeout=5m waits longer";

pub fn chain<'a>(error: &'a (dyn Cause + 'static)) -> impl Iterator<Item = &'a (dyn Cause + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// The word that follows `before`.
fn word_after<'a>(text: &'a str, before: &str) -> Option<&'a str> {
    let rest = text.split_once(before)?.1;
    rest.split(|letter: char| !letter.is_ascii_alphanumeric()).next().filter(|word| (1..64).contains(&word.len()))
}

/// The HTTP status and the service's code. The client keeps them in a private type, so they are read from its text.
pub fn answer(error: &object_store::Error) -> Option<(u16, Option<String>)> {
    let text = error.to_string();
    let status = word_after(&text, "non-2xx status code: ")?.parse().ok()?;
    Some((status, word_after(&text, "<Code>").map(str::to_owned)))
}

/// An error for the user, with its class, from that of a request about `location`.
pub fn store_fault(location: &str, error: &object_store::Error) -> Error {
    use object_store::Error as Store;
    if let Some((status, code)) = answer(error) {
        return refusal(location, status, code.as_deref());
    }
    if let Some(ours) = chain(error).find_map(|cause| cause.downcast_ref::<Error>()) {
        return ours.clone().at(location);
    }
    if let Some(transport) = chain(error).find_map(|cause| cause.downcast_ref::<HttpError>()) {
        return transport_fault(location, transport);
    }
    let text = error.to_string();
    match error {
        Store::NotFound { .. } => refusal(location, 404, None),
        Store::PermissionDenied { .. } | Store::Unauthenticated { .. } => refusal(location, 403, None),
        Store::InvalidPath { source } => {
            Error::input(format!("{location}: {}", source.to_string().escape_debug())).hint("rename that object")
        }
        _ if text.contains("redirect without LOCATION") => refusal(location, 301, None),
        // S3 may fail an upload after it has answered 200.
        _ if text.contains("returned error response") => refusal(location, 500, word_after(&text, "<Code>")),
        // A request to remove many objects succeeds, and tells how it went with each.
        _ if let Some(code) = word_after(&text, "(code: ") => refusal_in(code).at(location),
        _ if text.contains("non-partial response") || text.contains("Content-Length Header missing") => {
            Error::input(format!("{location}: the server gives no byte ranges of it"))
                .hint("if it is stored with Content-Encoding: gzip, clear that setting; else check the endpoint")
        }
        _ => match chain(error).find_map(|cause| cause.downcast_ref::<std::io::Error>()) {
            Some(cause) => Error::input(format!("{location}: {}", cause.kind())),
            None if text.contains("token file") => Error::input(format!("{location}: the token file cannot be read")),
            None => not_a_store().at(location),
        },
    }
}

pub fn not_a_store() -> Error {
    Error::input("the server's answer is not that of an object store").hint("check the endpoint")
}

pub fn refusal(location: &str, status: u16, code: Option<&str>) -> Error {
    let answer = code.map_or(format!("HTTP {status}"), |code| format!("HTTP {status} {code}"));
    explain(status, code, &answer).at(location)
}

/// A refusal inside an answer that succeeded. Azure gives a status there, and S3 only a code.
pub fn refusal_in(code: &str) -> Error {
    let code = word_after(code, "").unwrap_or("no code");
    let status = match code {
        "AccessDenied" => 403,
        "InternalError" | "ServiceUnavailable" | "SlowDown" | "OperationAborted" => 503,
        _ => code.parse().unwrap_or(400),
    };
    explain(status, Some(code), code)
}

fn explain(status: u16, code: Option<&str>, answer: &str) -> Error {
    let input = |fault: &str, hint: &str| Error::input(format!("{fault} ({answer})")).hint(hint);
    match (status, code) {
        (408 | 429 | 500 | 502.., _) | (_, Some("RequestTimeout" | "ConditionalRequestConflict")) => {
            Error::transient(format!("the server keeps failing ({answer})")).hint(TRY_LATER)
        }
        (301, _) | (_, Some("AuthorizationHeaderMalformed" | "IllegalLocationConstraintException")) => {
            input("the bucket is in another region", "name it with --option region=REGION")
        }
        (401 | 403, _) | (_, Some("ExpiredToken" | "InvalidToken")) => {
            input("access is denied", "check the credentials, and what they are allowed to do there")
        }
        (404 | 410, Some("NoSuchBucket" | "ContainerNotFound")) => input("the bucket does not exist", "check its name"),
        (404 | 410, _) => input("not found", "check the path"),
        _ => input("the server refused the request", "check the endpoint and the options"),
    }
}

pub fn transport_fault(location: &str, error: &HttpError) -> Error {
    // The innermost cause is the system's or the TLS library's, and knows no URL.
    let cause = chain(error).last().map(ToString::to_string).filter(|cause| !cause.contains("://"));
    let cause = cause.unwrap_or_else(|| "the request failed".to_owned());
    let message = format!("{location}: {cause}");
    if cause.contains("certificate") {
        Error::input(message).hint("name the issuer's certificate with --option ca_bundle=FILE")
    } else if cause.contains("scheme is not allowed") {
        Error::input(message).hint("allow plain HTTP with --option allow_http=true")
    } else if cause.contains("corrupt message") || cause.contains("too many redirects") {
        Error::input(message).hint("check the address, and whether it is http:// or https://")
    } else {
        Error::transient(message).hint(TRY_LATER)
    }
}
