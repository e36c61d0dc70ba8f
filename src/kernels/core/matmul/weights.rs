//! A constant right operand in packed form.

use std::sync::Arc;

use millrace_compute::matmul::{Matrix, pack, packed_len, unpack};
use millrace_exec::{Packed, Setup};
use millrace_tensor::{DType, Result, Shape, Tensor};

/// From this size on a transposed operand stays raw. It is typically an embedding table that a
/// gather reads too, so packing would double it; and the product reads that form at full speed.
const LARGE_TABLE: usize = 1 << 22;

pub(crate) struct Weights {
    packed: Tensor,
    depth: usize,
    columns: usize,
    /// Those of the raw matrix.
    strides: [usize; 2],
}

impl Weights {
    /// The packed form of an `f32` input, if that is one constant matrix which gains by it.
    pub(crate) fn of_input(
        setup: &mut Setup<'_>,
        input: usize,
        shape: &Shape,
        transposed: bool,
    ) -> Result<Option<Arc<Self>>> {
        let [.., height, width] = shape[..] else {
            return Ok(None);
        };
        let (depth, columns, strides) = if transposed {
            (width, height, [1, width])
        } else {
            (height, width, [width, 1])
        };
        let len = shape.elements();
        if len != depth * columns || columns == 1 || transposed && len >= LARGE_TABLE {
            return Ok(None);
        }
        setup.packed(input, &[transposed.into()], |raw| {
            let mut packed = Tensor::zeros(DType::F32, &[packed_len(depth, columns)])?;
            pack(
                Matrix {
                    data: raw.values()?,
                    strides,
                },
                depth,
                columns,
                packed.values_mut()?,
            );
            Ok(Self {
                packed,
                depth,
                columns,
                strides,
            })
        })
    }

    #[inline]
    pub(crate) fn values(&self) -> Result<&[f32]> {
        self.packed.values()
    }
}

impl Packed for Weights {
    fn is_reversible(&self) -> bool {
        true
    }

    fn unpack(&self, raw: &mut Tensor) -> Result<()> {
        unpack(
            self.values()?,
            self.depth,
            self.columns,
            raw.values_mut()?,
            self.strides,
        );
        Ok(())
    }
}
