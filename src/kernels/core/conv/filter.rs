//! A filter in the form that the routine of its pass reads.

use std::sync::Arc;

use millrace_compute::Epilogue;
use millrace_compute::conv::{ConvGeometry, forward, input_gradient};
use millrace_exec::{Context, Packed, Setup};
use millrace_tensor::{DType, Result, Tensor};

use super::Pass;

/// A routine that slides a packed filter over an image.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    Direct,
    Transposed,
}

/// Evaluates `body` with `routine` as the module of a [`Method`].
macro_rules! with_routine {
    ($method:expr, $routine:ident => $body:expr) => {
        match $method {
            Method::Direct => {
                use forward as $routine;
                $body
            }
            Method::Transposed => {
                use input_gradient as $routine;
                $body
            }
        }
    };
}

impl Method {
    /// The method of a pass that reads the filter.
    pub(super) fn of(pass: Pass) -> Self {
        if pass == Pass::Forward {
            Self::Direct
        } else {
            Self::Transposed
        }
    }

    pub(super) fn packed_len(self, geometry: &ConvGeometry) -> usize {
        with_routine!(self, routine => routine::packed_len(geometry))
    }

    pub(super) fn pack(self, geometry: &ConvGeometry, filter: &[f32], packed: &mut [f32]) {
        with_routine!(self, routine => routine::pack(geometry, filter, packed));
    }

    /// Fills `out` from an image and a packed filter.
    pub(super) fn run(
        self,
        cx: &Context<'_>,
        geometry: &ConvGeometry,
        operands: (&[f32], &[f32]),
        epilogue: &Epilogue<'_>,
        out: &mut [f32],
    ) -> Result<()> {
        let channels = if self == Self::Transposed {
            geometry.input_channels
        } else {
            geometry.output_channels
        };
        with_routine!(self, routine => {
            let mut scratch = cx.scratch(routine::scratch_len(geometry, cx.pool().threads()))?;
            routine::run(cx.pool(), geometry, operands, epilogue, out, channels, &mut scratch);
        });
        Ok(())
    }
}

/// A constant filter, packed once.
pub(super) struct PackedFilter {
    pub(super) method: Method,
    pub(super) packed: Tensor,
    /// One of those that it serves.
    geometry: ConvGeometry,
}

impl PackedFilter {
    /// The packed form of an `f32` input, if that is constant and its routine packs.
    pub(super) fn of_input(
        setup: &mut Setup<'_>,
        input: usize,
        pass: Pass,
        geometry: ConvGeometry,
    ) -> Result<Option<Arc<Self>>> {
        if geometry.is_depthwise() {
            return Ok(None);
        }
        let method = Method::of(pass);
        let steps = if method == Method::Transposed {
            [geometry.strides, geometry.dilations]
        } else {
            [[0; 2]; 2]
        };
        let key = [[method as usize, geometry.groups], steps[0], steps[1]];
        setup.packed(input, key.as_flattened(), |raw| {
            let mut packed = Tensor::zeros(DType::F32, &[method.packed_len(&geometry)])?;
            method.pack(&geometry, raw.values()?, packed.values_mut()?);
            Ok(Self {
                method,
                packed,
                geometry,
            })
        })
    }
}

impl Packed for PackedFilter {
    fn is_reversible(&self) -> bool {
        true
    }

    fn unpack(&self, raw: &mut Tensor) -> Result<()> {
        let (packed, raw) = (self.packed.values()?, raw.values_mut()?);
        with_routine!(self.method, routine => routine::unpack(&self.geometry, packed, raw));
        Ok(())
    }
}
