//! Making tensors from diagonals, and reading and replacing diagonals.
//!
//! The first version of each matrix op lacks the later operands, and means the main diagonal.

use millrace_exec::{Context, Inputs, Kernel, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::filled;
use millrace_kernels_core::array::geometry::{
    Sizes, exact, one, only_rank, partial, scalar, sizes_of,
};
use millrace_kernels_core::array::slices::{pick, place, writable};
use millrace_kernels_core::array::strided::Walk;
use millrace_kernels_core::types::{NUMBERS, NUMBERS_AND_BOOL};
use millrace_tensor::{Dim, PartialShape, Result, Tensor, ensure};

use crate::band::{Alignment, Band};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("Diag")
        .shape(diag_shape)
        .kernel(diag)
        .types("T", NUMBERS);
    registry
        .op("DiagPart")
        .shape(diag_part_shape)
        .kernel(diag_part)
        .types("T", NUMBERS);
    for op in ["MatrixDiag", "MatrixDiagV2", "MatrixDiagV3"] {
        registry
            .op(op)
            .shape(unpacked_shape)
            .kernel(unpack)
            .types("T", NUMBERS_AND_BOOL);
    }
    for op in ["MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3"] {
        registry
            .op(op)
            .shape(packed_shape)
            .kernel(pack)
            .types("T", NUMBERS_AND_BOOL);
    }
    for op in ["MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3"] {
        registry
            .op(op)
            .shape(replaced_shape)
            .kernel(replace)
            .types("T", NUMBERS_AND_BOOL);
    }
}

fn doubled(sizes: &[Dim]) -> Result<Sizes> {
    ensure!(!sizes.is_empty(), "the diagonal must not be a scalar");
    Ok(sizes.iter().chain(sizes).copied().collect())
}

fn halved(sizes: &[Dim]) -> Result<Sizes> {
    let (first, second) = sizes.split_at(sizes.len() / 2);
    ensure!(
        !first.is_empty() && first.len() == second.len(),
        "the rank must be even and positive, but the shape is {}",
        partial(sizes)
    );
    (first.iter().zip(second))
        .map(|(&a, &b)| PartialShape::merge_dims(a, b))
        .collect()
}

fn diag_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    (cx.shape(0).dims()).map_or_else(|| only_rank(cx, None), |sizes| one(&doubled(sizes)?))
}

fn diag_part_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    (cx.shape(0).dims()).map_or_else(|| only_rank(cx, None), |sizes| one(&halved(sizes)?))
}

/// The main diagonal of a square matrix.
fn main_diagonal(side: usize) -> Walk {
    let mut walk = Walk::default();
    walk.whole(side + 1, side);
    walk
}

fn diag(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let diagonal = &inputs[0];
        let mut output = cx.zeros(diagonal.dtype(), &exact(&doubled(&sizes_of(diagonal))?)?)?;
        main_diagonal(diagonal.len()).write(&mut output, diagonal)?;
        Ok(output.into())
    })
}

fn diag_part(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let dims = exact(&halved(&sizes_of(&inputs[0]))?)?;
        let walk = main_diagonal(dims.iter().product());
        Ok(walk.read(cx, &inputs[0], &dims)?.into())
    })
}

/// The band that the input `k` names, if that is known.
fn known_band(cx: &ShapeContext<'_>, k: usize) -> Result<Option<Band>> {
    if k >= cx.input_count() {
        return Ok(Some(Band::default()));
    }
    cx.constant(k).as_ref().map(Band::new).transpose()
}

fn band(inputs: &Inputs<'_>, k: usize) -> Result<Band> {
    inputs.get(k).map_or(Ok(Band::default()), Band::new)
}

/// A tensor full of the padding value, which is zero if the op has no such input.
fn padding(cx: &Context<'_>, inputs: &Inputs<'_>, value: usize, dims: &[usize]) -> Result<Tensor> {
    let Some(value) = inputs.get(value) else {
        return cx.zeros(inputs[0].dtype(), dims);
    };
    value.dims::<0>("padding_value")?;
    filled(cx, dims, value)
}

fn unpacked_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let (Some(packed), Some(band)) = (cx.shape(0).dims(), known_band(cx, 1)?) else {
        return only_rank(cx, None);
    };
    let size = |input: usize| match input < cx.input_count() {
        true => (cx.constant(input).map(|size| scalar(&size, "a size"))).transpose(),
        false => Ok(Some(-1)),
    };
    one(&band.matrix_sizes(packed, [size(2)?, size(3)?])?)
}

fn unpack(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let alignment = Alignment::new(setup.attrs())?;
    kernel(move |cx, inputs| {
        let (packed, band) = (&inputs[0], band(inputs, 1)?);
        let size = |input, what| inputs.get(input).map_or(Ok(-1), |size| scalar(size, what));
        let requested = [size(2, "num_rows")?, size(3, "num_cols")?].map(Some);
        let dims = exact(&band.matrix_sizes(&sizes_of(packed), requested)?)?;
        let mut output = padding(cx, inputs, 4, &dims)?;
        let places = band.places(alignment, &dims, packed.shape())?;
        place(&mut output, packed, &places)?;
        Ok(output.into())
    })
}

fn packed_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    match (cx.shape(0).dims(), known_band(cx, 1)?) {
        (Some(matrices), Some(band)) => one(&band.packed_sizes(matrices)?),
        _ => only_rank(cx, None),
    }
}

fn pack(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let alignment = Alignment::new(setup.attrs())?;
    kernel(move |cx, inputs| {
        let (matrices, band) = (&inputs[0], band(inputs, 1)?);
        let dims = exact(&band.packed_sizes(&sizes_of(matrices))?)?;
        let mut output = padding(cx, inputs, 2, &dims)?;
        let places = band.places(alignment, matrices.shape(), &dims)?;
        pick(&mut output, matrices, &places)?;
        Ok(output.into())
    })
}

/// The diagonals tell the batch's sizes too.
fn replaced_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let (Some(packed), Some(band)) = (cx.shape(1).dims(), known_band(cx, 2)?) else {
        return Ok(vec![cx.shape(0).clone()]);
    };
    let implied = partial(&band.matrix_sizes(packed, [None; 2])?);
    Ok(vec![cx.shape(0).merge(&implied)?])
}

fn replace(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let alignment = Alignment::new(setup.attrs())?;
    kernel(move |cx, inputs| {
        let mut output = writable(cx, inputs.take(0))?;
        let (packed, band) = (&inputs[1], band(inputs, 2)?);
        let dims = exact(&band.packed_sizes(&sizes_of(&output))?)?;
        ensure!(
            **packed.shape() == *dims,
            "the diagonals must have shape {dims:?}, but have shape {}",
            packed.shape()
        );
        let places = band.places(alignment, output.shape(), &dims)?;
        place(&mut output, packed, &places)?;
        Ok(output.into())
    })
}
