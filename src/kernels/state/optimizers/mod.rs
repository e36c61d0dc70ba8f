//! Optimiser steps. Each has up to four ops: dense or sparse, on references or on resources.
//!
//! Their `use_locking` needs nothing, since every write locks.

mod rules;
mod sweep;

use millrace_exec::{Context, Handle, Inputs, Kernel, Outputs, Registry, Setup, Variable};
use millrace_graph::ShapeContext;
use millrace_kernels_core::types::{FLOATS, FLOATS_AND_COMPLEX, INDICES};
use millrace_tensor::DType::{self, Complex64, Complex128, F16, F32, F64};
use millrace_tensor::with_element;
use millrace_tensor::{Complex32, PartialShape, Result, Tensor, bf16, ensure, error, f16};

use self::rules::{Formula, Settings};
use self::sweep::Stored;
use crate::rows;

type C128 = millrace_tensor::Complex64;

/// The most variables that one step updates.
const MOST_VARIABLES: usize = 4;

struct Optimizer {
    /// The types of the dense ops, and their names.
    dense: (&'static [DType], &'static [&'static str]),
    sparse: (&'static [DType], &'static [&'static str]),
    /// How many variables come first among the inputs: the weights, then their accumulators.
    variables: usize,
    /// The other inputs, in order. A sparse op has its indices after `grad`.
    operands: &'static [&'static str],
    /// The attribute that chooses between two variants.
    option: Option<&'static str>,
    formula: Formula,
    /// Refuses the settings that TensorFlow does, given whether the op is sparse.
    check: fn(&Settings<f64>, bool) -> Result<()>,
}

/// `optimizer!("Name", dense types, sparse types, variables, [operands], option, formula)` names
/// all four ops; those that TensorFlow lacks are left out when they are registered.
macro_rules! optimizer {
    ($name:literal, $dense:expr, $sparse:expr, $variables:literal, [$($operand:ident)+],
     $option:expr, $kind:ident $rule:ident $(, $check:ident)?) => {
        Optimizer {
            dense: ($dense, &[concat!("ResourceApply", $name), concat!("Apply", $name)]),
            sparse: ($sparse, &[concat!("ResourceSparseApply", $name), concat!("SparseApply", $name)]),
            variables: $variables,
            operands: &[$(stringify!($operand)),+],
            option: $option,
            formula: Formula { single: rules::$rule, double: rules::$rule, complex: optimizer!($kind $rule) },
            check: optimizer!(check $($check)?),
        }
    };
    (real $rule:ident) => { None };
    (complex $rule:ident) => { Some(rules::$rule) };
    (check) => { |_, _| Ok(()) };
    (check $check:ident) => { rules::$check };
}

impl Optimizer {
    const fn without_references(mut self) -> Self {
        (self.dense.1, self.sparse.1) = (self.dense.1.split_at(1).0, self.sparse.1.split_at(1).0);
        self
    }

    fn of(op: &str) -> Result<(&'static Self, bool)> {
        let form = |optimizer: &'static Self| {
            let is_sparse = optimizer.sparse.1.contains(&op);
            (is_sparse || optimizer.dense.1.contains(&op)).then_some((optimizer, is_sparse))
        };
        (OPTIMIZERS.iter().find_map(form)).ok_or_else(|| error!(Internal, "no optimiser has {op}"))
    }
}

const ALL: &[DType] = FLOATS_AND_COMPLEX;
const NO_BF16: &[DType] = &[F16, F32, F64, Complex64, Complex128];
const WIDE: &[DType] = &[F32, F64];
const NONE: &[DType] = &[];
const NESTEROV: Option<&str> = Some("use_nesterov");
const SLOTS: Option<&str> = Some("update_slots");
const LINEAR: Option<&str> = Some("multiply_linear_by_lr");

#[rustfmt::skip]
static OPTIMIZERS: &[Optimizer] = &[
    optimizer!("GradientDescent", ALL, NONE, 1, [alpha grad], None, complex gradient_descent),
    optimizer!("Momentum", ALL, ALL, 2, [lr grad momentum], NESTEROV, complex momentum),
    optimizer!("KerasMomentum", ALL, ALL, 2, [lr grad momentum], NESTEROV, complex keras_momentum)
        .without_references(),
    optimizer!("Adam", ALL, NONE, 3, [beta1_power beta2_power lr beta1 beta2 epsilon grad], NESTEROV, complex adam),
    optimizer!("AdamWithAmsgrad", FLOATS, NONE, 4, [beta1_power beta2_power lr beta1 beta2 epsilon grad], None, real amsgrad)
        .without_references(),
    optimizer!("AdaMax", &[F16, F32, F64], NONE, 3, [beta1_power lr beta1 beta2 epsilon grad], None, real adamax),
    optimizer!("Adadelta", ALL, ALL, 3, [lr rho epsilon grad], None, complex adadelta),
    optimizer!("Adagrad", ALL, ALL, 2, [lr grad], SLOTS, complex adagrad),
    optimizer!("AdagradV2", ALL, ALL, 2, [lr epsilon grad], SLOTS, complex adagrad),
    optimizer!("AdagradDA", WIDE, WIDE, 3, [grad lr l1 l2 global_step], None, real dual_averaging),
    optimizer!("RMSProp", ALL, NO_BF16, 3, [lr rho momentum epsilon grad], None, complex rms_prop),
    optimizer!("CenteredRMSProp", ALL, NO_BF16, 4, [lr rho momentum epsilon grad], None, complex centered_rms_prop),
    optimizer!("Ftrl", FLOATS, FLOATS, 3, [grad lr l1 l2 lr_power], LINEAR, real ftrl, check_ftrl),
    optimizer!("FtrlV2", FLOATS, FLOATS, 3, [grad lr l1 l2 l2_shrinkage lr_power], LINEAR, real ftrl, check_ftrl),
    optimizer!("ProximalGradientDescent", WIDE, WIDE, 1, [alpha l1 l2 grad], None, real proximal_descent),
    optimizer!("ProximalAdagrad", WIDE, WIDE, 2, [lr l1 l2 grad], None, real proximal_adagrad, check_proximal),
    optimizer!("AddSign", FLOATS, NONE, 2, [lr alpha sign_decay beta grad], None, real add_sign),
    optimizer!("PowerSign", FLOATS, NONE, 2, [lr logbase sign_decay beta grad], None, real power_sign),
];

pub(crate) fn register(registry: &mut Registry) {
    for optimizer in OPTIMIZERS {
        for ((types, ops), is_sparse) in [(optimizer.dense, false), (optimizer.sparse, true)] {
            for op in ops.iter().filter(|_| !types.is_empty()) {
                let mut entry = registry.op(op);
                entry.types("T", types).shape(weights_shape).kernel(prepare);
                if is_sparse {
                    entry.types("Tindices", INDICES);
                }
            }
        }
    }
}

/// An op on references passes on the first.
fn weights_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![cx.shape(0).clone(); cx.output_count()])
}

struct Apply {
    optimizer: &'static Optimizer,
    is_sparse: bool,
    option: bool,
    /// The place of the gradient among the inputs.
    gradient: usize,
    output_count: usize,
}

fn prepare(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (optimizer, is_sparse) = Optimizer::of(setup.op())?;
    let before_gradient = optimizer.operands.iter().take_while(|&&o| o != "grad");
    Ok(Box::new(Apply {
        optimizer,
        is_sparse,
        option: (optimizer.option).map_or(Ok(false), |name| setup.attrs().bool(name))?,
        gradient: optimizer.variables + before_gradient.count(),
        output_count: setup.outputs().len(),
    }))
}

impl Kernel for Apply {
    fn run(&self, cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
        match self.optimizer.variables {
            1 => self.with_variables::<1>(cx, inputs),
            2 => self.with_variables::<2>(cx, inputs),
            3 => self.with_variables::<3>(cx, inputs),
            _ => self.with_variables::<MOST_VARIABLES>(cx, inputs),
        }?;
        Ok((0..self.output_count).map(|_| inputs.take(0)).collect())
    }
}

impl Apply {
    fn with_variables<const N: usize>(&self, cx: &Context<'_>, inputs: &Inputs<'_>) -> Result<()> {
        let mut variables = [Handle::resolve::<Variable>(&inputs[0])?; N];
        for (index, variable) in variables.iter_mut().enumerate().skip(1) {
            *variable = Handle::resolve(&inputs[index])?;
        }
        Variable::update_all(variables, |mut values| {
            self.check_variables(&variables, &values, inputs)?;
            with_element!(values[0].dtype(), [f16, bf16, f32, f64, Complex32, C128], T => {
                self.step::<T>(cx, &mut values, inputs)
            })
        })
    }

    fn check_variables(
        &self,
        variables: &[&Variable],
        values: &[&mut Tensor],
        inputs: &Inputs<'_>,
    ) -> Result<()> {
        let gradient = &inputs[self.gradient];
        let (dtype, shape) = (gradient.dtype(), values[0].shape());
        for (variable, value) in variables.iter().zip(values) {
            ensure!(
                value.dtype() == dtype && value.shape() == shape,
                "the variable {} must be a {dtype} of shape {shape}, but is a {} of shape {}",
                variable.name(),
                value.dtype(),
                value.shape()
            );
        }
        if self.is_sparse {
            let [count] = inputs[self.gradient + 1].dims("indices")?;
            let (_, row) = rows::split_first(values[0], "var")?;
            ensure!(
                gradient.shape().split_first() == Some((&count, row)),
                "grad must have {count} rows of a variable of shape {shape}, but has shape {}",
                gradient.shape()
            );
        } else {
            ensure!(
                gradient.shape() == shape,
                "var and grad do not have the same shape: {shape} and {}",
                gradient.shape()
            );
        }
        Ok(())
    }

    fn settings<T: Stored>(&self, inputs: &Inputs<'_>) -> Result<Settings<T::Wide>> {
        let mut settings = Settings::new(self.option);
        for (input, &name) in (self.optimizer.variables..).zip(self.optimizer.operands) {
            if input != self.gradient {
                let operand = &inputs[input + usize::from(self.is_sparse && input > self.gradient)];
                operand.dims::<0>(name)?;
                settings.push(match operand.dtype() {
                    DType::I64 => rules::number(operand.int(name)? as f64),
                    _ => operand.item::<T>(name)?.widen(),
                });
            }
        }
        (self.optimizer.check)(&settings.real_parts(), self.is_sparse)?;
        Ok(settings)
    }

    fn step<T: Stored>(
        &self,
        cx: &Context<'_>,
        values: &mut [&mut Tensor],
        inputs: &Inputs<'_>,
    ) -> Result<()> {
        let (settings, gradient) = (self.settings::<T>(inputs)?, inputs[self.gradient].values()?);
        let rule = T::rule(&self.optimizer.formula)
            .ok_or_else(|| error!(Internal, "the optimiser has no rule for {}", T::DTYPE))?;
        let starts = match &**values[0].shape() {
            [count, row @ ..] if self.is_sparse => {
                let indices = &inputs[self.gradient + 1];
                Some(rows::starts(cx, indices, *count, row.iter().product())?)
            }
            _ => None,
        };
        let mut state = <[&mut [T]; MOST_VARIABLES]>::default();
        for (slice, value) in state.iter_mut().zip(values) {
            *slice = value.values_mut()?;
        }
        match starts {
            Some(starts) => sweep::sparse(rule, &settings, state, gradient, &starts),
            None => sweep::dense(cx.pool(), rule, &settings, state, gradient),
        }
        Ok(())
    }
}
