//! The bytes of a part of a tensor.

use bytes::{Buf, Bytes};
use millrace_tensor::Tensor;

/// Bytes in pieces, as they came from a tensor or a socket. Clones share them.
#[derive(Clone, Default)]
pub struct Parcel(pub Vec<Bytes>);

struct Elements(Tensor);

impl AsRef<[u8]> for Elements {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes().unwrap_or_default()
    }
}

impl Parcel {
    /// Shares the elements of a tensor of numbers.
    pub(crate) fn of(tensor: Tensor) -> Self {
        Self(vec![Bytes::from_owner(Elements(tensor))])
    }

    /// The number of bytes.
    pub fn byte_len(&self) -> usize {
        self.0.iter().map(Bytes::len).sum()
    }

    /// Moves the first bytes to `target`, as many as it has room for.
    pub(crate) fn pour(&mut self, mut target: &mut [u8]) {
        let mut emptied = 0;
        for piece in &mut self.0 {
            let (now, later) = target.split_at_mut(piece.len().min(target.len()));
            piece.copy_to_slice(now);
            if !piece.is_empty() {
                break;
            }
            (target, emptied) = (later, emptied + 1);
        }
        self.0.drain(..emptied);
    }
}
