//! Decoding under the memory budget.
//!
//! prost cannot fail for want of memory, and a message can grow a hundredfold as it is decoded. So
//! the input itself looks at the budget, and once that is spent gives bytes that do not parse.

use bytes::{Buf, Bytes};
use millrace_tensor::{Code, Error, Result, check_budget, error};
use prost::Message;

/// How many bytes are read between two looks at the budget.
const STRETCH: usize = 4096;

/// No varint is this long, and every field starts with one.
const NO_VARINT: &[u8] = &[0xff; 10];

struct Input {
    rest: Bytes,
    until_check: usize,
    refusal: Option<Error>,
}

impl Buf for Input {
    #[inline]
    fn remaining(&self) -> usize {
        self.rest.len()
    }

    #[inline]
    fn chunk(&self) -> &[u8] {
        match self.refusal {
            None => &self.rest,
            Some(_) => &NO_VARINT[..NO_VARINT.len().min(self.rest.len())],
        }
    }

    #[inline(never)]
    fn advance(&mut self, count: usize) {
        self.rest.advance(count);
        self.until_check = self.until_check.saturating_sub(count);
        if self.until_check == 0 && self.refusal.is_none() {
            self.until_check = STRETCH;
            self.refusal = check_budget("a decoded message").err();
        }
    }

    fn copy_to_bytes(&mut self, len: usize) -> Bytes {
        self.rest.split_to(len)
    }
}

/// Decodes a message whose `bytes` fields are views of `encoded`. Bad bytes are `InvalidArgument`.
pub fn decode<M: Message + Default>(encoded: Bytes) -> Result<M> {
    let mut input = Input {
        rest: encoded,
        until_check: STRETCH,
        refusal: None,
    };
    let decoded = M::decode(&mut input);
    if let Some(refusal) = input.refusal {
        return Err(refusal);
    }
    decoded.map_err(|cause| {
        let name = std::any::type_name::<M>()
            .rsplit("::")
            .next()
            .unwrap_or_default();
        error!(InvalidArgument, "Invalid {name}: {cause}")
    })
}

/// The same, but bad bytes give an empty message.
pub fn decode_or_default<M: Message + Default>(encoded: Bytes) -> Result<M> {
    match decode(encoded) {
        Err(error) if error.code() == Code::InvalidArgument => Ok(M::default()),
        decoded => decoded,
    }
}
