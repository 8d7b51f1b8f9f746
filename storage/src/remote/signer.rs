//! AWS's signature on a request to another service than S3, made with the credentials that a role has for S3.

use super::connect;
use super::fault::store_fault;
use super::settings::Config;
use object_store::aws::{AwsAuthorizer, AwsCredentialProvider};
use object_store::client::{HttpRequest, HttpRequestBody};
use reqwest::header::HeaderMap;
use shardiff_common::{Error, Result};
use url::Url;

pub struct Signer {
    credentials: AwsCredentialProvider,
    service: String,
    region: String,
}

impl Signer {
    pub(crate) async fn new(config: Config, service: &str, region: Option<&str>) -> Result<Self> {
        let region = region.or(config.get("region")).ok_or_else(|| {
            Error::input(format!("a request to {service} cannot be signed without a region"))
                .hint("name it with --option region=REGION")
        })?;
        let credentials = connect::aws_credentials(&config).await?;
        Ok(Self { credentials, service: service.to_owned(), region: region.to_owned() })
    }

    /// The headers that sign a GET of `url`.
    pub async fn headers_to_get(&self, url: &Url) -> Result<HeaderMap> {
        let fault = |error| store_fault("the credential service", &error);
        let credential = self.credentials.get_credential().await.map_err(fault)?;
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.uri_mut() = url.as_str().parse().map_err(|_| Error::input("that is not a valid address"))?;
        AwsAuthorizer::new(&credential, &self.service, &self.region)
            .try_authorize(&mut request, None)
            .map_err(fault)?;
        Ok(request.into_parts().0.headers)
    }
}
