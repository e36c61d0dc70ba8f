//! An untrusted model is confined where a name meets its file system, so no op may go round that.

use std::sync::Barrier;

use millrace_cluster::messages::Empty;
use millrace_cluster::rpc::{Method, Peer, block_on};
use millrace_exec::{Runtime, RuntimeOptions};
use millrace_fuzz::{Folder, Scratch, sandbox};

/// The ways to files, sockets and threads that no confinement sees.
const UNCONFINED: [&str; 13] = [
    "std::fs",
    "fs::",
    "std::net",
    "net::",
    "process::Command",
    "thread::spawn",
    "thread::scope",
    "thread::Builder",
    "libc::",
    "rustix::",
    "Successor",
    "create_temporary_file",
    "local_path",
];

fn unconfined(source: &str) -> Vec<&'static str> {
    let shipped = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let is_used = |way: &&str| {
        let starts_word = |at: usize| {
            !shipped[..at].ends_with(|last: char| last.is_alphanumeric() || last == '_')
        };
        shipped.match_indices(*way).any(|(at, _)| starts_word(at))
    };
    UNCONFINED.into_iter().filter(is_used).collect()
}

#[test]
fn no_kernel_reaches_the_system_by_itself() {
    assert_eq!(unconfined("use std::{env, fs}; fs::read(name)"), ["fs::"]);
    let mut files = Folder::of_repository("src/kernels").files;
    files.retain(|name, _| name.ends_with(".rs") && !name.contains("tests"));
    assert!(files.len() > 100);
    for (name, source) in files {
        assert_eq!(
            unconfined(str::from_utf8(&source).unwrap()),
            [""; 0],
            "{name}"
        );
    }
}

#[test]
fn the_threads_that_help_a_kernel_are_confined() {
    let runtime = Runtime::new(
        millrace_kernels::registry().clone(),
        RuntimeOptions::from_environment(2),
    );
    let runtime = runtime.confined_to(Some(Default::default()));
    let (scratch, both) = (Scratch::default(), Barrier::new(2));
    runtime.pool().run(2, |_, lane| {
        both.wait();
        // The first lane is the caller, which is not within a kernel here.
        assert_eq!(millrace_files::exists(scratch.name()).is_ok(), lane == 0);
    });
}

#[test]
fn nothing_in_the_sandbox_can_connect() {
    sandbox();
    let own = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    own.set_nonblocking(true).unwrap();
    let peer = Peer::at(&own.local_addr().unwrap().to_string()).unwrap();
    let refusal = block_on(peer.call(Method::<Empty, Empty>::new("/any"), &Empty {})).unwrap_err();
    assert!(refusal.message().contains("untrusted"), "{refusal}");
    assert!(own.accept().is_err());
}
