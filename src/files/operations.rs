//! The operations on names, each sent to the file system of the name's scheme.

use millrace_tensor::{Code, Result, bail};

use crate::registry::{shared_system, system_of, system_to_read};
use crate::{Stat, Undeleted, Writer, confinement, defaults, shown};

/// Makes an empty file in place of any old one. Unlike a [`crate::NewFile`], it may be seen while it
/// is written.
pub fn create(name: impl AsRef<[u8]>) -> Result<Box<dyn Writer>> {
    system_of(name.as_ref())?.create(name.as_ref())
}

/// Opens a file at its end, and creates it if it is not there.
pub fn open_to_append(name: impl AsRef<[u8]>) -> Result<Box<dyn Writer>> {
    system_of(name.as_ref())?.open_to_append(name.as_ref())
}

/// Whether a file of this name would appear, whole, only when it is closed, as in an object store.
/// Renaming there is copying, so a temporary name only costs time. The name's folder must exist.
pub fn publishes_on_close(name: impl AsRef<[u8]>) -> Result<bool> {
    system_of(name.as_ref())?.publishes_on_close(name.as_ref())
}

/// Describes a file or folder. Links are followed.
pub fn stat(name: impl AsRef<[u8]>) -> Result<Stat> {
    system_to_read(name.as_ref())?.stat(name.as_ref())
}

/// Whether there is a file or folder of this name.
pub fn exists(name: impl AsRef<[u8]>) -> Result<bool> {
    let found = system_to_read(name.as_ref())?.find(name.as_ref());
    false_if_absent(found.map(|()| true))
}

/// Whether there is a folder of this name.
pub fn is_folder(name: impl AsRef<[u8]>) -> Result<bool> {
    false_if_absent(system_to_read(name.as_ref())?.is_folder(name.as_ref()))
}

/// A name that leads through a file is absent too.
fn false_if_absent(answer: Result<bool>) -> Result<bool> {
    answer.or_else(|error| match error.code() {
        Code::NotFound | Code::FailedPrecondition => Ok(false),
        _ => Err(error),
    })
}

/// What a folder holds, sorted and without the folder's name in front.
pub fn list(folder: impl AsRef<[u8]>) -> Result<Vec<Vec<u8>>> {
    system_to_read(folder.as_ref())?
        .list(folder.as_ref())
        .map(sorted)
}

/// The names that match `pattern`, sorted. `*`, `?` and `[...]` never match a slash, and `\`
/// escapes the next byte. Folders that cannot be read are passed over.
pub fn matching(pattern: &[u8]) -> Result<Vec<Vec<u8>>> {
    let system = system_to_read(pattern)?;
    match confinement::current() {
        // Our own search has each folder checked, and a plugin's might take `.*` for `..`.
        Some(_) => defaults::matching(pattern),
        None => system.matching(pattern),
    }
    .map(sorted)
}

fn sorted(mut names: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    names.sort_unstable();
    names.dedup();
    names
}

/// Makes a folder, whose name must be free, in one that exists.
pub fn create_folder(name: impl AsRef<[u8]>) -> Result<()> {
    system_of(name.as_ref())?.create_folder(name.as_ref())
}

/// Makes a folder and its parents, unless they are there.
pub fn create_folders(name: impl AsRef<[u8]>) -> Result<()> {
    system_of(name.as_ref())?.create_folders(name.as_ref())
}

/// Deletes a file or a link.
pub fn delete_file(name: impl AsRef<[u8]>) -> Result<()> {
    system_of(name.as_ref())?.delete_file(name.as_ref())
}

/// Deletes an empty folder.
pub fn delete_folder(name: impl AsRef<[u8]>) -> Result<()> {
    system_of(name.as_ref())?.delete_folder(name.as_ref())
}

/// Deletes a file, or a folder and all in it. It goes on past what it cannot delete, and deletes a
/// link, never what the link leads to.
pub fn delete_tree(root: impl AsRef<[u8]>) -> Result<(), Undeleted> {
    system_of(root.as_ref())?.delete_tree(root.as_ref())
}

/// Renames a file within one file system, in place of any old one. The built-in file systems do it in
/// one step, and also rename a folder if the new name is free or an empty folder's.
pub fn rename(from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) -> Result<()> {
    let (from, to) = (from.as_ref(), to.as_ref());
    match shared_system(from, to)? {
        Some(system) => system.rename(from, to),
        None => apart(from, to),
    }
}

/// Swaps two files or folders that exist, in one step. It is `Unimplemented` where that cannot be
/// done: in plugins, and on some local volumes, such as NFS.
pub fn exchange(first: impl AsRef<[u8]>, second: impl AsRef<[u8]>) -> Result<()> {
    let (first, second) = (first.as_ref(), second.as_ref());
    match shared_system(first, second)? {
        Some(system) => system.exchange(first, second),
        None => apart(first, second),
    }
}

fn apart(from: &[u8], to: &[u8]) -> Result<()> {
    let (from, to) = (shown(from), shown(to));
    bail!(
        Unimplemented,
        "{from} cannot be renamed to {to}, which is on another file system"
    )
}

/// Copies a file, also to another file system. The copy appears only once it is complete.
pub fn copy(from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) -> Result<()> {
    let (from, to) = (from.as_ref(), to.as_ref());
    match shared_system(from, to)? {
        Some(system) => system.copy(from, to),
        None => defaults::copy(from, to),
    }
}

/// `capi-tests/file_systems.c` tests the rest, on every file system.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::{read, write};

    #[test]
    fn folders_are_renamed_and_exchanged_whole() {
        let folder = tempfile::tempdir().unwrap();
        for root in [folder.path().to_str().unwrap(), "ram://moves"] {
            let at = |name: &str| format!("{root}/{name}");
            for name in ["a/inner/1", "b/2", "a.txt"] {
                write(at(name), name.as_bytes()).unwrap();
            }
            let refusal = |from, to| rename(at(from), at(to)).unwrap_err().code();
            assert_eq!(refusal("a", "b"), Code::FailedPrecondition);
            assert_eq!(refusal("a", "a.txt"), Code::FailedPrecondition);
            assert_eq!(refusal("a", "a/inner/a"), Code::InvalidArgument);
            assert_eq!(
                exchange(at("a"), at("c")).unwrap_err().code(),
                Code::NotFound
            );

            exchange(at("a"), at("b")).unwrap();
            rename(at("b"), at("c")).unwrap();
            assert_eq!(list(root).unwrap(), [&b"a"[..], b"a.txt", b"c"]);
            assert_eq!(list(at("a")).unwrap(), [b"2"]);
            assert_eq!(read(at("c/inner/1")).unwrap(), b"a/inner/1");
        }
    }

    #[test]
    fn only_a_copy_crosses_file_systems() {
        let folder = tempfile::tempdir().unwrap();
        let local = format!("{}/copy", folder.path().display());
        let contents = Vec::from_iter((0..=250).cycle().take((8 << 20) + 3));
        write("ram://crossing", &contents).unwrap();
        let refused = rename("ram://crossing", &local).unwrap_err();
        assert_eq!(refused.code(), Code::Unimplemented);
        copy("ram://crossing", &local).unwrap();
        rename(&local, format!("file://{local}2")).unwrap();
        assert!(read(local + "2").unwrap() == contents);
    }
}
