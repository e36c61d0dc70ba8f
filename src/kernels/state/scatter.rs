//! Updating some rows of a variable in place. Rows that are named twice are updated in order.

use std::borrow::Cow;

use millrace_exec::{Context, Handle, Inputs, Kernel, Registry, Setup, Variable, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::array::combine::Combine;
use millrace_kernels_core::array::filled;
use millrace_kernels_core::types::{ANY, INDICES, INTEGERS, NUMBERS, REALS};
use millrace_tensor::{
    Complex32, Complex64, Dims, Element, PartialShape, Result, Tensor, bf16, ensure, f16,
    with_element,
};

use crate::rows;

/// Combines each row of the updates with the row of the table that starts at its place.
type Update = fn(&mut Tensor, &Tensor, &[usize]) -> Result<()>;

pub(crate) fn register(registry: &mut Registry) {
    macro_rules! scatter {
        ($name:literal, $types:expr, Combine::$how:ident) => {
            scatter!($name, $types, |table, updates, starts| Combine::$how
                .scatter(table, updates, starts))
        };
        ($name:literal, $types:expr, $update:expr) => {
            for (op, attr) in [
                (concat!("Scatter", $name), "T"),
                (concat!("ResourceScatter", $name), "dtype"),
            ] {
                (registry
                    .op(op)
                    .types(attr, $types)
                    .types("Tindices", INDICES))
                .shape(shape)
                .kernel(|setup| prepare(setup, $update));
            }
        };
    }
    scatter!("Update", ANY, Combine::Replace);
    scatter!("Add", NUMBERS, Combine::Add);
    scatter!("Sub", NUMBERS, Combine::Subtract);
    scatter!("Min", REALS, Combine::Min);
    scatter!("Max", REALS, Combine::Max);
    scatter!("Mul", NUMBERS, multiply);
    scatter!("Div", NUMBERS, divide);
}

fn shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    if cx.output_count() == 1
        && cx.shape(2).rank() != Some(0)
        && let (Some([_, row @ ..]), Some(indices)) = (cx.shape(0).dims(), cx.shape(1).dims())
    {
        PartialShape::new([indices, row].concat()).merge(cx.shape(2))?;
    }
    Ok(vec![cx.shape(0).clone(); cx.output_count()])
}

fn prepare(setup: &mut Setup<'_>, update: Update) -> Result<Box<dyn Kernel>> {
    let output_count = setup.outputs().len();
    kernel(move |cx, inputs| {
        scatter(cx, inputs, update)?;
        Ok((0..output_count).map(|_| inputs.take(0)).collect())
    })
}

fn scatter(cx: &Context<'_>, inputs: &Inputs<'_>, update: Update) -> Result<()> {
    let (variable, indices, updates) = (
        Handle::resolve::<Variable>(&inputs[0])?,
        &inputs[1],
        &inputs[2],
    );
    variable.update(|table| {
        ensure!(
            table.dtype() == updates.dtype(),
            "Cannot scatter {} into the {} variable {}",
            updates.dtype(),
            table.dtype(),
            variable.name()
        );
        let (count, row) = rows::split_first(table, "params")?;
        let dims: Dims = indices.shape().iter().chain(row).copied().collect();
        ensure!(
            updates.rank() == 0 || **updates.shape() == *dims,
            "updates must be a scalar or have shape {dims:?}, but has shape {}",
            updates.shape()
        );
        let starts = rows::starts(cx, indices, count, row.iter().product())?;
        let updates = match updates.rank() < dims.len() {
            true => Cow::Owned(filled(cx, &dims, updates)?),
            false => Cow::Borrowed(updates),
        };
        update(table, &updates, &starts)
    })
}

fn combine<T: Element + Copy>(
    table: &mut Tensor,
    (updates, starts): (&Tensor, &[usize]),
    formula: impl Fn(T, T) -> T,
) -> Result<()> {
    let (table, updates) = (table.values_mut()?, updates.values()?);
    let width = (updates.len() / starts.len().max(1)).max(1);
    for (row, &start) in updates.chunks_exact(width).zip(starts) {
        (table[start..].iter_mut().zip(row)).for_each(|(old, &new)| *old = formula(*old, new));
    }
    Ok(())
}

fn multiply(table: &mut Tensor, updates: &Tensor, starts: &[usize]) -> Result<()> {
    let (dtype, rows) = (table.dtype(), (updates, starts));
    if INTEGERS.contains(&dtype) {
        with_element!(dtype, [i8, i16, i32, i64, u8, u16, u32, u64], T => combine(table, rows, T::wrapping_mul))
    } else {
        with_element!(dtype, [f16, bf16, f32, f64, Complex32, Complex64], T => combine::<T>(table, rows, |a, b| a * b))
    }
}

fn divide(table: &mut Tensor, updates: &Tensor, starts: &[usize]) -> Result<()> {
    let (dtype, rows) = (table.dtype(), (updates, starts));
    if INTEGERS.contains(&dtype) {
        with_element!(dtype, [i8, i16, i32, i64, u8, u16, u32, u64], T => {
            ensure!(!updates.values::<T>()?.contains(&0), "updates must not contain 0");
            combine(table, rows, T::wrapping_div)
        })
    } else {
        with_element!(dtype, [f16, bf16, f32, f64, Complex32, Complex64], T => combine::<T>(table, rows, |a, b| a / b))
    }
}
