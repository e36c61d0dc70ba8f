//! The pieces that specs are made of.

use millrace_tensor::{DType, Error, Result, error};

/// What is left of a spec. Spaces may stand between any two pieces.
pub(super) struct Text<'a>(&'a str);

pub(super) fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The data type that a spec calls `name`.
pub(super) fn dtype_named(name: &str) -> Option<DType> {
    match name {
        "float16" => Some(DType::F16),
        "float32" => Some(DType::F32),
        "float64" => Some(DType::F64),
        _ => DType::ALL.iter().copied().find(|t| t.name() == name),
    }
}

impl<'a> Text<'a> {
    pub(super) fn new(spec: &'a str) -> Self {
        Self(spec.trim_ascii())
    }

    /// Passes over `mark` if it is next.
    pub(super) fn skip(&mut self, mark: &str) -> bool {
        let is_next = self.0.starts_with(mark);
        if is_next {
            self.take(mark.len());
        }
        is_next
    }

    pub(super) fn expect(&mut self, mark: &str) -> Result<()> {
        (self.skip(mark).then_some(())).ok_or_else(|| self.expected(&format!("'{mark}'")))
    }

    /// Passes over `word` and an opening bracket if they are next.
    pub(super) fn open(&mut self, word: &str) -> bool {
        let mut ahead = Self(self.0);
        let is_next = ahead.skip(word) && ahead.skip("(");
        if is_next {
            *self = ahead;
        }
        is_next
    }

    /// A letter and any letters, digits and underscores; `what` names it in the error.
    pub(super) fn word(&mut self, what: &str) -> Result<&'a str> {
        if !self.0.starts_with(|c: char| c.is_ascii_alphabetic()) {
            return Err(self.expected(what));
        }
        Ok(self.take(self.0.find(|c| !is_word_char(c)).unwrap_or(self.0.len())))
    }

    pub(super) fn integer(&mut self) -> Result<i64> {
        let digits = self.0.find(|c: char| c != '-' && !c.is_ascii_digit());
        let len = digits.unwrap_or(self.0.len());
        let number = (self.0[..len].parse()).map_err(|_| self.expected("an integer"))?;
        self.take(len);
        Ok(number)
    }

    /// A string with its quotes and escapes, if one is next.
    pub(super) fn quoted(&mut self) -> Option<&'a str> {
        let quote = self.0.bytes().next().filter(|b| b"\"'".contains(b))?;
        let mut is_escaped = false;
        let inside = self.0.bytes().skip(1).position(|byte| {
            let ends = byte == quote && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            ends
        })?;
        Some(self.take(inside + 2))
    }

    pub(super) fn rest(&mut self) -> &'a str {
        self.take(self.0.len())
    }

    pub(super) fn finish(&self) -> Result<()> {
        (self.0.is_empty().then_some(())).ok_or_else(|| self.expected("nothing more"))
    }

    fn take(&mut self, len: usize) -> &'a str {
        let (piece, rest) = self.0.split_at(len);
        self.0 = rest.trim_ascii_start();
        piece
    }

    fn expected(&self, what: &str) -> Error {
        error!(InvalidArgument, "expected {what} at \"{}\"", self.0)
    }
}
