//! What the environment says about clusters. It is read for each new server and peer.

use std::time::Duration;
use std::{env, fs};

use millrace_tensor::{Result, bail, error};
use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};

const TLS_FILES: [&str; 3] = ["MILLRACE_TLS_CERT", "MILLRACE_TLS_KEY", "MILLRACE_TLS_CA"];

/// The limits and credentials of one end of a connection.
#[derive(Clone, PartialEq)]
pub struct Settings {
    /// How long a peer may be silent before it counts as lost.
    pub peer_timeout: Duration,
    /// How long to wait for a task that has not started yet.
    pub startup_timeout: Duration,
    /// The size of the largest message that is accepted.
    pub message_limit: usize,
    /// The contents of [`TLS_FILES`].
    tls: Option<[Vec<u8>; 3]>,
}

impl Settings {
    /// Reads the variables. One that makes no sense is an error, never a reason for the default.
    pub fn from_environment() -> Result<Self> {
        let milliseconds = |name, default| number(name, default).map(Duration::from_millis);
        Ok(Self {
            peer_timeout: milliseconds("MILLRACE_PEER_TIMEOUT_MS", 30_000)?,
            startup_timeout: milliseconds("MILLRACE_STARTUP_TIMEOUT_MS", 60_000)?,
            message_limit: number("MILLRACE_MAX_MESSAGE_BYTES", i32::MAX)? as usize,
            tls: tls_files()?,
        })
    }

    fn credentials(&self) -> Option<(Identity, Certificate)> {
        let [certificate, key, authority] = self.tls.as_ref()?;
        let identity = Identity::from_pem(certificate, key);
        Some((identity, Certificate::from_pem(authority)))
    }

    pub(crate) fn server_tls(&self) -> Option<ServerTlsConfig> {
        let (identity, authority) = self.credentials()?;
        let config = ServerTlsConfig::new().timeout(self.peer_timeout);
        Some(config.identity(identity).client_ca_root(authority))
    }

    pub(crate) fn client_tls(&self, host: &str) -> Option<ClientTlsConfig> {
        let (identity, authority) = self.credentials()?;
        let config = ClientTlsConfig::new().timeout(self.peer_timeout);
        let config = config.domain_name(host).identity(identity);
        Some(config.ca_certificate(authority))
    }
}

fn number(name: &str, default: i32) -> Result<u64> {
    let Some(text) = env::var_os(name) else {
        return Ok(default as u64);
    };
    match text.to_str().and_then(|text| text.parse::<i32>().ok()) {
        Some(number @ 1..) => Ok(number as u64),
        _ => bail!(
            InvalidArgument,
            "{name} must be a number from 1 to {}, but is {text:?}",
            i32::MAX
        ),
    }
}

fn tls_files() -> Result<Option<[Vec<u8>; 3]>> {
    if TLS_FILES.iter().all(|name| env::var_os(name).is_none()) {
        return Ok(None);
    }
    let [certificate, key, authority] = TLS_FILES.map(|name| {
        let Some(path) = env::var_os(name) else {
            let all = TLS_FILES.join(", ");
            bail!(InvalidArgument, "TLS needs all of {all}; {name} is not set");
        };
        fs::read(&path)
            .map_err(|cause| error!(InvalidArgument, "cannot read {name}, {path:?}: {cause}"))
    });
    Ok(Some([certificate?, key?, authority?]))
}
