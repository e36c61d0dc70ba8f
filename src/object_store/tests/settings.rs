use std::time::Duration;

use object_store::aws::AmazonS3ConfigKey;

use super::{Code, Fixture, Scheme, variables};
use crate::error::Result;
use crate::settings::{self, Limits};

/// What the S3 client would be given for one option. No client is made.
fn s3_option(pairs: &[(&str, &str)], key: AmazonS3ConfigKey) -> Result<Option<String>> {
    let variables = variables(pairs);
    let builder = settings::s3(&variables, &Limits::new(Scheme::S3, &variables)?)?;
    Ok(builder.get_config_value(&key))
}

#[test]
fn requests_carry_the_given_credentials() {
    let settings = [("S3_REGION", "north-9"), ("AWS_SESSION_TOKEN", "session")];
    let [s3, gs] = Fixture::of_each_scheme(&settings).map(|f| {
        f.write("x", b"").unwrap();
        f.server.requests().pop().unwrap()
    });
    assert!(s3.headers["authorization"].contains("Credential=test-key/"));
    assert!(s3.headers["authorization"].contains("/north-9/s3/"));
    assert_eq!(s3.headers["x-amz-security-token"], "session");
    assert_eq!(gs.headers["authorization"], "Bearer test-token");
}

#[test]
fn tensorflows_endpoint_comes_first_and_may_be_a_bare_host() {
    let endpoint = |pairs: &[_]| {
        s3_option(pairs, AmazonS3ConfigKey::S3Endpoint)
            .unwrap()
            .unwrap()
    };
    let (bare, aws) = (
        ("S3_ENDPOINT", "127.0.0.1:1"),
        ("AWS_ENDPOINT_URL_S3", "http://127.0.0.1:2/"),
    );
    assert_eq!(endpoint(&[bare, aws]), "https://127.0.0.1:1");
    assert_eq!(
        endpoint(&[bare, ("S3_USE_HTTPS", "0")]),
        "http://127.0.0.1:1"
    );
    assert_eq!(endpoint(&[("S3_ENDPOINT", ""), aws]), "http://127.0.0.1:2");
}

#[test]
fn a_scheme_can_be_left_to_the_host() {
    let offered = |list| Vec::from_iter(variables(&[("MILLRACE_STORE_SCHEMES", list)]).schemes());
    assert_eq!(offered("s3"), [Scheme::S3]);
    assert_eq!(offered("gs, s3"), Scheme::ALL);
    assert_eq!(offered(""), Scheme::ALL);
}

#[test]
fn each_scheme_reads_its_own_limits() {
    let given = variables(&[
        ("S3_REQUEST_TIMEOUT_MSEC", "1500"),
        ("GCS_READ_REQUEST_TIMEOUT_SECS", "7"),
        ("GCS_READ_CACHE_BLOCK_SIZE_MB", "2"),
        ("GCS_STAT_CACHE_MAX_ENTRIES", "9"),
    ]);
    let [s3, gs] = Scheme::ALL.map(|scheme| Limits::new(scheme, &given).unwrap());
    assert_eq!(
        (s3.request_timeout, s3.block_size),
        (Duration::from_millis(1500), 4 << 20)
    );
    assert_eq!(
        (gs.request_timeout, gs.block_size),
        (Duration::from_secs(7), 2 << 20)
    );
    assert_eq!((s3.cache_entries, gs.cache_entries), (16384, 9));
}

#[test]
fn a_setting_that_cannot_be_honoured_is_refused() {
    let no_pem = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    for (name, value, code, fragment) in [
        (
            "S3_ENDPOINT",
            "not an address",
            Code::InvalidArgument,
            "S3_ENDPOINT",
        ),
        (
            "S3_MULTI_PART_UPLOAD_CHUNK_SIZE",
            "100",
            Code::InvalidArgument,
            "from 5242880",
        ),
        (
            "MILLRACE_STORE_PARALLEL",
            "0",
            Code::InvalidArgument,
            "not '0'",
        ),
        (
            "AWS_CA_BUNDLE",
            no_pem,
            Code::InvalidArgument,
            "no certificate",
        ),
        (
            "AWS_PROFILE",
            "work",
            Code::Unauthenticated,
            "profiles are not read",
        ),
        (
            "AWS_EC2_METADATA_DISABLED",
            "true",
            Code::Unauthenticated,
            "no credentials",
        ),
    ] {
        let error = s3_option(&[(name, value)], AmazonS3ConfigKey::Region).unwrap_err();
        assert_eq!(error.code, code);
        assert!(error.message.contains(fragment), "{}", error.message);
    }
}
