//! Credentials that another service lends for a while, as a catalog does for a table's files.

use super::settings::{Cloud, Config, Variables};
use crate::is_secret;
use async_trait::async_trait;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use object_store::azure::{AzureCredential, split_sas};
use object_store::gcp::GcpCredential;
use shardiff_common::input::Role;
use shardiff_common::{Error, Result};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use tokio::sync::Mutex;

/// What a loan that names no end is taken to last: the least that AWS lends for.
const UNSTATED: Duration = Duration::from_secs(15 * 60);
/// Between two requests to the lender, also where its clock is far from ours.
const LEAST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Loan {
    /// It serves the locations that begin so, unless another's prefix is longer.
    pub prefix: String,
    /// A credential, and perhaps an endpoint and a region, by the names that options have.
    pub settings: Vec<(String, String)>,
    pub expires: Option<SystemTime>,
}

#[async_trait]
pub trait Lender: Send + Sync {
    async fn lend(&self) -> Result<Vec<Loan>>;
}

/// A lender's loans, which are renewed when half of their time is up.
pub struct Loans {
    lender: Box<dyn Lender>,
    held: Mutex<Held>,
}

struct Held {
    loans: Vec<Loan>,
    end: SystemTime,
    renewal: SystemTime,
}

fn halfway_to(end: SystemTime) -> SystemTime {
    let now = SystemTime::now();
    now + (end.duration_since(now).unwrap_or_default() / 2).max(LEAST_PAUSE)
}

impl Held {
    fn new(loans: Vec<Loan>) -> Self {
        let end = loans.iter().map(|loan| loan.expires.unwrap_or(SystemTime::now() + UNSTATED)).min();
        let past = SystemTime::UNIX_EPOCH;
        Self { loans, end: end.unwrap_or(past), renewal: end.map_or(past, halfway_to) }
    }
}

impl Loans {
    pub fn new(first: Vec<Loan>, lender: Box<dyn Lender>) -> Self {
        Self { lender, held: Mutex::new(Held::new(first)) }
    }

    async fn serving(&self, location: &str) -> Result<Option<Loan>> {
        let mut held = self.held.lock().await;
        if SystemTime::now() >= held.renewal {
            match self.lender.lend().await {
                Ok(loans) => *held = Held::new(loans),
                Err(_) if SystemTime::now() < held.end => held.renewal = halfway_to(held.end),
                Err(error) => return Err(error),
            }
        }
        // Of two with one prefix, the first.
        let found = held.loans.iter().rev().filter(|loan| location.starts_with(&loan.prefix));
        Ok(found.max_by_key(|loan| loan.prefix.len()).cloned())
    }
}

/// One loan, and then each that takes its place.
#[derive(Clone)]
pub struct Lent {
    pub loan: Loan,
    loans: Arc<Loans>,
}

impl Lent {
    pub async fn serving(loans: &Arc<Loans>, location: &str) -> Result<Option<Self>> {
        Ok(loans.serving(location).await?.map(|loan| Self { loan, loans: loans.clone() }))
    }

    /// The loan's credential ranks first. Its other settings rank below the role's own, and above the usual variables.
    pub fn config(
        &self,
        cloud: Cloud,
        authority: &str,
        role: Role,
        options: &[(String, String)],
        mut variables: Variables,
    ) -> Result<Config> {
        let (credential, place): (Vec<_>, Vec<_>) =
            self.loan.settings.iter().cloned().partition(|(key, _)| is_secret(key));
        variables.role = [&place, &variables.role, options].concat();
        variables.role.retain(|(key, _)| cloud.name(key).as_deref() != Some("aws_role_arn"));
        Config::gather(cloud, authority, role, &credential, &variables)
    }

    pub fn provider<T: Proof>(&self) -> Arc<dyn CredentialProvider<Credential = T>> {
        Arc::new(Provider { lent: self.clone(), read: T::read })
    }
}

/// A cloud's credential.
pub trait Proof: Sized + Send + Sync + 'static {
    fn read(loan: &Loan) -> Option<Self>;
}

impl Loan {
    fn get(&self, name: &str) -> Option<String> {
        let (_, value) = self.settings.iter().find(|(key, _)| key == name)?;
        Some(value.trim().to_owned()).filter(|value| super::connect::is_sendable(value))
    }
}

impl Proof for AwsCredential {
    fn read(loan: &Loan) -> Option<Self> {
        let (key_id, secret_key) = (loan.get("access_key_id")?, loan.get("secret_access_key")?);
        Some(Self { key_id, secret_key, token: loan.get("session_token") })
    }
}

impl Proof for GcpCredential {
    fn read(loan: &Loan) -> Option<Self> {
        loan.get("bearer_token").map(|bearer| Self { bearer })
    }
}

impl Proof for AzureCredential {
    fn read(loan: &Loan) -> Option<Self> {
        split_sas(&loan.get("sas_token")?).ok().map(Self::SASToken)
    }
}

struct Provider<T> {
    lent: Lent,
    read: fn(&Loan) -> Option<T>,
}

impl<T> std::fmt::Debug for Provider<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the loan for {}", self.lent.loan.prefix)
    }
}

#[async_trait]
impl<T: Proof> CredentialProvider for Provider<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let found = self.lent.loans.serving(&self.lent.loan.prefix).await.and_then(|loan| {
            let lapsed = || Error::input("the catalog gives no valid credentials for it any more");
            loan.as_ref().and_then(self.read).map(Arc::new).ok_or_else(lapsed)
        });
        found.map_err(|error| object_store::Error::Generic { store: "a catalog", source: error.into() })
    }
}
