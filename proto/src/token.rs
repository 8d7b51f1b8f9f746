//! The shared secret. Whoever joins a run can report "all match", so every call must carry it.

use shardiff_common::{Error, Result};
use subtle::ConstantTimeEq;
use tonic::metadata::AsciiMetadataValue;
use tonic::{Request, Status};

const HEADER: &str = "authorization";

/// The value of `SHARDIFF_TOKEN`, if it is set.
#[derive(Clone)]
pub struct Token(Option<AsciiMetadataValue>);

impl Token {
    pub fn from_environment() -> Result<Self> {
        let token = std::env::var_os("SHARDIFF_TOKEN").unwrap_or_default();
        // A Secret made from a file often ends in a newline.
        let header = match token.to_str().map(str::trim) {
            Some("") => return Ok(Self(None)),
            token => token.filter(|token| token.is_ascii()).and_then(|token| format!("Bearer {token}").parse().ok()),
        };
        let mut header: AsciiMetadataValue =
            header.ok_or_else(|| Error::input("SHARDIFF_TOKEN must be printable ASCII"))?;
        header.set_sensitive(true);
        Ok(Self(Some(header)))
    }

    pub fn is_set(&self) -> bool {
        self.0.is_some()
    }

    /// A worker's request.
    pub fn sign<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        if let Some(header) = &self.0 {
            request.metadata_mut().insert(HEADER, header.clone());
        }
        request
    }
}

/// The coordinator's check, made before a request's body is read.
impl tonic::service::Interceptor for Token {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        let given = request.metadata().get(HEADER).map_or(&[][..], |given| given.as_bytes());
        match &self.0 {
            Some(header) if !bool::from(header.as_bytes().ct_eq(given)) => {
                Err(Status::unauthenticated("the token is wrong"))
            }
            _ => Ok(request),
        }
    }
}
