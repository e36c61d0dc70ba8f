//! Failures, with TensorFlow's codes.

use std::error::Error as StdError;
use std::fmt::Display;
use std::iter::successors;

use object_store::client::{HttpError, HttpErrorKind};

/// The values of `TF_Code` that the plugin uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Unknown = 2,
    InvalidArgument = 3,
    DeadlineExceeded = 4,
    NotFound = 5,
    AlreadyExists = 6,
    PermissionDenied = 7,
    ResourceExhausted = 8,
    FailedPrecondition = 9,
    OutOfRange = 11,
    Internal = 13,
    Unavailable = 14,
    DataLoss = 15,
    Unauthenticated = 16,
}

#[derive(Clone, Debug)]
pub struct Error {
    pub code: Code,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Makes an [`Error`] from the name of a code and a format string.
macro_rules! error {
    ($code:ident, $($format:tt)+) => {
        $crate::error::Error { code: $crate::error::Code::$code, message: format!($($format)+) }
    };
}
pub(crate) use error;

impl Error {
    /// Says what the error is about.
    pub fn within(self, subject: impl Display) -> Self {
        let message = format!("{subject}: {}", self.message);
        Self { message, ..self }
    }

    /// Whether the server is out of reach, so that each further request would only wait too.
    pub fn is_outage(&self) -> bool {
        matches!(self.code, Code::Unavailable | Code::DeadlineExceeded)
    }
}

/// Turns `NotFound` into `None`.
pub fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.code == Code::NotFound => Ok(None),
        other => other.map(Some),
    }
}

impl From<object_store::Error> for Error {
    fn from(cause: object_store::Error) -> Self {
        let chain = || successors(Some(&cause as &dyn StdError), |&error| error.source());
        let mut message = cause.to_string();
        // The root, such as "Connection refused", is what a user needs, and is often left out.
        let root = chain().last().map(ToString::to_string).unwrap_or_default();
        if !message.contains(&root) {
            message = format!("{message}: {root}");
        }
        let transport = chain().find_map(|error| error.downcast_ref::<HttpError>());
        let code = match (transport.map(HttpError::kind), http_status(&message)) {
            (Some(HttpErrorKind::Timeout), _) => Code::DeadlineExceeded,
            (Some(_), _) | (_, Some(408 | 429 | 500..)) => Code::Unavailable,
            (_, Some(400)) => Code::InvalidArgument,
            (_, Some(401)) => Code::Unauthenticated,
            (_, Some(403)) => Code::PermissionDenied,
            (_, Some(404)) => Code::NotFound,
            (_, Some(412)) => {
                return error!(FailedPrecondition, "it was replaced while it was read");
            }
            (_, Some(416)) => Code::OutOfRange,
            _ => match cause {
                object_store::Error::NotFound { .. } => Code::NotFound,
                object_store::Error::InvalidPath { .. } => Code::FailedPrecondition,
                // A bulk deletion succeeds as a request, with a code for each key.
                _ if message.contains("AccessDenied") => Code::PermissionDenied,
                _ => Code::Unknown,
            },
        };
        Self { code, message }
    }
}

/// For listings and uploads, `object_store` tells the server's status only in its message.
fn http_status(message: &str) -> Option<u16> {
    message
        .split_once("status code: ")?
        .1
        .get(..3)?
        .parse()
        .ok()
}
