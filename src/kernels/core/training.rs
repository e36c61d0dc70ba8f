//! Ops that update variables in place: optimiser steps, and adding and subtracting.
//!
//! Their `use_locking` needs nothing, since every write locks.

use std::borrow::Cow;

use millrace_compute::{Rows, ThreadPool};
use millrace_exec::{Context, Handle, Inputs, Kernel, Outputs, Registry, Setup, Variable, kernel};
use millrace_tensor::{Complex64, DType, Element, Result, Tensor, ensure, with_element};
use num_complex::ComplexFloat;

use crate::elementwise::BinaryOp;
use crate::widen::{narrow, wide_type, widen};

pub(crate) fn register(registry: &mut Registry) {
    use DType::{BF16, Complex64, Complex128, F16, F32, F64};
    const TYPES: &[DType] = &[F16, BF16, F32, F64, Complex64, Complex128];
    registry
        .op("AssignAddVariableOp")
        .kernel(|setup| accumulate(setup, "Add"));
    registry
        .op("AssignSubVariableOp")
        .kernel(|setup| accumulate(setup, "Sub"));
    registry
        .op("ResourceApplyGradientDescent")
        .types("T", TYPES)
        .kernel(|_| kernel(gradient_descent));
    registry
        .op("ResourceApplyAdam")
        .types("T", TYPES)
        .kernel(adam);
}

/// Checks that a variable's value has the type and shape of what is applied to it.
fn ensure_fits(variable: &Variable, value: &Tensor, change: &Tensor) -> Result<()> {
    ensure!(
        value.dtype() == change.dtype() && value.shape() == change.shape(),
        "Cannot update the variable {}, a {} of shape {}, with a {} of shape {}",
        variable.name(),
        value.dtype(),
        value.shape(),
        change.dtype(),
        change.shape()
    );
    Ok(())
}

fn accumulate(setup: &mut Setup<'_>, op: &str) -> Result<Box<dyn Kernel>> {
    let op = BinaryOp::new(op, setup.dtype(1))?;
    kernel(move |cx, inputs| {
        let variable = Handle::resolve::<Variable>(&inputs[0])?;
        variable.update(|value| {
            ensure_fits(variable, value, &inputs[1])?;
            op.update(cx, value, &inputs[1])
        })?;
        Ok(Outputs::none())
    })
}

/// Runs an optimiser's `step` on the variables that are the first `N` inputs, and on the gradient,
/// which is the last. All come to it in their wide type, and with the same shape.
fn apply<const N: usize>(
    cx: &Context<'_>,
    inputs: &Inputs<'_>,
    step: impl FnOnce([&mut Tensor; N], &Tensor) -> Result<()>,
) -> Result<Outputs> {
    let gradient = &inputs[inputs.count() - 1];
    let mut variables = [Handle::resolve::<Variable>(&inputs[0])?; N];
    for (index, variable) in variables.iter_mut().enumerate().skip(1) {
        *variable = Handle::resolve(&inputs[index])?;
    }
    Variable::update_all(variables, |values| {
        (0..N).try_for_each(|index| ensure_fits(variables[index], values[index], gradient))?;
        let dtype = gradient.dtype();
        if wide_type(dtype) == dtype {
            return step(values, gradient);
        }
        let mut wide = values.each_ref().map(|value| Tensor::clone(value));
        for value in &mut wide {
            *value = widen(cx, value).map(Cow::into_owned)?;
        }
        step(wide.each_mut(), &*widen(cx, gradient)?)?;
        values
            .into_iter()
            .zip(wide)
            .try_for_each(|(value, wide)| narrow(cx, wide, dtype).map(|new| *value = new))
    })?;
    Ok(Outputs::none())
}

/// The scalar inputs that start at `first`, in their wide type.
fn scalars<T: Element + Copy, const N: usize>(
    cx: &Context<'_>,
    inputs: &Inputs<'_>,
    first: usize,
    names: [&str; N],
) -> Result<[T; N]> {
    let mut values = [T::default(); N];
    for (index, name) in names.into_iter().enumerate() {
        inputs[first + index].dims::<0>(name)?;
        values[index] = *widen(cx, &inputs[first + index])?.item(name)?;
    }
    Ok(values)
}

fn gradient_descent(cx: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
    apply(cx, inputs, |[weights], gradient| {
        with_element!(gradient.dtype(), [f32, f64, Complex64], T => {
            let ([rate], gradient) = (scalars::<T, 1>(cx, inputs, 1, ["alpha"])?, gradient.values::<T>()?);
            cx.pool().split_rows(weights.values_mut::<T>()?, 1, 1, move |range, weights| {
                weights.iter_mut().zip(&gradient[range]).for_each(|(weight, slope)| *weight -= rate * slope);
            });
            Ok(())
        })
    })
}

fn adam(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    const NAMES: [&str; 6] = [
        "beta1_power",
        "beta2_power",
        "lr",
        "beta1",
        "beta2",
        "epsilon",
    ];
    let nesterov = setup.attrs().bool("use_nesterov")?;
    kernel(move |cx, inputs| {
        apply(cx, inputs, |[weights, means, squares], gradient| {
            with_element!(gradient.dtype(), [f32, f64, Complex64], T => {
                let state = [weights.values_mut()?, means.values_mut()?, squares.values_mut()?];
                adam_step::<T>(cx.pool(), scalars(cx, inputs, 3, NAMES)?, nesterov, state, gradient.values()?);
                Ok(())
            })
        })
    })
}

fn adam_step<T: ComplexFloat + Send + Sync>(
    pool: &ThreadPool,
    [beta1_power, beta2_power, rate, beta1, beta2, epsilon]: [T; 6],
    nesterov: bool,
    state: [&mut [T]; 3],
    gradient: &[T],
) {
    let one = T::one();
    let rate = rate * (one - beta2_power).sqrt() / (one - beta1_power);
    let [weights, means, squares] = state.map(|values| Rows::new(values, 1));
    pool.split(
        gradient.len(),
        3,
        (weights, (means, squares)),
        move |range, (weights, (means, squares))| {
            let moments = means.iter_mut().zip(squares);
            for ((weight, &slope), (mean, square)) in
                weights.iter_mut().zip(&gradient[range]).zip(moments)
            {
                *mean = *mean + (slope - *mean) * (one - beta1);
                *square = *square + (slope * slope - *square) * (one - beta2);
                let direction = if nesterov {
                    slope * (one - beta1) + beta1 * *mean
                } else {
                    *mean
                };
                *weight = *weight - direction * rate / (square.sqrt() + epsilon);
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use millrace_tensor::{PartialShape, f16};

    use super::*;
    use crate::testing::{AttrList, Net, assert_close, floats};

    /// The variables' values after `op` has run on them and the other inputs.
    fn after(
        op: &str,
        attrs: AttrList<'_>,
        variables: &[Tensor],
        others: &[Tensor],
    ) -> Result<Vec<Tensor>> {
        let (mut net, dtype) = (Net::new(), variables[0].dtype());
        let (mut inputs, mut assignments) = (Vec::new(), Vec::new());
        for value in variables {
            let shape = PartialShape::from(value.shape());
            let handle = net.op(
                "VarHandleOp",
                &[("dtype", dtype.into()), ("shape", shape.into())],
                &[],
            );
            let value = net.feed(value.clone());
            assignments.push(net.node("AssignVariableOp", &[], &[handle, value])?);
            inputs.push(handle);
        }
        inputs.extend(others.iter().map(|value| net.feed(value.clone())));
        let update = net.node_after(&assignments, op, attrs, &inputs)?;
        let read = |&handle| {
            net.node_after(
                &[update],
                "ReadVariableOp",
                &[("dtype", dtype.into())],
                &[handle],
            )
        };
        let reads: Vec<_> = inputs[..variables.len()]
            .iter()
            .map(read)
            .map(|read| read.unwrap().output(0))
            .collect();
        net.run_with(&reads, &[]).map(|(values, _)| values)
    }

    #[test]
    fn adding_and_subtracting_need_the_same_shape() {
        let ints = |values: &[i64]| [Tensor::from_slice(&[values.len()], values).unwrap()];
        assert_close(
            &after("AssignAddVariableOp", &[], &ints(&[1, 2]), &ints(&[5, 5])).unwrap()[0],
            &ints(&[6, 7])[0],
        );
        let (value, change) = ([floats(&[1], &[1.0])], [floats(&[1], &[3.0])]);
        assert_close(
            &after("AssignSubVariableOp", &[], &value, &change).unwrap()[0],
            &floats(&[1], &[-2.0]),
        );
        assert!(after("AssignAddVariableOp", &[], &ints(&[1, 2]), &ints(&[5])).is_err());
    }

    #[test]
    fn gradient_descent_steps_down_the_slope() {
        let half = |value| Tensor::scalar(f16::from_f32(value)).unwrap();
        let values = after(
            "ResourceApplyGradientDescent",
            &[],
            &[half(1.0)],
            &[half(0.5), half(6.0)],
        );
        assert_close(&values.unwrap()[0], &half(-2.0));
    }

    #[test]
    fn adam_updates_the_weight_and_both_moments() {
        // The moments become 2 and 4, and the corrected rate is 0.1 * 0.5 / 0.5.
        let state = [1.0, 0.0, 0.0].map(|value| floats(&[], &[value]));
        let others = [0.5, 0.75, 0.1, 0.5, 0.75, 2.0, 4.0].map(|value| floats(&[], &[value]));
        for (nesterov, weight) in [(false, 0.95), (true, 0.925)] {
            let values = after(
                "ResourceApplyAdam",
                &[("use_nesterov", nesterov.into())],
                &state,
                &others,
            )
            .unwrap();
            values
                .iter()
                .zip([weight, 2.0, 4.0])
                .for_each(|(got, want)| assert_close(got, &floats(&[], &[want])));
        }
    }
}
