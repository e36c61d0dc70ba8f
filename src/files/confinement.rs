//! Keeping an untrusted model to its folders.
//!
//! Every name passes [`check`] on its way to a file system, so code that runs under a
//! [`Confinement`] need know nothing of it.

use std::cell::RefCell;
use std::io::ErrorKind;
use std::mem::ManuallyDrop;
use std::path::{self, Component, Path};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use millrace_compute::host::os::fs::PATH_LIMIT;
use millrace_tensor::{Result, bail, ensure};

use crate::name::{climbs, trimmed};
use crate::{io_error, local_path, shown};

/// What may be done with a file.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Access {
    /// Reading, listing and asking whether it is there.
    Read,
    /// Also writing, renaming and deleting.
    Write,
}

/// The folders that an untrusted model may use, with all that is below them.
#[derive(Clone, Debug, Default)]
pub struct Confinement(Vec<(Vec<u8>, Access)>);

/// How far a session or context trusts its models.
#[derive(Clone, Debug, Default)]
pub struct Trust {
    /// Whether they are confined even if the process trusts others.
    pub is_withheld: bool,
    /// What they may use if they are.
    pub folders: Confinement,
}

static DISTRUSTS_ALL: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Without a destructor, so that it still answers while its thread ends.
    static CURRENT: ManuallyDrop<RefCell<Option<Arc<Confinement>>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
}

impl Trust {
    /// Does what `MILLRACE_UNTRUSTED=1` does, for the life of the process.
    pub fn withhold_from_all() {
        DISTRUSTS_ALL.store(true, Relaxed);
    }

    /// Whether no model in the process is trusted. A value that makes no sense counts as yes.
    pub fn is_withheld_from_all() -> bool {
        let variable = std::env::var_os("MILLRACE_UNTRUSTED");
        DISTRUSTS_ALL.load(Relaxed)
            || variable.is_some_and(|value| value != "0" && !value.is_empty())
    }

    /// What the models are kept to, unless they are trusted.
    pub fn confinement(&self) -> Option<Arc<Confinement>> {
        (self.is_withheld || Self::is_withheld_from_all()).then(|| Arc::new(self.folders.clone()))
    }
}

impl Confinement {
    /// Adds a folder. A relative name is taken from the working directory as it is now.
    pub fn allow(&mut self, folder: &[u8], access: Access) -> Result<()> {
        ensure!(!folder.is_empty(), "the folder's name is empty");
        let folder = match local_path(folder).map(path::absolute) {
            Some(path) => (path.map_err(|error| io_error(shown(folder), &error))?)
                .into_os_string()
                .into_encoded_bytes(),
            None => trimmed(folder).to_vec(),
        };
        self.0.push((folder, access));
        Ok(())
    }

    /// Confines this thread until the result is dropped.
    pub fn enter(self: &Arc<Self>) -> Confined {
        Confined(CURRENT.with(|current| current.replace(Some(self.clone()))))
    }

    fn allows(&self, name: &[u8], access: Access) -> bool {
        let holds = |folder: &[u8]| match (local_path(folder), local_path(name)) {
            (Some(folder), Some(name)) => holds_locally(folder, name).unwrap_or(false),
            (None, None) => holds_by_name(folder, name),
            _ => false,
        };
        (self.0.iter()).any(|(folder, most)| access <= *most && holds(folder))
    }
}

/// Gives a thread back the confinement that it had.
#[must_use]
pub struct Confined(Option<Arc<Confinement>>);

impl Drop for Confined {
    fn drop(&mut self) {
        CURRENT.with(|current| current.replace(self.0.take()));
    }
}

pub(crate) fn current() -> Option<Arc<Confinement>> {
    CURRENT.with(|current| current.borrow().clone())
}

/// Fails if this thread is confined to other names. The message does not depend on what is there.
pub(crate) fn check(name: &[u8], access: Access) -> Result<()> {
    if current().is_some_and(|confinement| !confinement.allows(name, access)) {
        let verb = if access == Access::Read {
            "read"
        } else {
            "write"
        };
        bail!(
            PermissionDenied,
            "an untrusted model may not {verb} '{}', which is not within a folder that it was given to {verb}",
            shown(name)
        );
    }
    Ok(())
}

/// The name must lead down from the folder as it is spelled, and still with its links followed.
fn holds_locally(folder: &Path, name: &Path) -> Option<bool> {
    let (real_folder, name) = (folder.canonicalize().ok()?, path::absolute(name).ok()?);
    let rest = (name
        .strip_prefix(folder)
        .or(name.strip_prefix(&real_folder)))
    .ok()?;
    if name.as_os_str().len() >= PATH_LIMIT
        || rest.components().any(|part| part == Component::ParentDir)
    {
        return Some(false);
    }
    // With two, a few links would give a tree more names than a search could ever list.
    let below = name.ancestors().take(rest.components().count());
    if below
        .filter(|place| place.is_symlink() && place.is_dir())
        .nth(1)
        .is_some()
    {
        return Some(false);
    }
    for place in name.ancestors() {
        match place.symlink_metadata().map_err(|error| error.kind()) {
            // This fails for a link to nothing, through which a file could be made anywhere.
            Ok(_) => return Some(place.canonicalize().ok()?.starts_with(real_folder)),
            Err(ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(_) => break,
        }
    }
    None
}

/// Other file systems show no links. They may take a backslash for a slash, or decode `%2e`.
fn holds_by_name(folder: &[u8], name: &[u8]) -> bool {
    let Some(rest) = name.strip_prefix(folder) else {
        return false;
    };
    let is_escape = |three: &[u8]| {
        [b"%2e", b"%2f", b"%5c", b"%25"]
            .iter()
            .any(|escape| three.eq_ignore_ascii_case(*escape))
    };
    (rest.is_empty() || rest.starts_with(b"/") || folder.ends_with(b"/"))
        && !climbs(rest)
        && !rest.windows(3).any(is_escape)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_that_loop_do_not_multiply_the_names() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| format!("{}/{name}", folder.path().display());
        crate::write(at("words"), b"mill").unwrap();
        for (link, target) in [("a", "."), ("b", "."), ("alias", "words")] {
            std::os::unix::fs::symlink(target, at(link)).unwrap();
        }
        assert!(crate::read(at("a/b/words")).is_ok());

        let mut confinement = Confinement::default();
        confinement.allow(at("").as_bytes(), Access::Read).unwrap();
        let _confined = Arc::new(confinement).enter();
        assert_eq!(crate::read(at("a/alias")).unwrap(), b"mill");
        let refusal = crate::read(at("a/b/words")).unwrap_err();
        assert_eq!(refusal.code(), millrace_tensor::Code::PermissionDenied);
        let count = |pattern: &str| crate::matching(at(pattern).as_bytes()).unwrap().len();
        assert_eq!(count("*/words"), 2);
        assert_eq!(count(&("*/".repeat(40) + "words")), 0);
    }

    /// `capi-tests/untrusted.c` has the other local names.
    #[test]
    fn a_uri_must_lead_down_from_its_folder() {
        let mut confinement = Confinement::default();
        confinement
            .allow(b"s3://bucket/model/", Access::Read)
            .unwrap();
        for (name, is_allowed) in [
            ("s3://bucket/model", true),
            ("s3://bucket/model/assets/a..b 100%", true),
            ("s3://bucket/model2", false),
            ("s3://bucket/model/../model/a", false),
            ("s3://bucket/model/a\\..\\..\\b", false),
            ("s3://bucket/model/%2E%2E/b", false),
            ("s3://bucket", false),
            ("gs://bucket/model/a", false),
            ("/bucket/model/a", false),
        ] {
            let allows = |access| confinement.allows(name.as_bytes(), access);
            assert_eq!(allows(Access::Read), is_allowed, "{name}");
            assert!(!allows(Access::Write), "{name}");
        }
    }
}
