//! The credentials that a catalog gives with a table, as our storage settings.

use crate::store::plain;
use serde_json::Value as Json;
use shardiff_storage::Loan;
use std::time::{Duration, SystemTime};

/// What a cloud's properties are called. Each of our settings takes the first of its properties that is there.
struct Names {
    schemes: &'static [&'static str],
    /// A config that has the first of these has a credential.
    credential: &'static [(&'static str, &'static str)],
    expiry: &'static str,
    /// The others.
    place: &'static [(&'static str, &'static str)],
}

const CLOUDS: [Names; 3] = [
    Names {
        schemes: &["s3"],
        credential: &[
            ("access_key_id", "s3.access-key-id"),
            ("secret_access_key", "s3.secret-access-key"),
            ("session_token", "s3.session-token"),
        ],
        expiry: "s3.session-token-expires-at-ms",
        place: &[("endpoint", "s3.endpoint"), ("region", "s3.region"), ("region", "client.region")],
    },
    Names {
        schemes: &["gs", "gcs"],
        credential: &[("bearer_token", "gcs.oauth2.token")],
        expiry: "gcs.oauth2.token-expires-at",
        place: &[("endpoint", "gcs.service.host")],
    },
    Names {
        schemes: &["abfs", "abfss"],
        credential: &[("sas_token", "adls.sas-token")],
        expiry: "adls.sas-token-expires-at-ms",
        place: &[],
    },
];

/// `listed` is the table's `storage-credentials`, which come before its `configs`. Those are in order of rank.
pub fn loans(table: &str, listed: &Json, configs: &[&Json]) -> Vec<Loan> {
    let table = plain(table);
    let listed = listed.as_array().into_iter().flatten().filter_map(|credential| {
        loan(&table, &plain(credential["prefix"].as_str()?), &[&[&credential["config"]], configs].concat())
    });
    listed.chain(loan(&table, "", configs)).collect()
}

fn loan(table: &str, prefix: &str, configs: &[&Json]) -> Option<Loan> {
    // A prefix may be a bare scheme, such as `s3`, or empty.
    let named = prefix.split_once("://").filter(|(_, rest)| !rest.is_empty());
    let (scheme, rest) = named.or(table.split_once("://").filter(|_| table.starts_with(prefix)))?;
    let names = CLOUDS.iter().find(|names| names.schemes.contains(&scheme))?;
    // Azure's properties end with their account's host, or with its name.
    let authority = rest.split('/').next()?;
    let host = authority.split_once('@').map(|(_, host)| host);
    let ends = host.into_iter().chain(host.and_then(|host| host.split('.').next()));
    let ends: Vec<_> = ends.map(|end| format!(".{end}")).chain([String::new()]).collect();
    let get = |config: &Json, name: &str| {
        let found = ends.iter().find_map(|end| config[format!("{name}{end}")].as_str());
        found.filter(|value| !value.is_empty()).map(str::to_owned)
    };
    // A credential comes whole from one config, so that one's key never meets another's token.
    let own = configs.iter().find(|config| get(config, names.credential[0].1).is_some())?;
    let credential = names.credential.iter().filter_map(|(ours, name)| Some((*ours, get(own, name)?)));
    let place = configs.iter().flat_map(|config| names.place.iter().map(move |(ours, name)| (*ours, config, name)));
    let mut settings = Vec::<(String, String)>::new();
    for (ours, value) in credential.chain(place.filter_map(|(ours, config, name)| Some((ours, get(config, name)?)))) {
        if settings.iter().all(|(known, _)| known != ours) {
            settings.push((ours.to_owned(), value));
        }
    }
    let millis = get(own, names.expiry).and_then(|millis| millis.parse().ok());
    let prefix = match (named, host) {
        (Some(_), _) => prefix.to_owned(),
        (None, Some(_)) => format!("{scheme}://{authority}/"),
        (None, None) => format!("{scheme}://"),
    };
    let expires = millis.and_then(|millis| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis)));
    Some(Loan { prefix, settings, expires })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn shown(table: &str, listed: Json, config: Json) -> Vec<String> {
        let show = |Loan { prefix, settings, expires }| {
            let settings: Vec<_> = settings.iter().map(|(key, value)| format!("{key}={value}")).collect();
            let millis = expires.map_or(0, |end| end.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis());
            format!("{prefix} {} {millis}", settings.join(" "))
        };
        loans(table, &listed, &[&config]).into_iter().map(show).collect()
    }

    #[test]
    fn a_listed_credential_comes_whole_and_its_place_may_come_from_the_config() {
        let own = json!({"s3.access-key-id": "a", "s3.secret-access-key": "b", "s3.session-token-expires-at-ms": "7"});
        let config = json!({"s3.access-key-id": "c", "s3.secret-access-key": "d", "s3.session-token": "e",
            "client.region": "r"});
        assert_eq!(
            shown("s3a://b/t", json!([{"prefix": "s3a://b/t", "config": own}]), config),
            [
                "s3://b/t access_key_id=a secret_access_key=b region=r 7",
                "s3:// access_key_id=c secret_access_key=d session_token=e region=r 0"
            ]
        );
        assert!(shown("s3://b/t", json!([{"prefix": "gs", "config": own}]), json!({"s3.endpoint": "e"})).is_empty());
    }

    #[test]
    fn azure_gets_its_own_accounts_token() {
        let config = json!({"adls.sas-token.a.dfs.core.windows.net": "a", "adls.sas-token.b": "b",
            "adls.sas-token-expires-at-ms.b": "7"});
        let of = |account: &str| {
            shown(&format!("abfss://c@{account}.dfs.core.windows.net/t"), Json::Null, config.clone()).concat()
        };
        assert_eq!(of("a"), "abfss://c@a.dfs.core.windows.net/ sas_token=a 0");
        assert_eq!(of("b"), "abfss://c@b.dfs.core.windows.net/ sas_token=b 7");
        assert_eq!(of("c"), "");
    }
}
