//! `tensorflow/c/c_api_experimental.h`.

pub mod attr_builder;
pub mod checkpoint_reader;
pub mod collective;
pub mod config;
pub mod eager;
pub mod graph;
pub mod library;
pub mod named_queue;
pub mod shape_list;
pub mod xla;

use std::ffi::{c_char, c_int};
use std::net::{Ipv4Addr, TcpListener};

use millrace_tensor::{Result, error};

use crate::boundary::{c_str, guard};
use crate::tf_status::TF_Status;

/// Sets `status` to `TF_INTERNAL`, with a copy of the message.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_MakeInternalErrorStatus(
    status: Option<&mut TF_Status>,
    err_msg: *const c_char,
) {
    guard(status, || -> Result<()> {
        // SAFETY: the caller passes a string.
        let message = unsafe { c_str(err_msg, "err_msg") }?.to_string_lossy();
        Err(error!(Internal, "{message}"))
    });
}

/// Leaves its arguments as they are: the library needs no setting up, and has no flags.
#[unsafe(no_mangle)]
pub extern "C" fn TF_InitMain(
    _usage: *const c_char,
    _argc: *mut c_int,
    _argv: *mut *mut *mut c_char,
) {
}

/// A TCP port that was free on the loopback interface a moment ago, for tests. Despite the name, failure
/// returns 0.
#[unsafe(no_mangle)]
pub extern "C" fn TF_PickUnusedPortOrDie() -> c_int {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .and_then(|listener| listener.local_addr())
        .map_or(0, |address| address.port().into())
}
