//! Errors to and from gRPC's statuses, whose codes have the same numbers.

use std::fmt::Write;

use http::{HeaderMap, HeaderValue};
use millrace_tensor::{Code, Error, Result};
use tonic::Status;

/// gRPC's clients drop a status whose headers pass 8 KB, and escaping can triple a message.
const LONGEST_MESSAGE: usize = 2400;

/// The headers that end a call.
pub(super) fn to_headers(outcome: Result<()>) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert("grpc-status", HeaderValue::from_static("0"));
    if let Err(error) = outcome {
        let message = error.message();
        let message = &message[..message.floor_char_boundary(LONGEST_MESSAGE)];
        // The code is written first, and only the message could be refused.
        _ = Status::new((error.code() as i32).into(), message).add_header(&mut headers);
    }
    headers
}

/// How a call ended, if these headers say.
pub(super) fn from_headers(headers: &HeaderMap) -> Option<Result<()>> {
    let status = Status::from_header_map(headers)?;
    Some(error_in_body(status.code().into(), status.message()))
}

/// A failure of the connection, with all its causes.
pub(super) fn unavailable(what: &str, cause: &dyn std::error::Error) -> Error {
    let mut message = what.to_owned();
    for cause in std::iter::successors(Some(cause), |cause| cause.source()) {
        let text = cause.to_string();
        if !message.contains(&text) {
            _ = write!(message, ": {text}");
        }
    }
    Error::new(Code::Unavailable, message)
}

/// The status that a response holds as a number and a text.
pub fn error_in_body(code: i32, message: &str) -> Result<()> {
    match Code::from_number(code).unwrap_or(Code::Unknown) {
        Code::Ok => Ok(()),
        code => Err(Error::new(code, message)),
    }
}

/// The number and the text for a response that holds its own status.
pub fn status_for_body(error: &Error) -> (i32, String) {
    (error.code() as i32, error.message().to_owned())
}
