//! What the environment's variables ask for.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as S3Key};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{Certificate, ClientOptions, RetryConfig};

use crate::error::{Result, error};
use crate::uri::Scheme;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// Any length of time that a setting may have, in its own unit.
const TIMES: RangeInclusive<u64> = 0..=u32::MAX as u64;

/// Environment variables. An empty one counts as unset.
#[derive(Clone, Default)]
pub struct Variables(BTreeMap<String, String>);

impl FromIterator<(String, String)> for Variables {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        let set = pairs.into_iter().filter(|(_, value)| !value.is_empty());
        Self(set.collect())
    }
}

impl Variables {
    pub fn of_process() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
            .collect()
    }

    /// The schemes to offer. A host that has one already would refuse the plugin.
    pub fn schemes(&self) -> impl Iterator<Item = Scheme> {
        let chosen = self.get("MILLRACE_STORE_SCHEMES");
        (Scheme::ALL.into_iter()).filter(move |scheme| {
            chosen.is_none_or(|list| list.split(',').any(|name| name.trim() == scheme.name()))
        })
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The first of `names` that is set, with its value.
    fn first<'a>(&self, names: &[&'a str]) -> Option<(&'a str, &str)> {
        names.iter().find_map(|&name| Some((name, self.get(name)?)))
    }

    fn is_off(&self, name: &str) -> bool {
        matches!(self.get(name), Some("0" | "false" | "False" | "FALSE"))
    }

    fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some() && !self.is_off(name)
    }

    fn number(&self, name: &str, allowed: RangeInclusive<u64>) -> Result<Option<u64>> {
        let parse = |text: &str| {
            let (least, most) = (allowed.start(), allowed.end());
            (text.trim().parse().ok())
                .filter(|number| allowed.contains(number))
                .ok_or_else(|| {
                    error!(
                        InvalidArgument,
                        "{name} must be a whole number from {least} to {most}, not '{text}'"
                    )
                })
        };
        self.get(name).map(parse).transpose()
    }

    fn seconds(&self, name: &str) -> Result<Option<Duration>> {
        Ok(self.number(name, TIMES)?.map(Duration::from_secs))
    }

    fn milliseconds(&self, name: &str) -> Result<Option<Duration>> {
        Ok(self.number(name, TIMES)?.map(Duration::from_millis))
    }

    /// Those with a prefix that `object_store` knows as options of the type `Key`.
    fn options<Key: std::str::FromStr>(&self, prefix: &str) -> impl Iterator<Item = (Key, &str)> {
        (self.0.iter())
            .filter(move |(name, _)| name.starts_with(prefix))
            .filter_map(|(name, value)| Some((name.to_lowercase().parse().ok()?, value.as_str())))
    }

    /// The first of `names` that is set, as a URL. A bare host gets `protocol`.
    fn endpoint(&self, names: &[&str], protocol: &str) -> Result<Option<String>> {
        let Some((name, value)) = self.first(names) else {
            return Ok(None);
        };
        let whole = match value.contains("://") {
            true => value.to_owned(),
            false => format!("{protocol}://{value}"),
        };
        match reqwest::Url::parse(&whole) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => {
                Ok(Some(url.as_str().trim_end_matches('/').to_owned()))
            }
            _ => Err(error!(
                InvalidArgument,
                "{name} is not an HTTP or HTTPS address"
            )),
        }
    }
}

/// How much is asked for at once, how long is waited, and what is remembered.
#[derive(Clone, Debug)]
pub struct Limits {
    /// The bytes that one request reads.
    pub block_size: u64,
    /// The bytes that one request writes.
    pub part_size: usize,
    /// The most requests under way for one read or one upload.
    pub parallel: usize,
    pub connect_timeout: Duration,
    pub request_timeout: Duration,
    /// No attempt starts when this much time has passed since the first.
    pub retry_time: Duration,
    pub attempts: usize,
    pub cache_age: Duration,
    pub cache_entries: usize,
}

impl Limits {
    pub fn new(scheme: Scheme, variables: &Variables) -> Result<Self> {
        let (mut part_size, mut attempts, mut age, mut entries) = (None, None, None, None);
        let (block_size, connect_timeout, request_timeout);
        let any_count = 0..=u32::MAX.into();
        match scheme {
            Scheme::S3 => {
                block_size = variables.number("S3_MULTI_PART_DOWNLOAD_CHUNK_SIZE", KIB..=GIB)?;
                part_size = variables.number("S3_MULTI_PART_UPLOAD_CHUNK_SIZE", 5 * MIB..=GIB)?;
                connect_timeout = variables.milliseconds("S3_CONNECT_TIMEOUT_MSEC")?;
                request_timeout = variables.milliseconds("S3_REQUEST_TIMEOUT_MSEC")?;
                attempts = variables.number("AWS_MAX_ATTEMPTS", 1..=1000)?;
            }
            Scheme::Gs => {
                let mebibytes = variables.number("GCS_READ_CACHE_BLOCK_SIZE_MB", 0..=1024)?;
                block_size = mebibytes.filter(|&size| size > 0).map(|size| size * MIB);
                connect_timeout = variables.seconds("GCS_REQUEST_CONNECTION_TIMEOUT_SECS")?;
                request_timeout = (variables.seconds("GCS_READ_REQUEST_TIMEOUT_SECS")?)
                    .max(variables.seconds("GCS_WRITE_REQUEST_TIMEOUT_SECS")?);
                age = variables.seconds("GCS_STAT_CACHE_MAX_AGE")?;
                entries = variables.number("GCS_STAT_CACHE_MAX_ENTRIES", any_count.clone())?;
            }
        }
        let parallel = variables.number("MILLRACE_STORE_PARALLEL", 1..=256)?;
        let retry_time = variables.seconds("MILLRACE_STORE_RETRY_SECS")?;
        let age = variables.seconds("MILLRACE_STORE_CACHE_MAX_AGE")?.or(age);
        let entries =
            (variables.number("MILLRACE_STORE_CACHE_MAX_ENTRIES", any_count)?).or(entries);
        // Zero would fail every request, and no limit would break the promise of bounded time.
        let timeout = |given: Option<Duration>, seconds| {
            (given.filter(|time| !time.is_zero())).unwrap_or(Duration::from_secs(seconds))
        };
        Ok(Self {
            block_size: block_size.unwrap_or(4 * MIB),
            part_size: part_size.unwrap_or(8 * MIB) as usize,
            parallel: parallel.unwrap_or(8) as usize,
            connect_timeout: timeout(connect_timeout, 5),
            request_timeout: timeout(request_timeout, 60),
            retry_time: retry_time.unwrap_or(Duration::from_secs(60)),
            attempts: attempts.unwrap_or(10) as usize,
            cache_age: age.unwrap_or(Duration::from_secs(5)),
            cache_entries: entries.unwrap_or(16384) as usize,
        })
    }

    fn retry(&self) -> RetryConfig {
        RetryConfig {
            max_retries: self.attempts - 1,
            retry_timeout: self.retry_time,
            ..RetryConfig::default()
        }
    }

    /// An endpoint that was given as `http://` is taken at its word.
    fn client(&self, endpoint: Option<&str>, has_static_keys: bool) -> ClientOptions {
        let is_plain = endpoint.is_some_and(|endpoint| endpoint.starts_with("http://"));
        ClientOptions::new()
            .with_connect_timeout(self.connect_timeout)
            .with_timeout(self.request_timeout)
            .with_allow_http(is_plain)
            // Nothing will be encrypted then, and a small container may have no certificates.
            .with_no_system_certificates(is_plain && has_static_keys)
    }
}

pub fn s3(variables: &Variables, limits: &Limits) -> Result<AmazonS3Builder> {
    let protocol = match variables.is_off("S3_USE_HTTPS") {
        true => "http",
        false => "https",
    };
    let endpoints = [
        "S3_ENDPOINT",
        "AWS_ENDPOINT_URL_S3",
        "AWS_ENDPOINT_URL",
        "AWS_ENDPOINT",
    ];
    let endpoint = variables.endpoint(&endpoints, protocol)?;
    let has_static_keys = variables.get("AWS_ACCESS_KEY_ID").is_some();
    if !has_static_keys {
        check_credential_source(variables)?;
    }
    let mut client = (limits.client(endpoint.as_deref(), has_static_keys))
        .with_allow_invalid_certificates(variables.is_off("S3_VERIFY_SSL"));
    if let Some((name, path)) = variables.first(&["S3_CA_FILE", "AWS_CA_BUNDLE"]) {
        let unusable = |cause: String| error!(InvalidArgument, "{name} names {path}: {cause}");
        let pem = std::fs::read(path).map_err(|cause| unusable(cause.to_string()))?;
        let roots =
            Certificate::from_pem_bundle(&pem).map_err(|cause| unusable(cause.to_string()))?;
        if roots.is_empty() {
            return Err(unusable("it holds no certificate".into()));
        }
        client = (roots.into_iter()).fold(client, ClientOptions::with_root_certificate);
    }
    let mut builder = AmazonS3Builder::new()
        .with_client_options(client)
        .with_retry(limits.retry());
    for (key, value) in variables.options("AWS_") {
        builder = builder.with_config(key, value);
    }
    if let Some((_, region)) = variables.first(&["AWS_REGION", "S3_REGION"]) {
        builder = builder.with_region(region);
    }
    Ok(match endpoint {
        Some(endpoint) => builder.with_config(S3Key::S3Endpoint, endpoint),
        None => builder,
    })
}

/// Without keys, `object_store` ends by asking the machine's metadata service. That must not
/// happen when the user has forbidden it, or has asked for another identity.
fn check_credential_source(variables: &Variables) -> Result<()> {
    let has_all = |names: &[&str]| names.iter().all(|name| variables.get(name).is_some());
    if variables.is_on("AWS_SKIP_SIGNATURE")
        || has_all(&["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"])
        || has_all(&["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"])
        || has_all(&[
            "AWS_CONTAINER_CREDENTIALS_FULL_URI",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
        ])
    {
        return Ok(());
    }
    let obstacle = match variables.first(&["AWS_PROFILE", "AWS_SHARED_CREDENTIALS_FILE"]) {
        Some((name, _)) => format!("{name} is set, but profiles are not read"),
        None if variables.is_on("AWS_EC2_METADATA_DISABLED") => "there are no credentials".into(),
        None => return Ok(()),
    };
    Err(error!(
        Unauthenticated,
        "{obstacle}: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
    ))
}

pub fn gs(variables: &Variables, limits: &Limits) -> Result<GoogleCloudStorageBuilder> {
    let emulator = variables.endpoint(&["STORAGE_EMULATOR_HOST"], "http")?;
    let endpoint = (emulator.clone()).or(variables.endpoint(&["GOOGLE_BASE_URL"], "https")?);
    let token = variables.first(&["GOOGLE_BEARER_TOKEN", "GOOGLE_AUTH_TOKEN_FOR_TESTING"]);
    // An emulator is not to be sent the user's real credentials.
    let token = (token.map(|(_, token)| token)).or(emulator.map(|_| "emulator"));
    let mut builder = GoogleCloudStorageBuilder::new()
        .with_client_options(limits.client(endpoint.as_deref(), token.is_some()))
        .with_retry(limits.retry());
    for (key, value) in variables.options("GOOGLE_") {
        builder = builder.with_config(key, value);
    }
    if let Some(token) = token {
        builder = builder.with_bearer_token(token);
    }
    Ok(match endpoint {
        Some(endpoint) => builder.with_base_url(&endpoint),
        None => builder,
    })
}
