//! Our errors for the stores' errors.
//!
//! A store's message holds the request's URL and the server's answer, and either may hold a credential. So it is
//! never passed on: only the status, the service's error code and the transport's own cause are taken from it.

use aws_runtime::retries::classifiers::{THROTTLING_ERRORS, TRANSIENT_ERRORS};
use object_store::client::HttpError;
use rustls::AlertDescription::CertificateRequired;
use shardiff_common::Error;
use shardiff_common::error::place;
use std::error::Error as Cause;

const TRY_LATER: &str = "check the endpoint and the network; --option retry_timeout=5m waits longer";

/// Codes of faults that pass, whatever their status, beside those that AWS's own library lists.
const PASSING: &[&str] = &[
    "ConditionalRequestConflict",
    "IDPCommunicationError",
    "IncompleteBody",
    "InternalError",
    "KMS.ThrottlingException",
    "OperationAborted",
    "ServiceUnavailable",
];

pub fn chain<'a>(error: &'a (dyn Cause + 'static)) -> impl Iterator<Item = &'a (dyn Cause + 'static)> {
    // An I/O error's `source` passes over the error that it wraps.
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<std::io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|wrapped| wrapped as &(dyn Cause + 'static)),
        None => error.source(),
    })
}

/// The word that follows `before`.
fn word_after<'a>(text: &'a str, before: &str) -> Option<&'a str> {
    let rest = text.split_once(before)?.1;
    rest.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '.')
        .next()
        .filter(|word| (1..64).contains(&word.len()))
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
            Error::input(place(location) + format!(": {}", source.to_string().escape_debug()))
                .hint("rename that object")
        }
        // The types of the errors that follow are private too.
        // S3 may fail an upload after it has answered 200.
        _ if text.contains("returned error response") => refusal(location, 500, word_after(&text, "<Code>")),
        // A request to remove many objects succeeds, and tells how it went with each.
        _ if let Some(code) = word_after(&text, "(code: ") => refusal_in(code).at(location),
        _ => match chain(error).find_map(|cause| cause.downcast_ref::<std::io::Error>()) {
            Some(cause) => Error::input(place(location) + format!(": {}", cause.kind())),
            None if text.contains("token file") => Error::input(place(location) + ": the token file cannot be read"),
            None => not_a_store().at(location),
        },
    }
}

pub fn not_a_store() -> Error {
    Error::input("the server's answer is not that of an object store").hint("check the endpoint")
}

pub fn no_ranges() -> Error {
    Error::input("the server gives no byte ranges of it")
        .hint("if it is stored with Content-Encoding: gzip, clear that setting; else check the endpoint")
}

pub fn refusal(location: &str, status: u16, code: Option<&str>) -> Error {
    with_status(status, code).at(location)
}

/// What an answer means, if it is a refusal.
pub fn refusal_of(status: u16, body: &[u8]) -> Error {
    with_status(status, word_after(&String::from_utf8_lossy(body), "<Code>"))
}

fn with_status(status: u16, code: Option<&str>) -> Error {
    explain(status, code, &code.map_or(format!("HTTP {status}"), |code| format!("HTTP {status} {code}")))
}

/// A refusal inside an answer that succeeded. Azure gives a status there, and S3 only a code.
pub fn refusal_in(code: &str) -> Error {
    let code = word_after(code, "").unwrap_or("no code");
    let status = if code == "AccessDenied" { 403 } else { code.parse().unwrap_or(400) };
    explain(status, Some(code), code)
}

fn explain(status: u16, code: Option<&str>, answer: &str) -> Error {
    let input = |fault: &str, hint: &str| Error::input(format!("{fault} ({answer})")).hint(hint);
    let passes = |code: &str| [THROTTLING_ERRORS, TRANSIENT_ERRORS, PASSING].iter().any(|codes| codes.contains(&code));
    match (status, code) {
        _ if matches!(status, 408 | 429 | 500 | 502..) || code.is_some_and(passes) => {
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
    let message = place(location) + format!(": {cause}");
    let tls = chain(error).find_map(|cause| cause.downcast_ref::<rustls::Error>());
    let request = chain(error).find_map(|cause| cause.downcast_ref::<reqwest::Error>());
    if matches!(tls, Some(rustls::Error::InvalidCertificate(_) | rustls::Error::AlertReceived(CertificateRequired))) {
        Error::input(message).hint("name the issuer's certificate with --option ca_bundle=FILE")
    } else if matches!(tls, Some(rustls::Error::InvalidMessage(_)))
        || request.is_some_and(|request| request.is_builder() || request.is_redirect())
    {
        Error::input(message)
            .hint("check the address, and whether it is http:// or https://; --option allow_http=true allows the first")
    } else {
        Error::transient(message).hint(TRY_LATER)
    }
}
