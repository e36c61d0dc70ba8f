//! The leader's keys and values. Keys are paths, so that a directory can be listed or deleted.

use std::collections::BTreeMap;

use bytes::Bytes;
use millrace_tensor::{Result, bail, error};
use tokio::sync::watch;

/// The values, by their keys without needless slashes.
#[derive(Default)]
pub(super) struct Store(watch::Sender<BTreeMap<Vec<u8>, Bytes>>);

fn normal(key: &[u8]) -> Vec<u8> {
    let parts = key
        .split(|&byte| byte == b'/')
        .filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join(&b'/')
}

fn is_inside(key: &[u8], directory: &[u8]) -> bool {
    (key.strip_prefix(directory)).is_some_and(|rest| rest.starts_with(b"/"))
}

impl Store {
    pub(super) fn insert(&self, key: &[u8], value: &[u8], may_replace: bool) -> Result<()> {
        // A view would keep the whole of the connection's buffer.
        let (key, value) = (normal(key), millrace_proto::try_copy(value)?);
        let is_inserted = self.0.send_if_modified(|values| {
            let is_free = may_replace || !values.contains_key(&key);
            is_free.then(|| values.insert(key.clone(), value));
            is_free
        });
        if !is_inserted {
            bail!(
                AlreadyExists,
                "Config key {} already exists.",
                key.escape_ascii()
            );
        }
        Ok(())
    }

    pub(super) fn find(&self, key: &[u8]) -> Result<Bytes> {
        (self.0.borrow().get(&normal(key)).cloned())
            .ok_or_else(|| error!(NotFound, "Config key {} not found.", key.escape_ascii()))
    }

    /// Waits until the key has a value.
    pub(super) async fn get(&self, key: &[u8]) -> Bytes {
        let mut changes = self.0.subscribe();
        loop {
            if let Ok(value) = self.find(key) {
                return value;
            }
            // The sender is `self`, so this cannot fail.
            _ = changes.changed().await;
        }
    }

    /// Adds to a decimal number, which starts as 0.
    pub(super) fn increment(&self, key: &[u8], increment: i64) -> Result<Bytes> {
        let mut sum = None;
        self.0.send_modify(|values| {
            let value = values.entry(normal(key)).or_insert("0".into());
            let number = str::from_utf8(value)
                .ok()
                .and_then(|text| text.parse::<i64>().ok());
            if let Some(number) = number.and_then(|number| number.checked_add(increment)) {
                *value = number.to_string().into();
                sum = Some(value.clone());
            }
        });
        sum.ok_or_else(|| {
            let key = key.escape_ascii();
            error!(
                FailedPrecondition,
                "{increment} cannot be added to the value of {key}"
            )
        })
    }

    pub(super) fn list(&self, directory: &[u8]) -> Vec<(Bytes, Bytes)> {
        let (directory, values) = (normal(directory), self.0.borrow());
        (values.iter().filter(|(key, _)| is_inside(key, &directory)))
            .map(|(key, value)| (key.clone().into(), value.clone()))
            .collect()
    }

    /// Deletes a key, and all that is inside it.
    pub(super) fn delete(&self, key: &[u8]) {
        let key = normal(key);
        (self.0).send_modify(|values| values.retain(|own, _| *own != key && !is_inside(own, &key)));
    }
}

#[cfg(test)]
mod tests {
    use millrace_tensor::Code;

    use super::*;

    #[test]
    fn directories_hold_whole_path_parts() {
        let store = Store::default();
        for key in ["/a//b/", "a/c/d", "ab", "a"] {
            store.insert(key.as_bytes(), b"1", false).unwrap();
        }
        let keys: Vec<_> = store.list(b"a/").into_iter().map(|(key, _)| key).collect();
        assert_eq!(keys, ["a/b", "a/c/d"]);
        store.delete(b"a");
        assert_eq!(store.find(b"a/b").unwrap_err().code(), Code::NotFound);
        assert_eq!(store.find(b"ab").unwrap(), "1");
    }

    #[test]
    fn only_numbers_are_incremented() {
        let store = Store::default();
        assert_eq!(store.increment(b"n", 5).unwrap(), "5");
        assert_eq!(store.increment(b"n", -7).unwrap(), "-2");
        assert!(store.increment(b"n", i64::MIN).is_err());
        store.insert(b"n", b"five", true).unwrap();
        assert!(store.increment(b"n", 1).is_err());
    }
}
