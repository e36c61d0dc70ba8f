//! Errors that carry TensorFlow's status codes, which callers branch on.

use std::fmt::Display;

/// The result of anything that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A status code, numbered as `TF_Code` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(i32)]
pub enum Code {
    /// Not an error.
    Ok = 0,
    /// The caller gave up.
    Cancelled = 1,
    /// No other code fits.
    Unknown = 2,
    /// The input is wrong, whatever the state.
    InvalidArgument = 3,
    /// Time ran out.
    DeadlineExceeded = 4,
    /// A file, op or resource does not exist.
    NotFound = 5,
    /// The name is taken.
    AlreadyExists = 6,
    /// The caller may not do this.
    PermissionDenied = 7,
    /// Memory, disk or a limit ran out.
    ResourceExhausted = 8,
    /// The state does not allow this yet.
    FailedPrecondition = 9,
    /// A concurrent change got in the way.
    Aborted = 10,
    /// The end of the data was passed.
    OutOfRange = 11,
    /// Valid, but not supported.
    Unimplemented = 12,
    /// An invariant of the library is broken.
    Internal = 13,
    /// A peer cannot be reached for now.
    Unavailable = 14,
    /// Stored data is cut or corrupt.
    DataLoss = 15,
    /// The caller's identity is not established.
    Unauthenticated = 16,
}

impl Code {
    /// The code with this number, if there is one.
    pub fn from_number(number: i32) -> Option<Self> {
        let all = [
            Self::Ok,
            Self::Cancelled,
            Self::Unknown,
            Self::InvalidArgument,
            Self::DeadlineExceeded,
            Self::NotFound,
            Self::AlreadyExists,
            Self::PermissionDenied,
            Self::ResourceExhausted,
            Self::FailedPrecondition,
            Self::Aborted,
            Self::OutOfRange,
            Self::Unimplemented,
            Self::Internal,
            Self::Unavailable,
            Self::DataLoss,
            Self::Unauthenticated,
        ];
        all.into_iter().find(|&code| code as i32 == number)
    }
}

/// A code and a message. It is one pointer wide, so that results stay small.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.1)]
pub struct Error(Box<(Code, String)>);

impl Error {
    /// Makes an error; [`error!`](crate::error!) also formats the message.
    #[cold]
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self(Box::new((code, message.into())))
    }

    /// The status code.
    pub fn code(&self) -> Code {
        self.0.0
    }

    /// What went wrong.
    pub fn message(&self) -> &str {
        &self.0.1
    }

    /// Puts where it happened, such as a node or a file, in front of the message.
    #[cold]
    pub fn within(self, place: impl Display) -> Self {
        Self::new(self.code(), format!("{place}: {self}"))
    }

    /// The same message under another code. Exhaustion keeps its own, since it says nothing about
    /// the input: a sound file must not be reported as lost because memory was short.
    pub fn with_code(mut self, code: Code) -> Self {
        if self.code() != Code::ResourceExhausted {
            self.0.0 = code;
        }
        self
    }
}

/// Adds a place to the error of a result.
pub trait ResultExt {
    /// Applies [`Error::within`]; `place` is called only on failure.
    fn within<D: Display>(self, place: impl FnOnce() -> D) -> Self;
}

impl<T> ResultExt for Result<T> {
    #[inline]
    fn within<D: Display>(self, place: impl FnOnce() -> D) -> Self {
        self.map_err(|error| error.within(place()))
    }
}

/// Makes an [`Error`]: `error!(NotFound, "no op named {name}")`.
#[macro_export]
macro_rules! error {
    ($code:ident, $($message:tt)+) => {
        $crate::Error::new($crate::Code::$code, format!($($message)+))
    };
}

/// Returns an [`Error`]: `bail!(NotFound, "no op named {name}")`.
#[macro_export]
macro_rules! bail {
    ($code:ident, $($message:tt)+) => {
        return Err($crate::error!($code, $($message)+))
    };
}

/// Returns an `InvalidArgument` error unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            $crate::bail!(InvalidArgument, $($message)+);
        }
    }};
}
