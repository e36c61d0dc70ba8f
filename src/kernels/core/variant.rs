//! The values that variant tensors hold, and what they have in common.

use millrace_tensor::Tensor;

/// Some tensors or none: the value of the `Optional*` ops, and of an iterator's next element.
pub struct Optional(pub Option<Vec<Tensor>>);
