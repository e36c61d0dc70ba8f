//! Shifting elements along axes, with those that fall off one end coming back at the other.

use millrace_exec::{Kernel, Registry, Setup, kernel};
use millrace_tensor::{Dims, Result, ensure};

use super::copy::Block;
use super::geometry::axis_in;
use super::indices::Indices;
use super::remap::remapped;
use crate::shapes;
use crate::types::ANY;

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("Roll")
        .shape(shapes::unchanged)
        .kernel(roll)
        .types("T", ANY);
}

fn roll(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let (input, dims) = (&inputs[0], inputs[0].shape());
        let (amounts, axes) = (&inputs[1], &inputs[2]);
        ensure!(dims.rank() > 0, "a scalar cannot be rolled");
        ensure!(
            axes.rank() <= 1 && amounts.shape() == axes.shape(),
            "shift and axis must be scalars, or vectors of one length, but have shapes {} and {}",
            amounts.shape(),
            axes.shape()
        );
        let mut shifts = Dims::from_elem(0, dims.rank());
        let (amounts, axes) = (Indices::new(cx, amounts)?, Indices::new(cx, axes)?);
        for (&amount, &axis) in amounts.iter().zip(axes.iter()) {
            let axis = axis_in(axis, dims.rank())?;
            let size = dims[axis].max(1);
            shifts[axis] = (shifts[axis] + amount.rem_euclid(size as i64) as usize) % size;
        }
        let Some(last) = shifts.iter().rposition(|&shift| shift != 0) else {
            return Ok(input.clone().into());
        };
        let inner: usize = dims[last + 1..].iter().product();
        let (wrapped, kept) = (shifts[last] * inner, (dims[last] - shifts[last]) * inner);
        let pieces = [Block::run(0, kept, wrapped), Block::run(wrapped, 0, kept)];
        let origin = |axis: usize, at: usize| match at.checked_sub(shifts[axis]) {
            Some(origin) => origin,
            None => at + dims[axis] - shifts[axis],
        };
        Ok(remapped(cx, input, dims, last, &origin, &pieces)?.into())
    })
}
