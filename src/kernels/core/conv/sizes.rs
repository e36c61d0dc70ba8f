//! The shapes of a convolution's image, filter and output.

use millrace_compute::conv::ConvGeometry;
use millrace_exec::{Inputs, Setup};
use millrace_graph::ShapeContext;
use millrace_tensor::{Dim, PartialShape, Result, Shape, Tensor, ensure, error};

use super::{Conv, Pass};
use crate::window::{Padding, Window, output_dims};

/// The shape that an input lists.
fn listed(sizes: &Tensor, what: &str) -> Result<Shape> {
    sizes.dims::<1>(what)?;
    Shape::from_i64(&sizes.ints()?)
}

fn four(shape: &Shape, what: &str) -> Result<[usize; 4]> {
    shape[..].try_into().map_err(|_| {
        error!(
            InvalidArgument,
            "{what} must be 4-dimensional, but has shape {shape}"
        )
    })
}

/// How many groups an image's channels form for a filter with these input and output depths.
pub fn group_count(channels: usize, depth: usize, outputs: usize) -> Result<usize> {
    ensure!(
        channels > 0 && channels.is_multiple_of(depth),
        "the input's depth {channels} must be a positive multiple of the filter's, {depth}"
    );
    let groups = channels / depth;
    ensure!(
        outputs.is_multiple_of(groups),
        "the output's depth {outputs} must be a multiple of the {groups} groups"
    );
    Ok(groups)
}

impl Conv {
    /// What is known of the result's shape.
    pub(super) fn shape(&self, cx: &ShapeContext<'_>) -> Result<PartialShape> {
        let format = self.window.format;
        if self.pass == Pass::FilterGradient {
            let sizes = cx
                .constant(1)
                .map(|sizes| four(&listed(&sizes, "filter_sizes")?, "the filter"));
            return Ok(PartialShape::new(
                sizes
                    .transpose()?
                    .map_or([None; 4], |sizes| sizes.map(Some)),
            ));
        }
        let filter @ [height, width, depth, last] = cx.shape(1).with_rank()?;
        let dims = if self.pass == Pass::Forward {
            let [batch, rows, columns, channels] = format.to_nhwc(cx.shape(0).with_rank()?);
            if let (Some(channels), Some(depth), Some(last)) = (channels, depth, last) {
                self.channels(channels, depth, last)?;
            }
            let outputs = if self.depthwise {
                depth
                    .or(channels)
                    .zip(last)
                    .and_then(|(a, b)| a.checked_mul(b))
            } else {
                last
            };
            [
                batch,
                self.window.output_dim(0, rows, height)?,
                self.window.output_dim(1, columns, width)?,
                outputs,
            ]
        } else {
            let batch = format.to_nhwc(cx.shape(2).with_rank()?)[0];
            match cx.constant(0) {
                Some(sizes) => self.listed_image(&sizes, batch, filter[2])?,
                None => [batch, None, None, None],
            }
        };
        Ok(PartialShape::new(format.arrange(dims)))
    }

    /// The NHWC sizes in `input_sizes`, which may give only the height and width.
    fn listed_image(&self, sizes: &Tensor, batch: Dim, depth: Dim) -> Result<[Dim; 4]> {
        let sizes = listed(sizes, "input_sizes")?;
        match sizes[..] {
            [height, width] if !self.depthwise => Ok([batch, Some(height), Some(width), depth]),
            _ => Ok(self
                .window
                .format
                .to_nhwc(four(&sizes, "the input")?)
                .map(Some)),
        }
    }

    /// The output channels and the groups, from the image's channels and the filter's last two sizes.
    fn channels(&self, channels: usize, depth: usize, last: usize) -> Result<(usize, usize)> {
        if self.depthwise {
            ensure!(
                channels == depth,
                "input and filter must have the same depth: {channels} vs {depth}"
            );
            let outputs = depth
                .checked_mul(last)
                .ok_or_else(|| error!(InvalidArgument, "{depth} times {last} channels overflow"))?;
            return Ok((outputs, channels.max(1)));
        }
        if channels == 0 && depth == 0 && self.pass != Pass::Forward {
            return Ok((last, 1));
        }
        Ok((last, group_count(channels, depth, last)?))
    }

    /// The geometry for an image of these NHWC sizes.
    pub(crate) fn geometry(
        &self,
        window: &Window,
        image: [usize; 4],
        filter: [usize; 4],
    ) -> Result<ConvGeometry> {
        let ([batch, height, width, channels], [down, across]) = (image, self.margins);
        ensure!(
            filter[0] > 0 && filter[1] > 0,
            "the filter {filter:?} has an empty window"
        );
        let (outputs, groups) = self.channels(channels, filter[2], filter[3])?;
        let padded = |size: usize, [before, after]: [usize; 2]| {
            size.saturating_add(before).saturating_add(after)
        };
        let image = [batch, padded(height, down), padded(width, across), channels];
        let geometry = window.geometry(image, [filter[0], filter[1]], outputs, groups)?;
        let padding = [
            geometry.padding[0] + down[0],
            geometry.padding[1] + across[0],
        ];
        Ok(ConvGeometry {
            input: [height, width],
            padding,
            ..geometry
        })
    }

    /// The geometry that `filter` is packed for, if the image's channels are known. Where its other
    /// sizes are not, the batch is empty.
    pub(super) fn planned_geometry(
        &self,
        setup: &Setup<'_>,
        filter: &Shape,
    ) -> Option<ConvGeometry> {
        let image = if self.pass == Pass::Forward {
            setup.shape(0)
        } else {
            &setup.outputs()[0].shape
        };
        let (image, filter) = (
            self.window.format.to_nhwc(image.with_rank().ok()?),
            four(filter, "").ok()?,
        );
        match image {
            [Some(n), Some(h), Some(w), Some(c)] => {
                self.geometry(&self.window, [n, h, w, c], filter).ok()
            }
            [.., channels] => self
                .geometry(
                    &Window {
                        padding: Padding::Same,
                        ..self.window
                    },
                    [0, 0, 0, channels?],
                    filter,
                )
                .ok(),
        }
    }

    /// The geometry of a run, and the sizes of its result: NHWC, or those of the filter.
    pub(super) fn sizes(
        &self,
        inputs: &Inputs<'_>,
        packed: Option<&Shape>,
    ) -> Result<(ConvGeometry, [usize; 4])> {
        let format = self.window.format;
        let filter = match packed {
            Some(shape) => four(shape, "the filter")?,
            None if self.pass == Pass::FilterGradient => {
                four(&listed(&inputs[1], "filter_sizes")?, "the filter")?
            }
            None => four(inputs[1].shape(), "the filter")?,
        };
        let gradient = (self.pass != Pass::Forward)
            .then(|| four(inputs[2].shape(), "out_backprop"))
            .transpose()?;
        let image = match gradient {
            Some([batch, ..]) if self.pass == Pass::InputGradient => self
                .listed_image(&inputs[0], Some(batch), Some(filter[2]))?
                .map(Option::unwrap_or_default),
            _ => format.to_nhwc(four(inputs[0].shape(), "the input")?),
        };
        let geometry = self.geometry(&self.window, image, filter)?;
        let output = output_dims(&geometry);
        if let Some(gradient) = gradient {
            let (image, output) = (format.arrange(image), format.arrange(output));
            ensure!(
                gradient == output,
                "out_backprop has shape {gradient:?}, but an input {image:?} and a filter {filter:?} give {output:?}"
            );
        }
        let result = match self.pass {
            Pass::Forward => output,
            Pass::InputGradient => image,
            Pass::FilterGradient => filter,
        };
        Ok((geometry, result))
    }
}
