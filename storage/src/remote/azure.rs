//! Which Azure account is meant. A URL, an account's name, an endpoint and a connection string can each name one, and
//! the client would go wherever the endpoint points: two sides that name two accounts would read one.

use super::settings::Layer;
use shardiff_common::{Error, Result};
use std::collections::BTreeMap;
use std::ops::Range;
use url::{Host, Url};

const ACCOUNT: &str = "azure_storage_account_name";
const ENDPOINT: &str = "azure_storage_endpoint";
const EMULATOR: &str = "azure_storage_use_emulator";
const CONNECTION_STRING: &str = "connection_string";

/// A source's own settings, and below them those of its connection string.
pub fn unfold(mut layer: Layer) -> [Layer; 2] {
    let Some(text) = layer.remove(CONNECTION_STRING) else { return [layer, Layer::new()] };
    let fields = text.split(';').filter_map(|field| field.split_once('='));
    let fields: BTreeMap<_, _> = fields.map(|(name, value)| (name.trim().to_ascii_lowercase(), value.trim())).collect();
    let names = [
        ("accountname", ACCOUNT),
        ("accountkey", "azure_storage_account_key"),
        ("sharedaccesssignature", "azure_storage_sas_key"),
        ("blobendpoint", ENDPOINT),
        ("usedevelopmentstorage", EMULATOR),
    ];
    let host = fields.get("accountname").zip(fields.get("endpointsuffix"));
    let endpoint = host.map(|(account, suffix)| (ENDPOINT, format!("https://{account}.blob.{suffix}")));
    let named = names.iter().filter_map(|(field, key)| Some((*key, fields.get(*field)?.to_string())));
    let pairs = endpoint.into_iter().chain(named).chain([(CONNECTION_STRING, text.clone())]);
    [layer, pairs.filter(|(_, value)| !value.is_empty()).map(|(key, value)| (key.to_owned(), value)).collect()]
}

/// Where an endpoint names its account: first in one of Azure's hosts, or as the path on an emulator's address.
fn account_in(endpoint: &str) -> Option<Range<usize>> {
    let (url, start) = (Url::parse(endpoint).ok()?, endpoint.find("://")? + 3);
    match url.host()? {
        Host::Domain(host) if host != "localhost" => {
            let known = [".blob.core.", ".dfs.core.", ".blob.storage.azure."].iter().any(|part| host.contains(part));
            Some(start..start + endpoint[start..].find(['.', '-'])?).filter(|_| known)
        }
        _ => {
            let name = start + endpoint[start..].find('/')? + 1..endpoint.trim_end_matches('/').len();
            Some(name).filter(|name| !name.is_empty() && !endpoint[name.clone()].contains('/'))
        }
    }
}

fn account_of(layer: &Layer) -> Option<String> {
    let by_endpoint = || layer.get(ENDPOINT).and_then(|endpoint| Some(&endpoint[account_in(endpoint)?]));
    layer.get(ACCOUNT).map(String::as_str).or_else(by_endpoint).map(str::to_ascii_lowercase)
}

/// Makes the layers speak of one account: that of the URL's `authority`, or else the first that they name. The layers
/// from `usual` on are the cloud's variables, which every role sees.
pub fn choose_account(layers: &mut [Layer], usual: usize, authority: &str) -> Result<()> {
    if let Some(first) = layers.iter().position(|layer| layer.contains_key(ENDPOINT) || layer.contains_key(EMULATOR)) {
        layers[first + 1..].iter_mut().for_each(|layer| drop(layer.remove(EMULATOR)));
    }
    let in_url = authority.split_once('@').and_then(|(_, host)| host.split('.').next()).map(str::to_ascii_lowercase);
    let Some(account) = in_url.or_else(|| layers.iter().find_map(account_of)) else { return Ok(()) };
    let first_endpoint = layers.iter().position(|layer| layer.contains_key(ENDPOINT));
    let mut foreign = None;
    for (at, layer) in layers.iter_mut().enumerate() {
        let owner = account_of(layer);
        let other = owner.clone().filter(|owner| *owner != account);
        if other.is_some() && layer.contains_key(CONNECTION_STRING) {
            layer.retain(|key, _| !crate::is_secret(key));
            foreign = foreign.or(other.clone());
        }
        let Some(endpoint) = layer.get_mut(ENDPOINT).filter(|_| first_endpoint == Some(at)) else { continue };
        match account_in(endpoint) {
            Some(name) => endpoint.replace_range(name, &account),
            None if other.is_some() || (owner.is_none() && at >= usual && !endpoint.contains(&account)) => {
                let message = format!("nothing shows that {} serves the account {account}", crate::redact(endpoint));
                return Err(Error::input(message).hint("give this side's endpoint together with its account_name"));
            }
            None => {}
        }
    }
    let signs_in = |key: &String| {
        super::settings::Cloud::Azure.proofs().contains(&key.as_str())
            || ["azure_credential_type", "azure_skip_signature"].contains(&key.as_str())
    };
    if let Some(other) = foreign.filter(|_| !layers.iter().flat_map(Layer::keys).any(signs_in)) {
        return Err(Error::input(format!("the connection string is for the account {other}, and not for {account}"))
            .hint("give this side a credential of its own, or the option credential_type=managed_identity"));
    }
    layers[0].insert(ACCOUNT.to_owned(), account);
    Ok(())
}
