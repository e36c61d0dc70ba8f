//! One recorded op or region, and its gradient.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use millrace_exec::Device;
use millrace_graph::Attrs;
use millrace_tape::{Differentiate, Emitter, Forward, Gradient, Rule, Values};
use millrace_tensor::{DType, Error, Result, ResultExt, ensure};
use smallvec::SmallVec;

use super::EagerEmitter;
use super::saved::Saved;
use super::spread::{self, Spread};
use crate::engine::Kernel;
use crate::parallel::common_shape;
use crate::{Context, SharedHandle};

pub(super) type Gradients = Vec<Option<Gradient<SharedHandle>>>;

/// What a [`CustomGradient`] is given.
pub struct CustomCall<'a> {
    /// The name and attributes of the op; nothing for a region.
    pub op: Option<(&'a str, &'a Attrs)>,
    /// The inputs of the op or region.
    pub inputs: &'a [SharedHandle],
    /// Its outputs.
    pub outputs: &'a [SharedHandle],
    /// The gradient of each output, if the target depends on it.
    pub output_gradients: &'a [Option<SharedHandle>],
    /// For each input, whether its gradient is needed.
    pub wanted: &'a [bool],
}

/// Gives the gradient of each input of an op or region, or none.
pub type CustomGradient =
    dyn Fn(&CustomCall<'_>) -> Result<Vec<Option<SharedHandle>>> + Send + Sync;

/// How gradients pass through a step.
pub(super) enum Method {
    /// They end there.
    Source,
    Rule(&'static Rule, Arc<Kernel>),
    Custom(Arc<CustomGradient>, Option<Arc<Kernel>>),
    /// The inputs become the components of a value on a parallel device.
    Pack,
    /// The outputs are the components of a value on this parallel device.
    Unpack(&'static Device),
    /// The op has no gradient, which matters only if one comes to it.
    Missing(Error),
}

pub(super) struct Step {
    pub(super) method: Method,
    pub(super) inputs: SmallVec<[Saved; 2]>,
    pub(super) outputs: SmallVec<[Saved; 1]>,
    /// Only if it ran on a parallel device, with inputs from elsewhere.
    spread: Option<Box<Spread>>,
}

impl Step {
    /// Keeps the elements of only those tensors that `method` reads.
    pub(super) fn new(method: Method, inputs: &[SharedHandle], outputs: &[SharedHandle]) -> Self {
        let reads = |by_rule: &dyn Fn(&Rule, &Attrs) -> bool| match &method {
            Method::Rule(rule, kernel) => by_rule(rule, &kernel.attrs),
            Method::Custom(..) => true,
            Method::Source | Method::Pack | Method::Unpack(_) | Method::Missing(_) => false,
        };
        let count = inputs.len();
        // A region's gradient is wholly its author's business.
        let is_region = matches!(method, Method::Custom(_, None));
        Self {
            spread: Spread::of(inputs, outputs).filter(|_| !is_region),
            inputs: (inputs.iter().enumerate())
                .map(|(i, input)| {
                    Saved::new(
                        input,
                        reads(&|rule, attrs| rule.reads_input(i, count, attrs)),
                    )
                })
                .collect(),
            outputs: (outputs.iter().enumerate())
                .map(|(i, output)| Saved::new(output, reads(&|rule, _| rule.reads_output(i))))
                .collect(),
            method,
        }
    }

    fn by_rule(
        &self,
        pass: &Pass<'_>,
        rule: &Rule,
        kernel: &Kernel,
        given: Gradients,
        wanted: &[bool],
    ) -> Result<Gradients> {
        let mut emitter = EagerEmitter::new(pass.context);
        emitter.pass = pass.number;
        let values =
            |all: &[Saved]| Values::from_iter(all.iter().map(|one| emitter.add(one.clone())));
        let forward = Forward {
            op: kernel.name(),
            attrs: &kernel.attrs,
            inputs: &values(&self.inputs),
            outputs: &values(&self.outputs),
        };
        let given: SmallVec<[_; 2]> = (given.into_iter())
            .map(|gradient| Some(gradient?.map(|part| emitter.value(part))))
            .collect();
        let to_handles = |gradient: Gradient| gradient.try_map(|part| emitter.handle(part));
        (rule.apply(&emitter, forward, &given, wanted)?.into_iter())
            .map(|gradient| gradient.map(to_handles).transpose())
            .collect()
    }

    fn by_custom(
        &self,
        context: &Context,
        custom: &CustomGradient,
        kernel: Option<&Kernel>,
        given: Gradients,
        wanted: &[bool],
    ) -> Result<Gradients> {
        let handles = |all: &[Saved]| -> Result<Vec<_>> {
            all.iter().map(|one| one.handle().cloned()).collect()
        };
        let given: Vec<_> = (given.into_iter())
            .map(|gradient| gradient.map(|it| context.dense_gradient(it)).transpose())
            .collect::<Result<_>>()?;
        let inputs = handles(&self.inputs)?;
        let gradients = custom(&CustomCall {
            op: kernel.map(|kernel| (kernel.name(), &kernel.attrs)),
            inputs: &inputs,
            outputs: &handles(&self.outputs)?,
            output_gradients: &given,
            wanted,
        })?;
        for (index, (gradient, input)) in gradients.iter().zip(&inputs).enumerate() {
            if let Some(gradient) = gradient.as_ref().filter(|_| wanted[index]) {
                check_fits(context, gradient, input).within(|| format!("input {index}"))?;
            }
        }
        Ok(Vec::from_iter(
            gradients.into_iter().map(|it| it.map(Gradient::Dense)),
        ))
    }
}

/// Fails unless a gradient from the caller has the type and shape of its tensor or variable.
pub(super) fn check_fits(
    context: &Context,
    gradient: &SharedHandle,
    of: &SharedHandle,
) -> Result<()> {
    let (mut dtype, mut shape) = (of.dtype(), common_shape(of)?);
    if dtype == DType::Resource {
        let emitter = EagerEmitter::new(context);
        let Some(content) = emitter.contents(emitter.value(of.clone())).pop() else {
            return Ok(());
        };
        (dtype, shape) = (content.dtype.unwrap_or(dtype), content.shape);
    }
    let (given_type, given_shape) = (gradient.dtype(), common_shape(gradient)?);
    ensure!(
        given_type == dtype && shape.merge(&given_shape).is_ok(),
        "the gradient is a {given_type} tensor of shape {given_shape}, \
         and should be a {dtype} tensor of shape {shape}"
    );
    Ok(())
}

/// One way back through a trace.
pub(super) struct Pass<'a> {
    context: &'a Context,
    number: u64,
}

impl<'a> Pass<'a> {
    pub(super) fn new(context: &'a Context) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(1);
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        Self { context, number }
    }
}

impl Differentiate<Arc<Step>> for Pass<'_> {
    type Tensor = SharedHandle;

    fn backward(&self, step: Arc<Step>, given: Gradients, wanted: &[bool]) -> Result<Gradients> {
        let gradients = match &step.method {
            Method::Source => Ok(Vec::new()),
            Method::Pack => return Spread::unpack(step.spread.as_deref(), self.context, given),
            Method::Unpack(device) => spread::pack(self.context, device, &step.outputs, given),
            Method::Rule(rule, kernel) => step.by_rule(self, rule, kernel, given, wanted),
            Method::Custom(custom, kernel) => {
                let name = kernel.as_ref().map_or("a region", |kernel| kernel.name());
                (step.by_custom(self.context, &**custom, kernel.as_deref(), given, wanted))
                    .within(|| format!("the custom gradient of {name}"))
            }
            Method::Missing(error) => Err(error.clone()),
        }?;
        match &step.spread {
            Some(spread) => spread.gather(self.context, gradients, wanted),
            None => Ok(gradients),
        }
    }

    fn sum(&self, parts: Vec<Gradient<SharedHandle>>) -> Result<Gradient<SharedHandle>> {
        let emitter = EagerEmitter::new(self.context);
        emitter.compute(|builder| {
            let to_terms = |part: Gradient<_>| part.map(|it| builder.term(emitter.value(it)));
            Gradient::sum(builder, &Vec::from_iter(parts.into_iter().map(to_terms)))
        })
    }
}
