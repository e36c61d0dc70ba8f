//! C's error numbers. Not every system has them all, or reports its own failures with them.

use std::io;

pub use libc::{
    E2BIG, EACCES, EADDRINUSE, EADDRNOTAVAIL, EAFNOSUPPORT, EAGAIN, EALREADY, EBADF, EBUSY,
    ECANCELED, ECHILD, ECONNABORTED, ECONNREFUSED, ECONNRESET, EDEADLK, EDESTADDRREQ, EDOM, EDQUOT,
    EEXIST, EFAULT, EFBIG, EHOSTDOWN, EHOSTUNREACH, EILSEQ, EINTR, EINVAL, EISCONN, EISDIR, EMFILE,
    EMLINK, ENAMETOOLONG, ENETDOWN, ENETRESET, ENETUNREACH, ENFILE, ENOBUFS, ENODATA, ENODEV,
    ENOENT, ENOLCK, ENOLINK, ENOMEM, ENONET, ENOPROTOOPT, ENOSPC, ENOSR, ENOSTR, ENOSYS, ENOTBLK,
    ENOTCONN, ENOTDIR, ENOTEMPTY, ENOTSOCK, ENOTTY, ENXIO, EOPNOTSUPP, EOVERFLOW, EPERM,
    EPFNOSUPPORT, EPIPE, EPROTONOSUPPORT, EPROTOTYPE, ERANGE, EROFS, ESHUTDOWN, ESOCKTNOSUPPORT,
    ESPIPE, ESRCH, ESTALE, ETIME, ETIMEDOUT, ETXTBSY, EUSERS, EXDEV,
};

/// The number that stands for `error`, if that came from the system or from [`error`].
pub fn of(error: &io::Error) -> Option<i32> {
    error.raw_os_error()
}

/// The error that a number stands for, with the system's text.
pub fn error(number: i32) -> io::Error {
    io::Error::from_raw_os_error(number)
}
