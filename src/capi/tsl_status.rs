//! `xla/tsl/c/tsl_status.h`: the status, which `tf_status.h` offers under a second set of names.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};

use millrace_compute::host::os::errno;
use millrace_files::io_error;
use millrace_tensor::{Code, Error, Result};

use crate::boundary::{c_str, delete, guard, to_c_string};

/// The kind of an outcome.
#[repr(C)]
pub enum TSL_Code {
    /// Not an error.
    TSL_OK = 0,
    /// The caller gave up.
    TSL_CANCELLED = 1,
    /// No other code fits.
    TSL_UNKNOWN = 2,
    /// The input is wrong, whatever the state.
    TSL_INVALID_ARGUMENT = 3,
    /// Time ran out.
    TSL_DEADLINE_EXCEEDED = 4,
    /// A file, op or resource does not exist.
    TSL_NOT_FOUND = 5,
    /// The name is taken.
    TSL_ALREADY_EXISTS = 6,
    /// The caller may not do this.
    TSL_PERMISSION_DENIED = 7,
    /// Memory, disk or a limit ran out.
    TSL_RESOURCE_EXHAUSTED = 8,
    /// The state does not allow this yet.
    TSL_FAILED_PRECONDITION = 9,
    /// A concurrent change got in the way.
    TSL_ABORTED = 10,
    /// The end of the data was passed.
    TSL_OUT_OF_RANGE = 11,
    /// Valid, but not supported.
    TSL_UNIMPLEMENTED = 12,
    /// An invariant of the library is broken.
    TSL_INTERNAL = 13,
    /// A peer cannot be reached for now.
    TSL_UNAVAILABLE = 14,
    /// Stored data is cut or corrupt.
    TSL_DATA_LOSS = 15,
    /// The caller's identity is not established.
    TSL_UNAUTHENTICATED = 16,
}

/// A [`TSL_Code`] as it crosses the boundary, where it may be any integer.
///
/// cbindgen:ignore
#[repr(transparent)]
pub struct RawCode(c_int);

/// The outcome of a call: a code, a message and any payloads. A function that takes one always
/// sets it, and accepts NULL from a caller who does not want to know.
pub struct TSL_Status {
    pub(crate) code: Code,
    message: Option<CString>,
    payloads: BTreeMap<CString, CString>,
}

/// Receives one payload of a status.
pub type TSL_PayloadVisitor =
    Option<unsafe extern "C" fn(key: *const c_char, value: *const c_char, capture: *mut c_void)>;

impl Default for TSL_Status {
    fn default() -> Self {
        Self {
            code: Code::Ok,
            message: None,
            payloads: BTreeMap::new(),
        }
    }
}

impl TSL_Status {
    /// Records a call's error, or its success.
    #[inline]
    pub(crate) fn report(&mut self, error: Option<&Error>) {
        match error {
            Some(error) => self.set(error.code(), to_c_string(error.message())),
            None if self.code != Code::Ok => *self = Self::default(),
            None => {}
        }
    }

    /// Calls back into C with a fresh status, and fails as that status says.
    pub fn lend<T>(callback: impl FnOnce(*mut Self) -> T) -> Result<T> {
        let mut status = Self::default();
        let answer = callback(&raw mut status);
        status.to_result().map(|()| answer)
    }

    /// The outcome, without its payloads.
    pub fn to_result(&self) -> Result<()> {
        match self.code {
            Code::Ok => Ok(()),
            code => Err(Error::new(code, self.message().to_string_lossy())),
        }
    }

    pub(crate) fn message(&self) -> &CStr {
        self.message.as_deref().unwrap_or_default()
    }

    fn set(&mut self, code: Code, message: CString) {
        *self = Self {
            code,
            message: (code != Code::Ok).then_some(message),
            payloads: BTreeMap::new(),
        };
    }
}

/// Makes a status that says OK. Free it with `TSL_DeleteStatus`.
#[unsafe(no_mangle)]
pub extern "C" fn TSL_NewStatus() -> Box<TSL_Status> {
    Box::default()
}

/// Frees a status. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TSL_DeleteStatus(s: Option<Box<TSL_Status>>) {
    delete(s);
}

/// Sets the code and a copy of `msg`, and drops the payloads. An OK status keeps no message, and a
/// number that is no code becomes `TSL_UNKNOWN`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TSL_SetStatus(
    s: Option<&mut TSL_Status>,
    code: RawCode,
    msg: *const c_char,
) {
    let Some(s) = s else { return };
    // SAFETY: the caller passes a C string or NULL.
    let message = unsafe { c_str(msg, "msg") }.unwrap_or_default();
    s.set(
        Code::from_number(code.0).unwrap_or(Code::Unknown),
        message.to_owned(),
    );
}

/// Attaches a copy of `value` under `key`, in place of any earlier one. An OK status takes none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TSL_SetPayload(
    s: Option<&mut TSL_Status>,
    key: *const c_char,
    value: *const c_char,
) {
    // SAFETY: the caller passes C strings or NULL.
    let (key, value) = unsafe { (c_str(key, "key"), c_str(value, "value")) };
    if let (Some(s), Ok(key), Ok(value)) = (s, key, value)
        && s.code != Code::Ok
    {
        s.payloads.insert(key.to_owned(), value.to_owned());
    }
}

/// Calls `visitor` with each payload and `capture`. The strings are valid only during that call,
/// which must not change the status.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TSL_ForEachPayload(
    s: Option<&TSL_Status>,
    visitor: TSL_PayloadVisitor,
    capture: *mut c_void,
) {
    let (Some(s), Some(visitor)) = (s, visitor) else {
        return;
    };
    for (key, value) in &s.payloads {
        // SAFETY: the caller's function gets C strings and the caller's own pointer.
        unsafe { visitor(key.as_ptr(), value.as_ptr(), capture) }
    }
}

/// Sets the code that stands for an `errno` value, and a message of `context` and the system's text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TSL_SetStatusFromIOError(
    s: Option<&mut TSL_Status>,
    error_code: c_int,
    context: *const c_char,
) {
    // SAFETY: the caller passes a C string or NULL.
    let context = unsafe { c_str(context, "context") }.unwrap_or_default();
    guard(s, || match error_code {
        0 => Ok(()),
        _ => Err(io_error(
            context.to_string_lossy(),
            &errno::error(error_code),
        )),
    });
}

/// The code. A NULL status says `TSL_INVALID_ARGUMENT`.
#[unsafe(no_mangle)]
pub extern "C" fn TSL_GetCode(s: Option<&TSL_Status>) -> RawCode {
    RawCode(s.map_or(Code::InvalidArgument, |s| s.code) as c_int)
}

/// The message, empty if the status is OK. It belongs to the status, and is valid until that changes.
#[unsafe(no_mangle)]
pub extern "C" fn TSL_Message(s: Option<&TSL_Status>) -> *const c_char {
    s.map_or(c"the status is NULL", TSL_Status::message)
        .as_ptr()
}
