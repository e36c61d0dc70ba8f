//! Moving the positions within square blocks of an image to its channels, and back.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_tensor::{Dim, PartialShape, Result, bail, to_size};

use super::geometry::{exact, multiply, one};
use super::space_batch::divide;
use super::transpose::permuted;
use crate::types::ANY;

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("SpaceToDepth")
        .shape(|cx| result_shape(cx, Direction::ToDepth))
        .kernel(|setup| prepare(setup, Direction::ToDepth))
        .types("T", ANY);
    registry
        .op("DepthToSpace")
        .shape(|cx| result_shape(cx, Direction::ToSpace))
        .kernel(|setup| prepare(setup, Direction::ToSpace))
        .types("T", ANY);
}

#[derive(Clone, Copy)]
enum Direction {
    ToDepth,
    ToSpace,
}

// The axes of the finer view, which both sides share.
const BATCH: usize = 0;
const ROW: usize = 1;
const ROW_IN_BLOCK: usize = 2;
const COLUMN: usize = 3;
const COLUMN_IN_BLOCK: usize = 4;
const CHANNEL: usize = 5;

struct Format {
    /// The axes of the height, the width and the channels.
    axes: [usize; 3],
    /// The order of the finer axes on the spatial side.
    spatial: [usize; 6],
    /// The same on the deep side.
    deep: [usize; 6],
}

const CHANNELS_LAST: Format = Format {
    axes: [1, 2, 3],
    spatial: [BATCH, ROW, ROW_IN_BLOCK, COLUMN, COLUMN_IN_BLOCK, CHANNEL],
    deep: [BATCH, ROW, COLUMN, ROW_IN_BLOCK, COLUMN_IN_BLOCK, CHANNEL],
};

const CHANNELS_FIRST: Format = Format {
    axes: [2, 3, 1],
    spatial: [BATCH, CHANNEL, ROW, ROW_IN_BLOCK, COLUMN, COLUMN_IN_BLOCK],
    deep: [BATCH, ROW_IN_BLOCK, COLUMN_IN_BLOCK, CHANNEL, ROW, COLUMN],
};

impl Format {
    fn new(attrs: &Attrs) -> Result<&'static Self> {
        match attrs.string("data_format")? {
            "NHWC" => Ok(&CHANNELS_LAST),
            "NCHW" => Ok(&CHANNELS_FIRST),
            other => bail!(Unimplemented, "the data format {other} is not supported"),
        }
    }

    fn result(&self, mut sizes: [Dim; 4], block: usize, direction: Direction) -> Result<[Dim; 4]> {
        let [height, width, channels] = self.axes;
        // The channels change by the block's side twice.
        let (shrinking, growing) = match direction {
            Direction::ToDepth => ([height, width], [channels; 2]),
            Direction::ToSpace => ([channels; 2], [height, width]),
        };
        for (shrinking, growing) in shrinking.into_iter().zip(growing) {
            sizes[shrinking] = divide(sizes[shrinking], block, "a size")?;
            sizes[growing] = multiply(sizes[growing], Some(block))?;
        }
        Ok(sizes)
    }
}

fn result_shape(cx: &ShapeContext<'_>, direction: Direction) -> Result<Vec<PartialShape>> {
    let Ok(format) = Format::new(cx.attrs()) else {
        return Ok(vec![PartialShape::unknown()]);
    };
    let block = to_size(cx.attrs().int("block_size")?)?;
    one(&format.result(cx.shape(0).with_rank()?, block, direction)?)
}

fn prepare(setup: &mut Setup<'_>, direction: Direction) -> Result<Box<dyn Kernel>> {
    let format = Format::new(setup.attrs())?;
    let block = to_size(setup.attrs().int("block_size")?)?;
    kernel(move |cx, inputs| {
        let (input, dims) = (&inputs[0], inputs[0].dims::<4>("the input")?);
        let result = exact(&format.result(dims.map(Some), block, direction)?)?;
        if input.is_empty() {
            return Ok(cx.alloc(input.dtype(), &result)?.into());
        }
        let (spatial, from, to) = match direction {
            Direction::ToDepth => (&dims[..], format.spatial, format.deep),
            Direction::ToSpace => (&result[..], format.deep, format.spatial),
        };
        let [height, width, depth] = format.axes.map(|axis| spatial[axis]);
        let fine = [dims[0], height / block, block, width / block, block, depth];
        let order = (to.iter()).filter_map(|axis| from.iter().position(|other| other == axis));
        Ok(permuted(cx, input, &from.map(|axis| fine[axis]), order, &result)?.into())
    })
}
