//! The coordinates of the elements that are not zero.

use std::borrow::Cow;

use millrace_exec::{Context, Kernel, Registry, Setup, kernel};
use millrace_kernels_core::array::geometry::one;
use millrace_kernels_core::array::strided::for_each_stretch;
use millrace_kernels_core::types::NUMBERS_AND_BOOL;
use millrace_kernels_core::widen::{convert, map};
use millrace_tensor::{Bool, Complex32, Complex64, DType, Result, Tensor};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("Where")
        .shape(|cx| one(&[None, cx.shape(0).rank()]))
        .kernel(nonzero)
        .types("T", NUMBERS_AND_BOOL);
}

fn truths<'a>(cx: &Context<'_>, input: &'a Tensor) -> Result<Cow<'a, Tensor>> {
    Ok(Cow::Owned(match input.dtype() {
        DType::Complex64 => map(cx, input, |z: Complex32| Bool::from(z != Complex32::ZERO))?,
        DType::Complex128 => map(cx, input, |z: Complex64| Bool::from(z != Complex64::ZERO))?,
        _ => return convert(cx, Cow::Borrowed(input), DType::Bool),
    }))
}

fn nonzero(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let truths = truths(cx, &inputs[0])?;
        let (flags, rank) = (truths.values::<Bool>()?, truths.rank());
        let count = flags.iter().filter(|flag| flag.get()).count();
        let mut output = cx.alloc(DType::I64, &[count, rank])?;
        if output.is_empty() {
            return Ok(output.into());
        }
        // Every position is written to the next free row, and a true one keeps it, so that no
        // branch depends on the data. Ending at the last true one leaves a row for each write.
        let end = flags.iter().rposition(|flag| flag.get()).unwrap_or(0) + 1;
        let (rows, mut next) = (output.values_mut::<i64>()?, 0);
        for_each_stretch(truths.shape(), 0..end, |index, done, len| {
            let first = next;
            for (at, flag) in (0..).zip(&flags[done..][..len]) {
                rows[next + rank - 1] = at;
                next += rank * usize::from(flag.get());
            }
            for (axis, &at) in index[..rank - 1].iter().enumerate() {
                for row in rows[first..next].chunks_exact_mut(rank) {
                    row[axis] = at as i64;
                }
            }
            Ok(())
        })?;
        Ok(output.into())
    })
}
