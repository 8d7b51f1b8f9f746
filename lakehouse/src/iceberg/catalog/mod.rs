//! Iceberg REST catalogs: a namespace's tables, a table's current metadata, and the credentials for its files.
//!
//! The coordinator asks for the metadata. If credentials come with it, the plan gets a [`Ticket`], with which each
//! worker asks for its own. So none is ever sent to a worker, or kept in a journal.

mod client;
mod vended;

use super::metadata::Metadata;
use crate::unsupported;
use async_trait::async_trait;
use client::{Answer, Client, escape, not_a_catalog};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use shardiff_common::{Error, Result};
use shardiff_formats::Opening;
use shardiff_storage::{Access, Lender, Loan, redact};
use shardiff_values::names;
use shardiff_values::value::json;
use std::collections::{BTreeSet, HashSet};

/// Which table of which catalog. It holds no secret.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ticket {
    address: String,
    namespace: String,
    table: String,
}

pub struct Loaded {
    pub metadata: Metadata,
    /// To the table's files.
    pub access: Access,
    /// If the catalog gave credentials for them.
    pub ticket: Option<Ticket>,
}

pub fn load(opening: &Opening) -> Result<Loaded> {
    let (address, access) = (opening.input.location.clone(), opening.access);
    let (shown, name) = (redact(&address), opening.input.table.as_deref().unwrap_or_default());
    let Some((namespace, table)) = name.rsplit_once('.').filter(|_| is_name(name)) else {
        return Err(Error::input(format!("{shown} is taken for a REST catalog, and needs a table's full name"))
            .hint(format!("write --{}-table NAMESPACE.NAME", opening.side)));
    };
    let ticket = Ticket { address, namespace: namespace.to_owned(), table: table.to_owned() };
    let (metadata, loans) = access.wait(ticket.load(access, None)).map_err(|error| error.at(&shown))?;
    Ok(match loans.is_empty() {
        true => Loaded { metadata, access: access.clone(), ticket: None },
        false => Loaded { metadata, access: ticket.access(access, loans), ticket: Some(ticket) },
    })
}

/// The names of a namespace's tables, in order and without the namespace.
pub fn tables(access: &Access, address: &str, namespace: &str) -> Result<Vec<String>> {
    let list = async { Catalog::open(access, address).await?.tables(namespace).await };
    access.wait(list).map_err(|error| error.at(redact(address)))
}

fn is_name(name: &str) -> bool {
    name.split('.').all(|level| !level.is_empty())
}

impl Ticket {
    /// `own` with the catalog's credentials, which are asked for when they are needed and none of `first` is fresh.
    pub fn access(&self, own: &Access, first: Vec<Loan>) -> Access {
        own.borrowing(first, Vendor { ticket: self.clone(), own: own.clone() })
    }

    async fn load(&self, access: &Access, query: Option<(&str, &str)>) -> Result<(Metadata, Vec<Loan>)> {
        Catalog::open(access, &self.address).await?.table(&self.namespace, &self.table, query).await
    }
}

struct Vendor {
    ticket: Ticket,
    own: Access,
}

#[async_trait]
impl Lender for Vendor {
    /// It signs in anew each time, since the catalog's own token expires too.
    async fn lend(&self) -> Result<Vec<Loan>> {
        let loans = self.ticket.load(&self.own, Some(("snapshots", "refs"))).await.map(|(_, loans)| loans);
        let some = |loans: Vec<Loan>| match loans.is_empty() {
            true => Err(Error::input("the catalog gave credentials for the table's files, and now gives none")),
            false => Ok(loans),
        };
        loans.and_then(some).map_err(|error| {
            let error = error.at(&self.ticket.address);
            if error.retryable() {
                return error;
            }
            let role = self.own.role().to_string().to_uppercase();
            error.hint(format!(
                "every worker asks the catalog too, so give each SHARDIFF_{role}_CATALOG_CREDENTIAL or \
                 SHARDIFF_{role}_CATALOG_TOKEN; or read with credentials of your own: --option catalog_vending=false"
            ))
        })
    }
}

/// A catalog that has told how it is to be called.
struct Catalog {
    client: Client,
    config: Json,
}

impl Catalog {
    async fn open(access: &Access, address: &str) -> Result<Self> {
        let mut client = Client::connect(access, address).await?;
        let answer = client.get("config", client.setting("warehouse").map(|name| ("warehouse", name)), false).await?;
        let config = client.accepted(answer)?.json()?;
        if let Some(address) = config["overrides"]["uri"].as_str().filter(|address| !address.is_empty()) {
            client.move_to(address).map_err(|error| error.at(format_args!("it has moved to {}", redact(address))))?;
        }
        Ok(Self { client, config })
    }

    fn setting(&self, name: &str) -> Option<&str> {
        self.config["overrides"][name].as_str().or(self.config["defaults"][name].as_str())
    }

    /// The catalog gives its prefix and its separator as they stand in a URL.
    fn path(&self, namespace: &str) -> String {
        let levels: Vec<_> = namespace.split('.').map(escape).collect();
        let levels = levels.join(self.setting("namespace-separator").unwrap_or("%1F"));
        let prefix = self.setting("prefix").unwrap_or_default().trim_end_matches('/');
        format!("{prefix}/namespaces/{levels}/tables").trim_start_matches('/').to_owned()
    }

    async fn table(&self, namespace: &str, name: &str, query: Option<(&str, &str)>) -> Result<(Metadata, Vec<Loan>)> {
        let (path, mut vending) = (format!("{}/{}", self.path(namespace), escape(name)), self.client.vending()?);
        let mut answer = self.client.get(&path, query, vending).await?;
        // A catalog may show a table to a user for whom it cannot, or will not, open the files.
        if vending && matches!(answer.status, 400 | 403) {
            vending = false;
            answer = self.client.get(&path, query, vending).await?;
        }
        if answer.status == 404 {
            let tables = self.tables(namespace).await.unwrap_or_default();
            let near = tables.iter().map(|table| (names::likeness(name, table), table)).filter(|near| near.0 > 0.75);
            let hint = match near.max_by(|a, b| a.0.total_cmp(&b.0)) {
                Some((_, near)) => format!("did you mean {namespace}.{near}?"),
                None => "check its name".to_owned(),
            };
            return Err(Error::input(format!("the catalog has no table `{namespace}.{name}`")).hint(hint));
        }
        self.read_table(&self.client.accepted(answer)?, vending)
    }

    fn read_table(&self, answer: &Answer, vending: bool) -> Result<(Metadata, Vec<Loan>)> {
        let members = json::members(&answer.body).map_err(|_| not_a_catalog())?;
        let member = |name: &str| members.iter().find(|(key, _)| **key == *name.as_bytes()).map(|(_, text)| *text);
        let small = |name: &str| member(name).and_then(|text| serde_json::from_slice(text).ok()).unwrap_or(Json::Null);
        let own = small("config");
        if own["scan-planning-mode"].as_str().or(self.setting("scan-planning-mode")) == Some("server") {
            return Err(unsupported("a catalog that plans scans itself (scan-planning-mode=server)"));
        }
        if small("read-restrictions").as_object().is_some_and(|rules| !rules.is_empty()) {
            return Err(unsupported("a table with row filters or column masks (read-restrictions)"));
        }
        let metadata = Metadata::parse(member("metadata").ok_or_else(not_a_catalog)?)?;
        let configs = [&own, &self.config["overrides"], &self.config["defaults"]];
        let loans = vending.then(|| vended::loans(&metadata.location, &small("storage-credentials"), &configs));
        Ok((metadata, loans.unwrap_or_default()))
    }

    /// All of them or an error: a table that went unlisted would go uncompared.
    async fn tables(&self, namespace: &str) -> Result<Vec<String>> {
        let absent = || Error::input(format!("the catalog has no namespace `{namespace}`")).hint("check its name");
        if !is_name(namespace) {
            return Err(absent());
        }
        // An empty token asks for the first page.
        let (path, mut token) = (self.path(namespace), String::new());
        let (mut names, mut asked) = (BTreeSet::new(), HashSet::new());
        while asked.insert(token.clone()) {
            let answer = self.client.get(&path, Some(("pageToken", &token)), false).await?;
            if answer.status == 404 {
                return Err(absent());
            }
            let page: Page =
                serde_json::from_slice(&self.client.accepted(answer)?.body).map_err(|_| not_a_catalog())?;
            names.extend(page.identifiers.into_iter().flatten().map(|table| table.name));
            match page.next_page_token.filter(|next| !next.is_empty()) {
                Some(next) => token = next,
                None => return Ok(names.into_iter().collect()),
            }
        }
        Err(Error::input(format!("the catalog's list of the tables in `{namespace}` goes round in a circle")))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Page {
    identifiers: Option<Vec<Identifier>>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Identifier {
    name: String,
}
