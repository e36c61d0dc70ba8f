//! Convolutions that a rewrite has joined, so that the images between them stay in cache.

use millrace_compute::conv::ConvGeometry;
use millrace_compute::conv::stack::{self, Layer, MAX_LAYERS};
use millrace_exec::{Kernel, Operation, Setup, kernel};
use millrace_tensor::{DType, Result};
use smallvec::SmallVec;

use super::filter::PackedFilter;
use super::{Conv, Pass, flops};

/// Forward convolutions of known sizes, with constant filters. Its inputs are the image, and then
/// each layer's filter and tail.
#[derive(Clone)]
pub(crate) struct Stack(pub(crate) Vec<(Conv, ConvGeometry)>);

impl Operation for Stack {
    fn name(&self) -> String {
        self.0
            .iter()
            .map(|(conv, _)| conv.name())
            .collect::<Vec<_>>()
            .join(" > ")
    }

    fn prepare(&self, setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
        let (mut prepared, mut filter) = (Vec::new(), 1);
        for &(Conv { tail, .. }, geometry) in &self.0 {
            prepared.push((
                geometry,
                tail,
                filter,
                PackedFilter::of_input(setup, filter, Pass::Forward, geometry)?,
            ));
            filter += 1 + [tail.scale, tail.bias, tail.residual]
                .into_iter()
                .filter(|&has| has)
                .count();
        }
        let geometries: Vec<_> = self.0.iter().map(|&(_, geometry)| geometry).collect();
        let (scratch_len, last) = (
            stack::scratch_len(&geometries),
            geometries[geometries.len() - 1],
        );
        kernel(move |cx, inputs| {
            cx.count_flops(|| geometries.iter().map(flops).sum());
            let mut layers = SmallVec::<[_; MAX_LAYERS]>::new();
            for &(geometry, tail, input, ref packed) in &prepared {
                let filter = packed
                    .as_ref()
                    .map_or_else(|| &inputs[input], |filter| &filter.packed)
                    .values()?;
                let epilogue = tail.epilogue(
                    inputs,
                    input + 1,
                    geometry.output_len(),
                    geometry.output_channels,
                )?;
                layers.push(Layer {
                    geometry,
                    filter,
                    epilogue,
                });
            }
            let mut output = cx.alloc(
                DType::F32,
                &[
                    last.batch,
                    last.output[0],
                    last.output[1],
                    last.output_channels,
                ],
            )?;
            let mut scratch = cx.scratch(scratch_len * cx.pool().threads())?;
            stack::run(
                cx.pool(),
                &layers,
                inputs[0].values()?,
                output.values_mut()?,
                &mut scratch,
            );
            Ok(output.into())
        })
    }
}
