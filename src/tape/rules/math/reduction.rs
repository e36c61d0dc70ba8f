//! Reductions over axes.

use millrace_tensor::Result;

use crate::Kept::{Input, Inputs, Output};
use crate::{Backward, Rules, Term};

pub(super) fn register(rules: &mut Rules) {
    rules.add("Sum", &[Input(1)], |op| {
        let reduction = Reduction::of(op)?;
        op.give(0, || {
            reduction.align(op.grad(0)).broadcast_like(reduction.x)
        });
        Ok(())
    });
    rules.add("Mean", &[Input(1)], |op| {
        let reduction = Reduction::of(op)?;
        op.give(0, || {
            let share = op.grad(0) / reduction.count();
            reduction.align(share).broadcast_like(reduction.x)
        });
        Ok(())
    });
    rules.add("Max", &[Inputs, Output(0)], extreme);
    rules.add("Min", &[Inputs, Output(0)], extreme);
    rules.add("Prod", &[Inputs], |op| {
        let reduction = Reduction::of(op)?;
        op.give(0, || {
            reduction.align(op.grad(0)) * reduction.cofactors().conj()
        });
        Ok(())
    });
    rules.add("EuclideanNorm", &[Inputs, Output(0)], |op| {
        let reduction = Reduction::of(op)?;
        op.give(0, || {
            let direction = reduction.x / reduction.align(op.output(0));
            direction * reduction.align(op.grad(0).real_part())
        });
        Ok(())
    });
}

/// Elements that tie share the gradient equally.
fn extreme(op: &Backward<'_>) -> Result<()> {
    let reduction = Reduction::of(op)?;
    op.give(0, || {
        let Reduction { x, axes, .. } = reduction;
        let wins = (x.with("Equal", reduction.align(op.output(0)))).cast(x.dtype());
        wins * (reduction.align(op.grad(0)) / wins.sum_keeping(axes))
    });
    Ok(())
}

struct Reduction<'a> {
    x: Term<'a>,
    axes: Term<'a>,
    keeps_axes: bool,
    /// The axes in rising order, none negative, if they and the rank are known now.
    known_axes: Option<Vec<i32>>,
}

impl<'a> Reduction<'a> {
    fn of(op: &Backward<'a>) -> Result<Self> {
        let [x, axes] = op.inputs();
        let known_axes = x.static_shape().rank().and_then(|rank| {
            let positive = |axis: i64| Some(axis.checked_rem_euclid(rank as i64)? as i32);
            let axes = axes.known_ints()?.into_iter().map(positive);
            let mut axes: Vec<_> = axes.collect::<Option<_>>()?;
            axes.sort_unstable();
            Some(axes)
        });
        Ok(Self {
            x,
            axes,
            keeps_axes: op.attrs().bool("keep_dims")?,
            known_axes,
        })
    }

    /// Reshapes a term like the result so that it broadcasts against the input.
    fn align(&self, result: Term<'a>) -> Term<'a> {
        if self.keeps_axes {
            return result;
        }
        let Some(axes) = &self.known_axes else {
            return result.reshape(self.x.shape().collapsed(self.axes));
        };
        // Broadcasting itself restores the axes at the front.
        let leading = (0..).zip(axes).take_while(|&(i, &axis)| i == axis).count();
        (axes[leading..].iter()).fold(result, |result, axis| result.expand(axis - leading as i32))
    }

    /// How many elements go into each result, in their type.
    fn count(&self) -> Term<'a> {
        let size = |&axis: &i32| Some(self.x.known_size(axis)? as f64);
        let known = (self.known_axes.as_ref()).and_then(|axes| axes.iter().map(size).product());
        match known {
            Some(count) => self.x.number(count),
            None => (self.elements(self.positive_axes())).cast(self.x.dtype()),
        }
    }

    fn positive_axes(&self) -> Term<'a> {
        match &self.known_axes {
            Some(axes) => self.x.builder().vector(axes),
            None => self.axes.positive_axes(self.x.rank()),
        }
    }

    /// The product of the input's sizes on `axes`.
    fn elements(&self, axes: Term<'a>) -> Term<'a> {
        (self.x.shape().gather(axes, 0)).with("Prod", self.x.builder().int(0))
    }

    /// For each element, the product of the others that it is reduced with.
    fn cofactors(&self) -> Term<'a> {
        let (x, builder) = (self.x, self.x.builder());
        if let Some(&[axis]) = self.known_axes.as_deref() {
            return product_of_others(x, axis);
        }
        let reduced = self.positive_axes();
        let kept = x.rank().range().with("ListDiff", reduced);
        let order = builder.join(&[kept, reduced]);
        let moved = x.with("Transpose", order);
        let rows = moved.reshape(builder.pack(&[self.elements(kept), self.elements(reduced)]));
        (product_of_others(rows, 1).reshape_like(moved))
            .with("Transpose", order.map("InvertPermutation"))
    }
}

/// What stands before each element times what follows it. Dividing would fail at zeros.
fn product_of_others(x: Term<'_>, axis: i32) -> Term<'_> {
    let builder = x.builder();
    let [before, after] = [false, true].map(|reverse| {
        let call = builder.call("Cumprod").inputs(&[x, builder.int(axis)]);
        call.attr("exclusive", true)
            .attr("reverse", reverse)
            .output()
    });
    before * after
}
