//! The operating system's errors under TensorFlow's codes.

use std::fmt::Display;
use std::io;

use millrace_compute::host::os::errno;
use millrace_tensor::{Code, Error};

/// An error that says `context`, usually a file's name, and then the system's text.
pub fn io_error(context: impl Display, error: &io::Error) -> Error {
    let code = match (errno::of(error), error.kind()) {
        (Some(number), _) => code_of(number),
        (None, io::ErrorKind::UnexpectedEof) => Code::OutOfRange,
        (None, io::ErrorKind::InvalidInput) => Code::InvalidArgument,
        (None, _) => Code::Unknown,
    };
    Error::new(code, format!("{context}; {error}"))
}

fn code_of(number: i32) -> Code {
    use errno::*;
    match number {
        ECANCELED => Code::Cancelled,
        E2BIG | EDESTADDRREQ | EDOM | EFAULT | EILSEQ | EINVAL | ENAMETOOLONG | ENOPROTOOPT
        | ENOSTR | ENOTSOCK | ENOTTY | EPROTOTYPE | ESPIPE => Code::InvalidArgument,
        ETIME | ETIMEDOUT => Code::DeadlineExceeded,
        ENODEV | ENOENT | ENXIO | ESRCH => Code::NotFound,
        EADDRNOTAVAIL | EALREADY | EEXIST => Code::AlreadyExists,
        EACCES | EPERM | EROFS => Code::PermissionDenied,
        EDQUOT | EMFILE | EMLINK | ENFILE | ENOBUFS | ENODATA | ENOMEM | ENOSPC | ENOSR
        | EUSERS => Code::ResourceExhausted,
        EADDRINUSE | EBADF | EBUSY | ECHILD | EISCONN | EISDIR | ENOTBLK | ENOTCONN | ENOTDIR
        | ENOTEMPTY | EPIPE | ESHUTDOWN | ETXTBSY => Code::FailedPrecondition,
        EDEADLK | ESTALE => Code::Aborted,
        EFBIG | EOVERFLOW | ERANGE => Code::OutOfRange,
        EAFNOSUPPORT | ENOSYS | EOPNOTSUPP | EPFNOSUPPORT | EPROTONOSUPPORT | ESOCKTNOSUPPORT
        | EXDEV => Code::Unimplemented,
        EAGAIN | ECONNABORTED | ECONNREFUSED | ECONNRESET | EHOSTDOWN | EHOSTUNREACH | EINTR
        | ENETDOWN | ENETRESET | ENETUNREACH | ENOLCK | ENOLINK | ENONET => Code::Unavailable,
        _ => Code::Unknown,
    }
}
