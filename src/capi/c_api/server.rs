//! Servers, which run graphs and ops for other processes.

use std::ffi::{CString, c_char, c_void};

#[cfg(feature = "cluster")]
use millrace_cluster::Server;
use millrace_compute::host::ProcessBound;
use millrace_exec::fork::left_behind;
use millrace_kernels::registry;
use millrace_proto::decode;
use millrace_tensor::Result;

use crate::boundary::{copy_bytes, delete, guard, shared, to_c_string};
use crate::tf_status::TF_Status;
#[cfg(not(feature = "cluster"))]
use crate::without_cluster::Server;

/// One task of a cluster. Whoever reaches its port can run any graph, with this process's rights.
pub struct TF_Server {
    server: ProcessBound<Server>,
    target: CString,
}

impl TF_Server {
    fn get(&self) -> Result<&Server> {
        self.server.get().ok_or_else(|| left_behind("the server"))
    }
}

/// Makes a server from a serialised `ServerDef` and binds its port, or a free one for port 0. If the task's
/// address is a loopback one, it listens on loopback only. Free it with `TF_DeleteServer`. Returns NULL on
/// failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewServer(
    proto: *const c_void,
    proto_len: usize,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Server>> {
    guard(status, || {
        // SAFETY: the caller passes that many bytes.
        let encoded = unsafe { copy_bytes(proto, proto_len, "proto") }?;
        let server = Server::new(registry().clone(), &decode(encoded)?)?;
        let target = to_c_string(server.target());
        let server = ProcessBound::new(server);
        Ok(Box::new(TF_Server { server, target }))
    })
}

/// Starts to answer, on threads of the library's. A server that has been stopped cannot start again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ServerStart(server: *mut TF_Server, status: Option<&mut TF_Status>) {
    guard(status, || {
        // SAFETY: the caller passes a server or NULL.
        unsafe { shared(server, "server") }?.get()?.start()
    });
}

/// Frees the port, cuts the connections, cancels the server's runs and drops its variables. Any thread may
/// call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ServerStop(server: *mut TF_Server, status: Option<&mut TF_Status>) {
    guard(status, || {
        // SAFETY: the caller passes a server or NULL.
        unsafe { shared(server, "server") }?.get()?.stop();
        Ok(())
    });
}

/// Waits until the server is stopped. One that was never started is stopped at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ServerJoin(server: *mut TF_Server, status: Option<&mut TF_Status>) {
    guard(status, || {
        // SAFETY: the caller passes a server or NULL.
        unsafe { shared(server, "server") }?.get()?.join();
        Ok(())
    });
}

/// The target for `TF_SetTarget`, "grpc://host:port", which belongs to the server.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_ServerTarget(server: *mut TF_Server) -> *const c_char {
    // SAFETY: the caller passes a server or NULL.
    let server = unsafe { server.as_ref() };
    server.map_or(std::ptr::null(), |server| server.target.as_ptr())
}

/// Stops a server and frees it. No thread may still be in `TF_ServerJoin`. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteServer(server: Option<Box<TF_Server>>) {
    delete(server);
}
