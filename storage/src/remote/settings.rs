//! Which settings a connection gets: the options, then the role's variables, then the usual ones, then a profile.
//!
//! Ordinary settings merge one by one. A credential comes whole from the first source that has one, so that one
//! source's key never meets another's token.

use super::{aws, azure};
pub(crate) use crate::location::Cloud;
use aws_config::profile::ProfileSet;
use object_store::ClientConfigKey;
use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;
use shardiff_common::input::Role;
use shardiff_common::{Error, Result};
use std::collections::BTreeMap;

/// Settings by their one canonical name.
pub type Layer = BTreeMap<String, String>;

/// AWS's wish that no variable or profile of its own gives an endpoint.
pub const IGNORE_ENDPOINTS: &str = "ignore_configured_endpoint_urls";
/// The names that a mistyped one is compared with. The clients know more, and other spellings of these.
pub const NAMES: &str = "access_key_id secret_access_key session_token region endpoint profile role_arn \
    web_identity_token_file skip_signature request_payer virtual_hosted_style_request unsigned_payload \
    server_side_encryption sse_kms_key_id service_account service_account_key application_credentials bearer_token \
    account_name account_key sas_token connection_string client_id client_secret tenant_id federated_token_file \
    use_azure_cli authorization url_query allow_http ca_bundle proxy_url retry_timeout read_timeout connect_timeout";

impl Cloud {
    /// What its usual variables begin with, in lower case.
    fn prefix(self) -> &'static str {
        match self {
            Self::S3 => "aws_",
            Self::Google => "google_",
            Self::Azure => "azure_",
            Self::Web => "web_",
        }
    }

    /// The canonical name of a setting that this cloud knows.
    pub(crate) fn name(self, key: &str) -> Option<String> {
        fn parse<Key: std::str::FromStr + AsRef<str>>(key: &str) -> Option<String> {
            key.parse::<Key>().ok().map(|key| key.as_ref().to_owned())
        }
        let key = key.to_ascii_lowercase().replace('-', "_");
        match (self, key.strip_prefix(self.prefix()).unwrap_or(&key)) {
            (_, own @ ("ca_bundle" | "retry_timeout"))
            | (Self::S3, own @ ("profile" | IGNORE_ENDPOINTS))
            | (Self::Web, own @ ("authorization" | "url_query" | "needs_query")) => Some(own.to_owned()),
            (Self::Azure, "connection_string" | "storage_connection_string") => Some("connection_string".to_owned()),
            (Self::Azure, "storage_account" | "storage_account_name") => self.name("account_name"),
            (Self::Azure, "storage_key" | "storage_account_key") => self.name("account_key"),
            (Self::S3, "endpoint_url_s3") => self.name("endpoint"),
            (Self::S3, "default_region") => self.name("region"),
            (Self::S3, "default_profile") => self.name("profile"),
            (Self::S3, "ec2_metadata_service_endpoint") => self.name("metadata_endpoint"),
            (Self::Google, "endpoint") => self.name("base_url"),
            (Self::S3, _) => parse::<AmazonS3ConfigKey>(&key),
            (Self::Google, _) => parse::<GoogleConfigKey>(&key),
            (Self::Azure, _) => parse::<AzureConfigKey>(&key),
            (Self::Web, _) => parse::<ClientConfigKey>(&key),
        }
    }

    /// The settings that say how we prove who we are.
    pub fn proofs(self) -> &'static [&'static str] {
        match self {
            Self::S3 => &[
                "aws_access_key_id",
                "aws_secret_access_key",
                "aws_web_identity_token_file",
                "aws_container_credentials_relative_uri",
                "aws_container_credentials_full_uri",
                aws::FROM_PROFILE,
                aws::FROM_LOGIN,
                aws::FROM_CONTAINER,
                "profile",
            ],
            Self::Google => &[
                "google_service_account",
                "google_service_account_key",
                "google_application_credentials",
                "google_bearer_token",
            ],
            Self::Azure => &[
                "azure_storage_account_key",
                "azure_storage_sas_key",
                "azure_storage_token",
                "azure_storage_client_secret",
                "azure_federated_token_file",
                "azure_use_azure_cli",
            ],
            Self::Web => &["authorization"],
        }
    }

    fn proves(self, layer: &Layer) -> bool {
        self.proofs().iter().any(|key| layer.contains_key(*key))
    }

    pub fn example_variable(self, role: Role) -> String {
        let key = match self {
            Self::S3 => "SECRET_ACCESS_KEY",
            Self::Google => "SERVICE_ACCOUNT_KEY",
            Self::Azure => "SAS_TOKEN",
            Self::Web => "AUTHORIZATION",
        };
        variable(role, key)
    }

    /// The settings among `pairs` that this cloud knows. A later one replaces an earlier, and an empty one is unset.
    pub fn layer<'a>(self, pairs: impl IntoIterator<Item = &'a (String, String)>) -> Layer {
        let known = pairs.into_iter().filter(|(_, value)| !value.trim().is_empty());
        known.filter_map(|(key, value)| Some((self.name(key)?, value.trim().to_owned()))).collect()
    }
}

pub fn variable(role: Role, key: &str) -> String {
    format!("SHARDIFF_{role}_{key}").to_uppercase()
}

/// An option may be meant for the other side's cloud, so any cloud's name is accepted.
pub fn check_options(options: &[(String, String)]) -> Result<()> {
    let clouds = [Cloud::S3, Cloud::Google, Cloud::Azure, Cloud::Web];
    let Some((key, _)) = options.iter().find(|(key, _)| clouds.iter().all(|cloud| cloud.name(key).is_none())) else {
        return Ok(());
    };
    let typed = key.to_ascii_lowercase();
    let bare = clouds.iter().find_map(|cloud| typed.strip_prefix(cloud.prefix())).unwrap_or(&typed);
    let mut near: Vec<_> = NAMES.split_whitespace().map(|name| (strsim::jaro_winkler(bare, name), name)).collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    let near: Vec<_> = near.iter().take(3).filter(|(likeness, _)| *likeness > 0.75).map(|(_, name)| *name).collect();
    let hint = match near.is_empty() {
        true => "common ones are region, endpoint, profile and account_name; docs/storage.md lists all".to_owned(),
        false => format!("did you mean {}?", near.join(" or ")),
    };
    Err(Error::input(format!("the storage option {} is not known", key.escape_debug())).hint(hint))
}

/// A role's variables also hold passwords and the like, so most unknown ones pass. But to pass over one that was meant
/// to say where the table is would be to read whatever the usual variables point at, perhaps the other side.
fn check_variables(cloud: Cloud, role: Role, variables: &[(String, String)]) -> Result<()> {
    for (key, _) in variables.iter().filter(|(key, value)| cloud.name(key).is_none() && !value.is_empty()) {
        let mut places = ["endpoint", "profile", "account_name", "connection_string"].into_iter();
        let meant = places.find(|name| cloud.name(name).is_some() && strsim::jaro_winkler(key, name) > 0.9);
        if let Some(name) = meant {
            let hint = format!("did you mean {}?", variable(role, name));
            return Err(Error::input(format!("the variable {} is not known", variable(role, key))).hint(hint));
        }
    }
    Ok(())
}

/// The environment, as far as it is read here.
#[derive(Default)]
pub struct Variables {
    /// From `SHARDIFF_<ROLE>_<KEY>`.
    pub role: Vec<(String, String)>,
    /// All of them, by their names in lower case.
    pub all: BTreeMap<String, String>,
    /// Read for S3 only.
    pub profiles: Option<Result<ProfileSet>>,
}

impl Variables {
    pub async fn of_process(cloud: Cloud, role: Role) -> Self {
        let profiles = if cloud == Cloud::S3 { Some(aws::profiles().await) } else { None };
        let text =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let all = text.map(|(name, value)| (name.to_ascii_lowercase(), value)).collect();
        Self { role: role.environment(), all, profiles }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.all.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn usual(&self, cloud: Cloud) -> Layer {
        // In the order of their names, AWS_REGION follows AWS_DEFAULT_REGION and so replaces it, as it should.
        let is_usual = |name: &str| match cloud {
            Cloud::Web => false,
            _ => name.starts_with(cloud.prefix()) || (cloud == Cloud::Azure && name == "identity_endpoint"),
        };
        let pairs = self.all.iter().filter(|(name, _)| is_usual(name));
        let mut layer = cloud.layer(&pairs.map(|(name, value)| (name.clone(), value.clone())).collect::<Vec<_>>());
        let has = |key: &str| layer.contains_key(key);
        let in_container = has("aws_container_credentials_relative_uri") || has("aws_container_credentials_full_uri");
        if in_container && !has("aws_access_key_id") && !has("aws_web_identity_token_file") {
            layer.insert(aws::FROM_CONTAINER.to_owned(), String::new());
        }
        layer
    }
}

/// The place of the usual variables among the sources.
const USUAL: usize = 2;

/// A profile ranks just below the source that names it. The default one ranks last.
fn add_profile(layers: &mut Vec<Layer>, profiles: &Option<Result<ProfileSet>>) -> Result<()> {
    let named = layers.iter().position(|layer| layer.contains_key("profile"));
    let name = named.and_then(|at| layers[at].remove("profile")).unwrap_or_else(|| "default".to_owned());
    layers.iter_mut().for_each(|layer| drop(layer.remove("profile")));
    // A role's own profile may hold its endpoint, so it is needed even where the credential is not.
    let needed = named.is_some_and(|at| at < USUAL) || !layers.iter().any(|layer| Cloud::S3.proves(layer));
    let mut profile = match profiles {
        Some(Err(error)) if needed => return Err(error.clone()),
        Some(Err(error)) => {
            tracing::warn!("{}", error.to_string());
            None
        }
        Some(Ok(profiles)) => aws::profile(profiles, &name),
        None => None,
    };
    if profile.is_none() && named.is_some() && needed {
        return Err(Error::input(format!("the AWS profile {name} does not exist"))
            .hint("check ~/.aws/config and ~/.aws/credentials"));
    }
    if layers.iter().chain(&profile).find_map(|layer| layer.get(IGNORE_ENDPOINTS)).is_some_and(|wish| is_true(wish)) {
        layers[USUAL..].iter_mut().chain(&mut profile).for_each(|layer| drop(layer.remove("aws_endpoint")));
    }
    layers.insert(named.unwrap_or(USUAL) + 1, profile.unwrap_or_default());
    Ok(())
}

/// All that one connection is made from.
pub struct Config {
    pub cloud: Cloud,
    pub role: Role,
    pub settings: Layer,
    /// No source had a credential, so the machine's own identity is left.
    pub ambient: bool,
    pub metadata_disabled: bool,
}

impl Config {
    /// For the bucket or the server at `authority`.
    pub fn gather(
        cloud: Cloud,
        authority: &str,
        role: Role,
        options: &[(String, String)],
        variables: &Variables,
    ) -> Result<Self> {
        check_variables(cloud, role, &variables.role)?;
        let mut layers = vec![cloud.layer(options), cloud.layer(&variables.role), variables.usual(cloud)];
        let assumes_role = layers[..USUAL].iter().any(|layer| layer.contains_key("aws_role_arn"));
        if cloud == Cloud::S3 {
            add_profile(&mut layers, &variables.profiles)?;
        } else if cloud == Cloud::Azure {
            layers = layers.into_iter().flat_map(azure::unfold).collect();
            azure::choose_account(&mut layers, 2 * USUAL, authority)?;
        }
        let prover = layers.iter().position(|layer| cloud.proves(layer));
        let mut settings = Layer::new();
        for (at, layer) in layers.into_iter().enumerate().rev() {
            let is_credential = |key: &str| cloud.proofs().contains(&key) || key == "aws_session_token";
            // A source's wish to sign nothing must not silence a credential that ranks above it.
            let outranked = |key: &str| key.ends_with("skip_signature") && prover.is_some_and(|prover| prover < at);
            let stays = |key: &str| (prover == Some(at) || !is_credential(key)) && !outranked(key);
            settings.extend(layer.into_iter().filter(|(key, _)| stays(key)));
        }
        let has = |key: &str| settings.contains_key(key);
        if has("aws_access_key_id") != has("aws_secret_access_key") {
            return Err(Error::input("access_key_id and secret_access_key must be given together, in the same way")
                .hint(format!("set both {} and {}", variable(role, "access_key_id"), cloud.example_variable(role))));
        }
        if assumes_role && (!has("aws_web_identity_token_file") || has("aws_access_key_id")) {
            return Err(Error::input("role_arn needs a web identity token").hint(
                "to assume a role with other credentials, describe it in a profile and give --option profile=NAME",
            ));
        }
        // Without the file the client would take the machine's identity instead.
        let is_own_container = has("aws_container_credentials_full_uri") && prover.is_some_and(|at| at < USUAL);
        if is_own_container && !has("aws_container_authorization_token_file") {
            return Err(Error::input("container_credentials_full_uri needs container_authorization_token_file")
                .hint("give both, or set AWS_CONTAINER_CREDENTIALS_FULL_URI"));
        }
        let metadata_disabled = variables.get("aws_ec2_metadata_disabled").is_some_and(is_true);
        Ok(Self { cloud, role, settings, ambient: prover.is_none(), metadata_disabled })
    }

    /// A setting, by any of its names.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.settings.get(&self.cloud.name(key)?).map(String::as_str)
    }

    pub fn is_set(&self, key: &str) -> bool {
        self.get(key).is_some_and(is_true)
    }
}

fn is_true(value: &str) -> bool {
    ["1", "true", "on", "yes", "y"].iter().any(|yes| value.eq_ignore_ascii_case(yes))
}

#[cfg(test)]
mod tests {
    use super::*;
    use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};

    fn pairs(text: &str) -> Vec<(String, String)> {
        let pairs = text.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    fn gather(cloud: Cloud, options: &str, role: &str, usual: &str) -> Result<String> {
        gather_at(cloud, "bucket", options, role, usual)
    }

    fn gather_at(cloud: Cloud, authority: &str, options: &str, role: &str, usual: &str) -> Result<String> {
        let config = "[default]\naws_access_key_id=d\naws_secret_access_key=ds\n\
            [profile p]\naws_access_key_id = p\naws_secret_access_key = ps\nregion = p\ns3 =\n  region = nested\n\
            [profile sso]\nsso_session = x\n\
            [profile local]\nservices = s\nendpoint_url = all\n[services s]\ns3 =\n  endpoint_url = own\n";
        let files = EnvConfigFiles::builder().with_contents(EnvConfigFileKind::Config, config).build();
        let profiles =
            crate::io::wait(aws_config::profile::load(&Default::default(), &Default::default(), &files, None));
        let profiles = Some(Ok(profiles.unwrap()));
        let variables = Variables { role: pairs(role), all: pairs(usual).into_iter().collect(), profiles };
        let mut settings = Config::gather(cloud, authority, Role::Staging, &pairs(options), &variables)?.settings;
        settings.remove("connection_string");
        let shown = settings.iter().map(|(key, value)| format!("{}={value}", key.trim_start_matches(cloud.prefix())));
        Ok(shown.collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn settings_merge_but_a_credential_comes_whole() {
        let usual = "aws_access_key_id=u aws_secret_access_key=us aws_session_token=ut aws_region=u \
            aws_default_region=d aws_endpoint_url_s3=u";
        let merged = gather(Cloud::S3, "endpoint=o", "access_key_id=r secret_access_key=rs endpoint=r", usual);
        assert_eq!(merged.unwrap(), "access_key_id=r endpoint=o region=u secret_access_key=rs");
        let half = gather(Cloud::S3, "access_key_id=o", "", usual).unwrap_err();
        assert!(half.to_string().contains("together"));
        let azure = gather(Cloud::Azure, "", "sas_token=r", "azure_storage_account=a azure_storage_key=u");
        assert_eq!(azure.unwrap(), "storage_account_name=a storage_sas_key=r");
    }

    #[test]
    fn each_side_can_take_its_own_role_with_the_pods_token() {
        let pod = "aws_web_identity_token_file=t aws_role_arn=pod";
        assert_eq!(gather(Cloud::S3, "role_arn=o", "", pod).unwrap(), "role_arn=o web_identity_token_file=t");
        assert!(gather(Cloud::S3, "role_arn=o", "access_key_id=r secret_access_key=s", pod).is_err());
    }

    #[test]
    fn a_profile_ranks_below_the_source_that_names_it() {
        let usual = "aws_access_key_id=u aws_secret_access_key=us aws_session_token=ut aws_region=u";
        let (named, default) =
            ("access_key_id=p region=p secret_access_key=ps", "access_key_id=d secret_access_key=ds");
        assert_eq!(gather(Cloud::S3, "profile=p", "", usual).unwrap(), named);
        assert_eq!(gather(Cloud::S3, "", "", "aws_profile=p").unwrap(), named);
        assert_eq!(gather(Cloud::S3, "", "", "aws_default_profile=p").unwrap(), named);
        assert!(gather(Cloud::S3, "", "", &format!("{usual} aws_profile=p")).unwrap().starts_with("access_key_id=u "));
        assert_eq!(gather(Cloud::S3, "", "", "").unwrap(), default);
        assert_eq!(gather(Cloud::S3, "", "profile=sso", usual).unwrap(), "region=u from_profile=sso");
        assert!(gather(Cloud::S3, "", "", &format!("{usual} aws_profile=absent")).is_ok());
        assert!(gather(Cloud::S3, "", "profile=absent access_key_id=r secret_access_key=s", usual).is_err());
    }

    #[test]
    fn a_profile_gives_the_endpoint_for_s3_unless_told_not_to() {
        assert_eq!(gather(Cloud::S3, "profile=local", "", "aws_endpoint_url=u").unwrap(), "endpoint=own");
        let ignoring = "aws_endpoint_url=u aws_ignore_configured_endpoint_urls=true";
        assert!(!gather(Cloud::S3, "profile=local", "", ignoring).unwrap().contains("endpoint="));
        assert!(gather(Cloud::S3, "profile=local", "endpoint=r", ignoring).unwrap().contains("endpoint=r"));
    }

    #[test]
    fn azure_is_asked_for_the_account_that_is_named_first() {
        let string = "azure_storage_connection_string=AccountName=a;AccountKey=k;EndpointSuffix=core.windows.net";
        let (url, sas) = ("c@b.dfs.core.windows.net", "sas_token=s");
        let b = "storage_account_name=b storage_endpoint=https://b.blob.core.windows.net storage_sas_key=s";
        for (authority, options, usual) in [
            (url, "", string),
            ("c", "account_name=b", string),
            ("c", "endpoint=https://b.blob.core.windows.net", string),
            ("c", "endpoint=https://b.blob.core.windows.net", "azure_storage_use_emulator=true"),
            ("c", "account_name=b connection_string=blobendpoint=https://a.blob.core.windows.net", ""),
            (url, "", "azure_storage_endpoint=https://a.blob.core.windows.net"),
        ] {
            assert_eq!(gather_at(Cloud::Azure, authority, options, sas, usual).unwrap(), b, "{options} {usual}");
        }
        assert!(gather(Cloud::Azure, "", "", string).unwrap().starts_with("storage_account_key=k"));
        assert!(gather_at(Cloud::Azure, url, "", "", string).is_err());
        assert!(gather_at(Cloud::Azure, url, "", sas, "azure_storage_endpoint=https://files.example").is_err());
        assert!(gather_at(Cloud::Azure, url, "endpoint=https://files.example", sas, string).is_ok());
    }

    #[test]
    fn an_unknown_option_is_refused_with_the_nearest() {
        let all: Vec<_> = NAMES.split_whitespace().map(|name| (name.to_owned(), String::new())).collect();
        check_options(&all).unwrap();
        let error = check_options(&pairs("region=x aws_endpiont=hush")).unwrap_err();
        assert_eq!(error.to_string(), "the storage option aws_endpiont is not known");
        assert!(error.remedy.unwrap().starts_with("did you mean endpoint"));
    }
}
