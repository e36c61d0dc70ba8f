//! Both schemes against a mock. The variables are never the process's own, and always give a
//! loopback endpoint and static keys. `capi-tests/object_store` has the tests with a real server.

mod cache;
mod folders;
mod mock;
mod settings;
mod transfers;
mod uris;

use crate::error::{Code, Result};
use crate::file_system::FileSystem;
use crate::settings::Variables;
use crate::uri::Scheme;
use mock::Mock;

fn variables(pairs: &[(&str, &str)]) -> Variables {
    let owned = |&(name, value): &(&str, &str)| (name.to_owned(), value.to_owned());
    pairs.iter().map(owned).collect()
}

struct Fixture {
    scheme: Scheme,
    server: Mock,
    system: FileSystem,
}

impl Fixture {
    fn new(scheme: Scheme, settings: &[(&str, &str)]) -> Self {
        let server = Mock::start();
        let fixed = [
            ("AWS_ENDPOINT_URL", server.endpoint.as_str()),
            ("AWS_ACCESS_KEY_ID", "test-key"),
            ("AWS_SECRET_ACCESS_KEY", "test-secret"),
            ("STORAGE_EMULATOR_HOST", &server.endpoint),
            ("GOOGLE_BEARER_TOKEN", "test-token"),
        ];
        let all = variables(&[settings, &fixed].concat());
        Self {
            scheme,
            server,
            system: FileSystem::new(move || all.clone()),
        }
    }

    fn of_each_scheme(settings: &[(&str, &str)]) -> [Self; 2] {
        Scheme::ALL.map(|scheme| Self::new(scheme, settings))
    }

    fn uri(&self, key: &str) -> String {
        format!("{}://b/{key}", self.scheme.name())
    }

    fn write(&self, key: &str, contents: &[u8]) -> Result<()> {
        let mut writer = self.system.create(&self.uri(key))?;
        writer.append(contents)?;
        writer.publish()
    }

    fn read(&self, key: &str) -> Result<Vec<u8>> {
        self.system.open(&self.uri(key))?.read_all()
    }

    fn children(&self, key: &str) -> Vec<String> {
        let listing = self.system.children(&self.uri(key)).unwrap();
        listing.keys().cloned().collect()
    }

    /// Stores an object as another client would.
    fn plant(&self, key: &str, contents: &[u8]) {
        (self.server.state().objects).insert(format!("b/{key}"), contents.to_vec());
    }

    fn keys(&self) -> Vec<String> {
        self.server.state().objects.keys().cloned().collect()
    }
}

fn code<T>(result: Result<T>) -> Option<Code> {
    result.err().map(|error| error.code)
}

/// Bytes that differ from those at any block's distance.
fn pattern(length: usize) -> Vec<u8> {
    let mut bytes = Vec::from_iter(0..251).repeat(length / 251 + 1);
    bytes.truncate(length);
    bytes
}
