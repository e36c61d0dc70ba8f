//! The oldest batch normalisation op, which frozen graphs such as the first Inception still hold.

use millrace_exec::{Context, Editor, Inputs, Outputs, Registry, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_kernels_core::widen::{narrow, wide_type, widen};
use millrace_tensor::DType::{F16, F32, F64};
use millrace_tensor::{Element, PartialShape, Result, Tensor, with_element};
use num_traits::Float;

use crate::{ensure_shape, like};

pub(crate) fn register(registry: &mut Registry) {
    macro_rules! pass {
        ($run:ident) => {
            |setup| {
                let norm = Norm::new(setup.attrs())?;
                kernel(move |cx, inputs| with_element!(wide_type(inputs[0].dtype()), [f32, f64], T => norm.$run::<T>(cx, inputs)))
            }
        };
    }
    registry
        .op("BatchNormWithGlobalNormalization")
        .types("T", &[F16, F32, F64])
        .shape(like::<0, 4>)
        .simplify(expand)
        .kernel(pass!(forward));
    registry
        .op("BatchNormWithGlobalNormalizationGrad")
        .types("T", &[F16, F32, F64])
        .shape(gradient_shapes)
        .kernel(pass!(gradient));
}

fn gradient_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let dims @ [_, _, _, channels] = cx.shape(0).with_rank()?;
    let mut shapes = vec![PartialShape::new([channels]).merge(cx.shape(1))?; 5];
    shapes[0] = PartialShape::new(dims);
    Ok(shapes)
}

/// Makes the op a product and a sum, which the convolution before it can absorb.
fn expand(editor: &mut Editor<'_>) -> Result<()> {
    let [x, mean, variance, beta, gamma] = [0, 1, 2, 3, 4].map(|input| editor.input(input));
    let Some(&[_, _, _, channels @ Some(_)]) = editor.shape(x).dims() else {
        return Ok(());
    };
    let fits = |vector| {
        editor.constant(vector).is_some() && editor.shape(vector).dims() == Some(&[channels])
    };
    if editor.dtype(x) != F32 || ![mean, variance, beta, gamma].into_iter().all(fits) {
        return Ok(());
    }
    let norm = Norm::new(editor.current().attrs())?;
    let epsilon = editor.add_constant(Tensor::scalar(norm.epsilon)?);
    let mut add = |op, inputs: &[_]| editor.add(op, Attrs::default(), inputs);
    let padded = add("AddV2", &[variance, epsilon])?;
    let mut factor = add("Rsqrt", &[padded])?;
    if norm.scales {
        factor = add("Mul", &[factor, gamma])?;
    }
    let moved = add("Mul", &[mean, factor])?;
    let (shift, scaled) = (add("Sub", &[beta, moved])?, add("Mul", &[x, factor])?);
    let result = add("AddV2", &[scaled, shift])?;
    editor.replace(&[result]);
    Ok(())
}

#[derive(Clone, Copy)]
struct Norm {
    epsilon: f32,
    scales: bool,
}

impl Norm {
    fn new(attrs: &Attrs) -> Result<Self> {
        Ok(Self {
            epsilon: attrs.float("variance_epsilon")?,
            scales: attrs.bool("scale_after_normalization")?,
        })
    }

    /// The five inputs in their wide type, and the channels. The first `vectors` after the images have one value for each.
    fn operands(
        cx: &Context<'_>,
        inputs: &Inputs<'_>,
        vectors: usize,
    ) -> Result<(Vec<Tensor>, usize)> {
        let dims @ [_, _, _, channels] = inputs[0].dims("t")?;
        for input in 1..5 {
            ensure_shape(
                &inputs[input],
                &format!("input {input}"),
                if input <= vectors { &dims[3..] } else { &dims },
            )?;
        }
        let wide = inputs
            .iter()
            .map(|input| Ok(widen(cx, input)?.into_owned()));
        Ok((wide.collect::<Result<_>>()?, channels))
    }

    /// One over a channel's deviation, and its scale.
    fn factors<T: Float + From<f32>>(self, variance: T, gamma: T) -> (T, T) {
        (
            (variance + self.epsilon.into()).sqrt().recip(),
            if self.scales { gamma } else { T::one() },
        )
    }

    fn forward<T: Element + Float + From<f32>>(
        self,
        cx: &Context<'_>,
        inputs: &Inputs<'_>,
    ) -> Result<Outputs> {
        let (wide, channels) = Self::operands(cx, inputs, 4)?;
        let (mean, variance, beta, gamma) = (
            wide[1].values::<T>()?,
            wide[2].values()?,
            wide[3].values::<T>()?,
            wide[4].values()?,
        );
        let (mut factors, mut output) = (cx.scratch::<T>(channels)?, wide[0].copy()?);
        let factors = &mut *factors;
        for (at, factor) in factors.iter_mut().enumerate() {
            let (inverse, scale) = self.factors::<T>(variance[at], gamma[at]);
            *factor = inverse * scale;
        }
        for pixel in output.values_mut::<T>()?.chunks_mut(channels.max(1)) {
            (pixel.iter_mut().enumerate())
                .for_each(|(at, x)| *x = (*x - mean[at]) * factors[at] + beta[at]);
        }
        Ok(narrow(cx, output, inputs[0].dtype())?.into())
    }

    fn gradient<T: Element + Float + From<f32>>(
        self,
        cx: &Context<'_>,
        inputs: &Inputs<'_>,
    ) -> Result<Outputs> {
        let (wide, channels) = Self::operands(cx, inputs, 3)?;
        let (x, mean, variance, gamma) = (
            wide[0].values::<T>()?,
            wide[1].values::<T>()?,
            wide[2].values()?,
            wide[3].values()?,
        );
        let vector = || cx.zeros(T::DTYPE, &[channels]);
        let mut outputs = [wide[4].copy()?, vector()?, vector()?, vector()?, vector()?];
        let [dx, dm, dv, db, dg] = &mut outputs;
        let [dx, dm, dv, db, dg]: [&mut [T]; 5] = [
            dx.values_mut()?,
            dm.values_mut()?,
            dv.values_mut()?,
            db.values_mut()?,
            dg.values_mut()?,
        ];
        for ((dy, &x), at) in dx.iter_mut().zip(x).zip((0..channels).cycle()) {
            let (inverse, scale) = self.factors::<T>(variance[at], gamma[at]);
            (db[at], dg[at]) = (db[at] + *dy, dg[at] + *dy * (x - mean[at]));
            *dy = *dy * inverse * scale;
        }
        for at in 0..channels {
            let (inverse, scale) = self.factors::<T>(variance[at], gamma[at]);
            dm[at] = -db[at] * inverse * scale;
            dv[at] = dg[at] * inverse.powi(3) * scale * (-0.5).into();
            dg[at] = if self.scales {
                dg[at] * inverse
            } else {
                T::zero()
            };
        }
        outputs
            .into_iter()
            .map(|output| narrow(cx, output, inputs[0].dtype()))
            .collect()
    }
}
