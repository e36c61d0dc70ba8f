//! Taking names apart and putting them together.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};

/// A name as text, for messages.
pub fn shown(name: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(name)
}

/// The name of `child` in `folder`, with one slash between them.
pub fn join(folder: impl AsRef<[u8]>, child: impl AsRef<[u8]>) -> Vec<u8> {
    let (folder, child) = (folder.as_ref(), child.as_ref());
    if folder.is_empty() {
        return child.to_vec();
    }
    let folder = folder.strip_suffix(b"/").unwrap_or(folder);
    [folder, b"/", child.strip_prefix(b"/").unwrap_or(child)].concat()
}

fn in_scheme(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'.'
}

/// Whether a URI can start with this.
pub(crate) fn is_scheme(text: &[u8]) -> bool {
    text.first().is_some_and(u8::is_ascii_alphabetic) && text.iter().all(in_scheme)
}

/// A URI's scheme and what follows its `://`. A plain path has the empty scheme.
pub fn split_scheme(name: &[u8]) -> (&[u8], &[u8]) {
    let (scheme, rest) = name.split_at(name.iter().take_while(|byte| in_scheme(byte)).count());
    match rest.strip_prefix(b"://") {
        Some(location) if is_scheme(scheme) => (scheme, location),
        _ => (b"", name),
    }
}

/// What follows a URI's host, or all of a plain path.
pub fn path(name: &[u8]) -> &[u8] {
    match split_scheme(name) {
        (b"", path) => path,
        (_, location) => &location[location.iter().take_while(|&&byte| byte != b'/').count()..],
    }
}

/// The name without the slashes at its end, except those of a root.
pub fn trimmed(name: &[u8]) -> &[u8] {
    let location = split_scheme(name).1;
    let slashes = location.iter().skip(1).rev().take_while(|&&b| b == b'/');
    &name[..name.len() - slashes.count()]
}

/// The folder that holds `name`, if the name gives one.
pub fn parent(name: &[u8]) -> Option<&[u8]> {
    let name = trimmed(name);
    let location = split_scheme(name).1;
    let slash = location.iter().rposition(|&byte| byte == b'/')?;
    let start = name.len() - location.len();
    (location != b"/").then(|| trimmed(&name[..=start + slash]))
}

/// A path without doubled slashes or `.`, in which each `..` has taken away the part before it.
pub fn clean(path: &[u8]) -> Vec<u8> {
    let is_absolute = path.starts_with(b"/");
    let mut parts: Vec<&[u8]> = Vec::new();
    for part in path.split(|&byte| byte == b'/') {
        match part {
            b"" | b"." => {}
            b".." if parts.last().is_some_and(|&last| last != b"..") => _ = parts.pop(),
            b".." if is_absolute => {}
            _ => parts.push(part),
        }
    }
    match (is_absolute, parts.join(&b'/')) {
        (true, joined) => [b"/", &joined[..]].concat(),
        (false, joined) if joined.is_empty() => b".".to_vec(),
        (false, joined) => joined,
    }
}

/// Whether a part of `path` is `..`, where a backslash ends a part too.
pub fn climbs(path: &[u8]) -> bool {
    (path.split(|byte| b"/\\".contains(byte))).any(|part| part == b"..")
}

/// Text that no other thread, process or machine is likely ever to get.
pub fn unique() -> String {
    let random = RandomState::new().hash_one(std::time::SystemTime::now());
    format!("millrace-{}-{random:016x}", std::process::id())
}

/// An unused name in the same folder as `name`.
pub fn temporary_beside(name: &[u8]) -> Vec<u8> {
    let name = trimmed(name);
    let folder = name.iter().rposition(|&byte| byte == b'/');
    let folder = &name[..folder.map_or(0, |slash| slash + 1)];
    [folder, format!(".{}.tmp", unique()).as_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joins_with_one_slash() {
        assert_eq!(join("a/", "/b"), b"a/b");
        assert_eq!(join("/", "b"), b"/b");
        assert_eq!(join("", "b"), b"b");
        assert_eq!(join("ram://", "b"), b"ram://b");
    }

    #[test]
    fn finds_parents() {
        for (name, expected) in [
            ("a", None),
            ("/", None),
            ("/a", Some("/")),
            ("a//b//", Some("a")),
            ("s3://bucket/", None),
            ("s3://bucket/a", Some("s3://bucket")),
            ("file:///", None),
            ("file:///a", Some("file:///")),
        ] {
            assert_eq!(
                parent(name.as_bytes()),
                expected.map(str::as_bytes),
                "{name}"
            );
        }
    }

    #[test]
    fn cleans_paths() {
        for (path, expected) in [
            ("", "."),
            ("a/..", "."),
            ("/../a//./b/", "/a/b"),
            ("../../a/b/../c", "../../a/c"),
        ] {
            assert_eq!(shown(&clean(path.as_bytes())), expected);
        }
    }
}
