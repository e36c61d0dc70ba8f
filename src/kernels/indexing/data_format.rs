//! Translating axes and sizes from one data format, such as `NHWC`, to another.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::Attrs;
use millrace_kernels_core::array::index_tensor;
use millrace_kernels_core::array::indices::Indices;
use millrace_kernels_core::array::slices::take;
use millrace_kernels_core::shapes;
use millrace_kernels_core::types::INDICES;
use millrace_tensor::{Dims, Result, bail, ensure};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("DataFormatDimMap")
        .shape(shapes::unchanged)
        .kernel(map_axes)
        .types("T", INDICES);
    registry
        .op("DataFormatVecPermute")
        .shape(shapes::unchanged)
        .kernel(permute_sizes)
        .types("T", INDICES);
}

/// The source and the destination, which have the same letters.
fn formats(attrs: &Attrs) -> Result<[&[u8]; 2]> {
    let (source, destination) = (attrs.bytes("src_format")?, attrs.bytes("dst_format")?);
    let once_in =
        |format: &[u8], letter| format.iter().filter(|&other| other == letter).count() == 1;
    ensure!(
        (4..=5).contains(&source.len())
            && source.len() == destination.len()
            && (source.iter())
                .all(|letter| once_in(source, letter) && once_in(destination, letter)),
        "the formats '{}' and '{}' are not two orders of the same 4 or 5 letters",
        source.escape_ascii(),
        destination.escape_ascii()
    );
    Ok([source, destination])
}

/// Where each of `letters` is in `format`.
fn positions(letters: &[u8], format: &[u8]) -> Dims {
    (letters.iter())
        .filter_map(|letter| format.iter().position(|other| other == letter))
        .collect()
}

fn map_axes(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let [source, destination] = formats(setup.attrs())?;
    let moved = positions(source, destination);
    let rank = moved.len() as i64;
    kernel(move |cx, inputs| {
        let input = &inputs[0];
        let axes = Indices::new(cx, input)?;
        // As in TensorFlow, an axis that is too large wraps, and one too small may mean the last.
        let mapped = axes.iter().map(|axis| {
            let axis = usize::try_from(axis.wrapping_add(rank) % rank);
            moved[axis.unwrap_or(moved.len() - 1)] as i64
        });
        Ok(index_tensor(cx, input.dtype(), input.shape(), mapped)?.into())
    })
}

/// The input has a size, or a pair, for each axis or for each spatial axis.
fn permute_sizes(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let formats = formats(setup.attrs())?;
    let [source, destination] = formats.map(|format| -> Vec<u8> {
        let spatial = format.iter().filter(|letter| b"DHW".contains(letter));
        spatial.copied().collect()
    });
    let (all, spatial) = (
        positions(formats[1], formats[0]),
        positions(&destination, &source),
    );
    kernel(move |cx, inputs| {
        let input = &inputs[0];
        let (len, width) = match **input.shape() {
            [len] => (len, 1),
            [len, 2] => (len, 2),
            _ => bail!(
                InvalidArgument,
                "the input must be a vector or have 2 columns, but has shape {}",
                input.shape()
            ),
        };
        let order = if len + 2 == all.len() { &spatial } else { &all };
        ensure!(
            len == order.len(),
            "{len} entries are neither one for each of {} axes nor one for each spatial axis",
            all.len()
        );
        let starts: Dims = order.iter().map(|row| row * width).collect();
        Ok(take(cx, input, &starts, input.shape())?.into())
    })
}
