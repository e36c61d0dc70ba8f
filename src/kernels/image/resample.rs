//! Bicubic, area and filtered resizing, and the gradients of every kind of resizing.

use std::borrow::Cow;
use std::f32::consts::PI;

use millrace_exec::{Context, Inputs, Kernel, Registry, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_kernels_core::resize::{Alignment, input_dims, output_size, resized_shape};
use millrace_kernels_core::types::{FLOATS, REALS};
use millrace_kernels_core::widen::{convert, narrow, wide_type};
use millrace_tensor::DType::{self, F32, F64, I64};
use millrace_tensor::{PartialShape, Result, Tensor, bail, ensure};

use crate::floats;
use crate::weights::{Tap, Weights, resample};

pub(crate) fn register(registry: &mut Registry) {
    for op in ["ResizeBicubic", "ResizeArea", "ScaleAndTranslate"] {
        registry
            .op(op)
            .types("T", REALS)
            .shape(resized_shape)
            .kernel(resize);
    }
    let gradients: [(_, &'static [DType]); 3] = [
        ("ResizeBilinearGrad", FLOATS),
        ("ResizeBicubicGrad", &[F32, F64]),
        ("ScaleAndTranslateGrad", &[F32]),
    ];
    for (op, types) in gradients {
        registry
            .op(op)
            .types("T", types)
            .shape(original_shape)
            .kernel(gradient);
    }
    registry
        .op("ResizeNearestNeighborGrad")
        .types("T", REALS)
        .shape(resized_shape)
        .kernel(gradient);
}

fn original_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let ([batch, .., channels], original) = (cx.shape(0).with_rank::<4>()?, cx.shape(1));
    Ok(vec![original.merge(&PartialShape::new([
        batch, None, None, channels,
    ]))?])
}

/// A filter's weight at a distance, and the distance beyond which that is zero.
#[derive(Clone, Copy)]
struct Filter {
    weight: fn(f32) -> f32,
    radius: f32,
}

fn lanczos(radius: f32, x: f32) -> f32 {
    match x {
        ..=1e-3 => 1.0,
        _ if x > radius => 0.0,
        _ => radius * (PI * x).sin() * (PI * x / radius).sin() / (PI * PI * x * x),
    }
}

/// Keys' cubic, whose slope at a distance of 1 is `a`.
fn cubic(a: f64, x: f32) -> f32 {
    let x = f64::from(x);
    (match x {
        ..1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
        ..2.0 => ((a * x - 5.0 * a) * x + 8.0 * a) * x - 4.0 * a,
        _ => 0.0,
    }) as f32
}

fn mitchell(x: f32) -> f32 {
    match x {
        ..1.0 => (7.0 / 6.0 * x - 2.0) * x * x + 8.0 / 9.0,
        ..2.0 => ((-7.0 / 18.0 * x + 2.0) * x - 10.0 / 3.0) * x + 16.0 / 9.0,
        _ => 0.0,
    }
}

impl Filter {
    fn named(name: &str) -> Result<Self> {
        let (radius, weight): (f32, fn(f32) -> f32) = match &*name.to_ascii_lowercase() {
            "lanczos1" => (1.0, |x| lanczos(1.0, x)),
            "lanczos3" => (3.0, |x| lanczos(3.0, x)),
            "lanczos5" => (5.0, |x| lanczos(5.0, x)),
            "gaussian" => (1.5, |x| if x < 1.5 { (-2.0 * x * x).exp() } else { 0.0 }),
            "box" => (1.0, |x| if x == 0.5 { 0.5 } else { f32::from(x < 0.5) }),
            "triangle" => (1.0, |x| (1.0 - x).max(0.0)),
            "keyscubic" => (2.0, |x| cubic(-0.5, x)),
            "mitchellcubic" => (2.0, mitchell),
            _ => bail!(InvalidArgument, "Unrecognized kernel type: {name}"),
        };
        Ok(Self { weight, radius })
    }

    /// The taps around `centre` when the filter is `stretch` times as wide.
    fn taps(self, centre: f32, stretch: f32, input: usize, taps: &mut Vec<Tap>) {
        if !(0.0..=input as f32).contains(&centre) {
            return;
        }
        let reach = self.radius * stretch;
        let [first, last] = [
            (centre - reach - 0.5).ceil(),
            (centre + reach - 0.5).floor(),
        ]
        .map(|at| (at as usize).min(input - 1));
        let weight =
            |at: usize| (self.weight)(((at as f32 + 0.5 - centre) * stretch.recip()).abs());
        taps.extend((first..=last).map(|at| (at, weight(at))));
        normalise(taps);
    }
}

/// Makes the weights sum to 1, or drops them if they sum to nothing.
fn normalise(taps: &mut Vec<Tap>) {
    let sum: f32 = taps.iter().map(|tap| tap.1).sum();
    if sum.abs() >= 1000.0 * f32::MIN_POSITIVE {
        taps.iter_mut().for_each(|tap| tap.1 *= sum.recip());
    } else {
        taps.clear();
    }
}

fn bicubic_taps(alignment: Alignment, place: f32, input: usize, taps: &mut Vec<Tap>) {
    /// TensorFlow looks the weights up in a table with this many steps between pixels.
    const STEPS: f32 = 1024.0;
    let fraction = ((place - place.floor()) * STEPS).round_ties_even() / STEPS;
    let (before, inside) = (place.floor() as i64, 0..input as i64);
    let around = (-1..=2).map(|step| (before + step, (step as f32 - fraction).abs()));
    if alignment == Alignment::Edges {
        taps.extend(
            around
                .filter(|(at, _)| inside.contains(at))
                .map(|(at, x)| (at as usize, cubic(-0.5, x))),
        );
        normalise(taps);
    } else {
        taps.extend(around.map(|(at, x)| (at.clamp(0, inside.end - 1) as usize, cubic(-0.75, x))));
    }
}

fn area_taps(scale: f32, position: usize, input: usize, taps: &mut Vec<Tap>) {
    let (start, end) = (position as f32 * scale, (position + 1) as f32 * scale);
    let covered = start as usize..(end.ceil() as usize).max(start as usize + 1);
    let share = |at: f32| (end.min(at + 1.0) - start.max(at)) / scale;
    taps.extend(covered.map(|at| (at.min(input - 1), share(at as f32))));
}

#[derive(Clone, Copy)]
enum Method {
    Nearest(Alignment),
    Bilinear(Alignment),
    Bicubic(Alignment),
    Area(Alignment),
    /// The scale and translation are inputs 2 and 3.
    Filtered {
        filter: Filter,
        antialias: bool,
    },
}

impl Method {
    fn new(op: &str, attrs: &Attrs) -> Result<Self> {
        Ok(match op.trim_end_matches("Grad") {
            "ResizeNearestNeighbor" => Self::Nearest(Alignment::new(attrs)?),
            "ResizeBilinear" => Self::Bilinear(Alignment::new(attrs)?),
            "ResizeBicubic" => Self::Bicubic(Alignment::new(attrs)?),
            "ResizeArea" => Self::Area(Alignment::new(attrs)?),
            _ => Self::Filtered {
                filter: Filter::named(attrs.string("kernel_type")?)?,
                antialias: attrs.bool("antialias")?,
            },
        })
    }

    /// The weights along `axis` between two positive sizes.
    fn weights(
        self,
        inputs: &Inputs<'_>,
        axis: usize,
        input: usize,
        output: usize,
    ) -> Result<Weights> {
        let step = |alignment: Alignment| alignment.scale(input, output);
        match self {
            Self::Nearest(by) => Weights::new(output, &|at, taps| {
                taps.push((by.nearest(step(by), input, at), 1.0))
            }),
            Self::Bilinear(by) => Weights::new(output, &|at, taps| {
                let between = by.between(step(by), input, at);
                taps.extend([
                    (between.lower, 1.0 - between.fraction),
                    (between.upper, between.fraction),
                ]);
            }),
            Self::Bicubic(by) => Weights::new(output, &|at, taps| {
                bicubic_taps(by, by.place(step(by), at), input, taps)
            }),
            Self::Area(by) => {
                Weights::new(output, &|at, taps| area_taps(step(by), at, input, taps))
            }
            Self::Filtered { filter, antialias } => {
                let (scale, shift) = (
                    pair(&inputs[2], "scale")?[axis],
                    pair(&inputs[3], "translation")?[axis],
                );
                ensure!(scale > 0.0, "Scale must be greater than zero, not {scale}");
                let step = scale.recip();
                let stretch = if antialias { step.max(1.0) } else { 1.0 };
                Weights::new(output, &|at, taps| {
                    filter.taps(
                        (at as f32 + 0.5) * step - step * shift,
                        stretch,
                        input,
                        taps,
                    )
                })
            }
        }
    }
}

fn pair<'a>(tensor: &'a Tensor, what: &str) -> Result<&'a [f32]> {
    ensure!(
        **tensor.shape() == [2],
        "{what} must be a vector of two elements, not {}",
        tensor.shape()
    );
    tensor.values()
}

fn resize(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let method = Method::new(setup.op(), setup.attrs())?;
    kernel(move |cx, inputs| {
        let ([batch, height, width, channels], [rows, columns]) =
            (input_dims(&inputs[0])?, output_size(&inputs[1])?);
        let mut output = cx.alloc(F32, &[batch, rows, columns, channels])?;
        if batch > 0 {
            let weights = [
                method.weights(inputs, 0, height, rows)?,
                method.weights(inputs, 1, width, columns)?,
            ];
            resample(cx, &*floats(cx, &inputs[0])?, &weights, &mut output)?;
        }
        Ok(output.into())
    })
}

fn gradient(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (method, dtype) = (
        Method::new(setup.op(), setup.attrs())?,
        setup.outputs()[0].dtype,
    );
    // `f64` holds the sums of the integers that the op's signature allows.
    let work_type = if wide_type(dtype) == F32 { F32 } else { F64 };
    kernel(move |cx, inputs| {
        let [batch, rows, columns, channels] = inputs[0].dims("the gradient")?;
        let dims @ [_, height, width, _] = if let Method::Nearest(_) = method {
            let [height, width] = output_size(&inputs[1])?;
            [batch, height, width, channels]
        } else {
            inputs[1].dims("original_image")?
        };
        ensure!(
            [dims[0], dims[3]] == [batch, channels],
            "a gradient of shape {} does not belong to images of shape {dims:?}",
            inputs[0].shape()
        );
        if inputs[0].is_empty() || dims.contains(&0) {
            return Ok(cx.zeros(dtype, &dims)?.into());
        }
        let mut sums = cx.alloc(work_type, &dims)?;
        let weights = [
            method
                .weights(inputs, 0, height, rows)?
                .transposed(height)?,
            method
                .weights(inputs, 1, width, columns)?
                .transposed(width)?,
        ];
        if work_type == F32 {
            resample(cx, &*floats(cx, &inputs[0])?, &weights, &mut sums)?;
        } else {
            let is_single = matches!(method, Method::Bilinear(_));
            sum_doubles(cx, &inputs[0], &weights, is_single, sums.values_mut()?)?;
        }
        if !FLOATS.contains(&dtype) {
            sums = narrow(cx, sums, I64)?;
        }
        Ok(narrow(cx, sums, dtype)?.into())
    })
}

/// Resamples into `f64`. With `is_single` each term is still an `f32`, as TensorFlow's bilinear ones are.
fn sum_doubles(
    cx: &Context<'_>,
    gradient: &Tensor,
    [down, across]: &[Weights; 2],
    is_single: bool,
    sums: &mut [f64],
) -> Result<()> {
    let [_, rows, columns, channels] = gradient.dims("the gradient")?;
    let gradient = convert(cx, Cow::Borrowed(gradient), F64)?;
    let values = gradient.values::<f64>()?;
    sums.fill(0.0);
    for (pixel, sums) in sums.chunks_mut(channels).enumerate() {
        let row = pixel / across.outputs();
        for &(y, y_weight) in down.of(row % down.outputs()) {
            for &(x, x_weight) in across.of(pixel % across.outputs()) {
                let start = ((row / down.outputs() * rows + y) * columns + x) * channels;
                for (sum, &value) in sums.iter_mut().zip(&values[start..]) {
                    *sum += match is_single {
                        true => f64::from(value as f32 * y_weight * x_weight),
                        false => value * f64::from(y_weight) * f64::from(x_weight),
                    };
                }
            }
        }
    }
    Ok(())
}
