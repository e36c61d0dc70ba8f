//! What only Unix has stays in one module, so that a port need write nothing else again.

use std::fs;

use millrace_fuzz::{Folder, in_repository};

const OS_MODULE: &str = "src/compute/host/os/";

/// The first is not shipped, and the second is a workspace of its own.
const EXEMPT_FOLDERS: [&str; 2] = ["fuzz", "object_store"];

const UNIX_ONLY: [&str; 11] = [
    "std::os::",
    "os::unix",
    "os::linux",
    "os::fd",
    "rustix::",
    // It is an `errno` value only on Unix.
    "raw_os_error",
    "\"/dev/",
    "\"/etc/",
    "\"/proc/",
    "\"/sys/",
    "\"/tmp",
];

/// What is used of `libc` and every system has.
const PLAIN_C: [&str; 4] = ["calloc", "free", "malloc", "strdup"];

fn unix_only(source: &str) -> Vec<String> {
    let shipped = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let named = UNIX_ONLY.into_iter().filter(|way| shipped.contains(way));
    let is_boundary = |letter: char| !letter.is_alphanumeric() && letter != '_';
    let of_libc = (shipped.split("libc::").skip(1))
        .filter_map(|rest| rest.split(is_boundary).next())
        .filter(|item| !PLAIN_C.contains(item))
        .map(|item| format!("libc::{item}"));
    named.map(String::from).chain(of_libc).collect()
}

/// The name and text of each file of Rust that is not a test's.
fn shipped_sources() -> Vec<(String, String)> {
    let mut sources = Vec::new();
    for entry in fs::read_dir(in_repository("src")).unwrap() {
        let entry = entry.unwrap();
        let folder = entry.file_name().into_string().unwrap();
        if !entry.path().is_dir() || EXEMPT_FOLDERS.contains(&&*folder) {
            continue;
        }
        for (name, text) in Folder::of_repository(&format!("src/{folder}")).files {
            let is_test = |part| matches!(part, "tests" | "tests.rs" | "testing");
            if name.ends_with(".rs") && !name.split('/').any(is_test) {
                let text = String::from_utf8(text.into()).unwrap();
                sources.push((format!("src/{folder}/{name}"), text));
            }
        }
    }
    sources
}

#[test]
fn only_one_module_names_what_only_unix_has() {
    let (inside, outside): (Vec<_>, Vec<_>) =
        (shipped_sources().into_iter()).partition(|(name, _)| name.starts_with(OS_MODULE));
    assert!(inside.iter().any(|(_, text)| !unix_only(text).is_empty()));
    assert!(outside.len() > 300);
    for (name, text) in outside {
        let allowed: &[&str] = match &*name {
            // A hint that other systems go without. Its crate may not use the module's.
            "src/tensor/buffer/memory.rs" => &["libc::madvise", "libc::MADV_HUGEPAGE"],
            _ => &[],
        };
        assert_eq!(
            unix_only(&text),
            allowed,
            "{name} must leave this to {OS_MODULE}"
        );
    }
}

#[test]
fn what_only_unix_has_is_found() {
    for (planted, found) in [
        ("use std::os::{fd, unix};", "std::os::"),
        ("use libloading::os::unix::Library;", "os::unix"),
        ("rustix::fs::sync()", "rustix::"),
        ("read(b\"/sys/fs/cgroup/cpu.max\")", "\"/sys/"),
        ("libc::free(libc::strndup(name, 1))", "libc::strndup"),
        ("use libc::{EDQUOT, free};", "libc::"),
    ] {
        assert_eq!(unix_only(planted), [found]);
    }
    assert!(unix_only("libc::malloc(1); place(\"/device:CPU:0\")").is_empty());
    assert!(unix_only("#[cfg(test)]\nmod tests { libc::fork() }").is_empty());
}
