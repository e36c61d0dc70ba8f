//! Writing slices, named by their coordinates on the leading axes, into zeros, a tensor or a
//! variable. Updates are applied in order, and none is applied if any is refused.

use millrace_exec::{Context, Kernel, Registry, Setup, kernel};
use millrace_kernels_core::array::combine::Combine;
use millrace_kernels_core::array::geometry::{shape_from, shaped_by};
use millrace_kernels_core::array::indices::{BadIndices, Indices, locate};
use millrace_kernels_core::array::keys::COMPARABLE;
use millrace_kernels_core::array::slices::writable;
use millrace_kernels_core::array::update_variable;
use millrace_kernels_core::shapes;
use millrace_kernels_core::types::{ANY, NUMBERS_AND_BOOL, REALS};
use millrace_tensor::{Result, Tensor, bail, ensure};

/// For each way to combine: the op on a tensor, on a reference and on a resource.
const OPS: [(Combine, [&str; 3]); 5] = [
    (
        Combine::Replace,
        [
            "TensorScatterUpdate",
            "ScatterNdUpdate",
            "ResourceScatterNdUpdate",
        ],
    ),
    (
        Combine::Add,
        ["TensorScatterAdd", "ScatterNdAdd", "ResourceScatterNdAdd"],
    ),
    (
        Combine::Subtract,
        ["TensorScatterSub", "ScatterNdSub", "ResourceScatterNdSub"],
    ),
    (
        Combine::Min,
        ["TensorScatterMin", "ScatterNdMin", "ResourceScatterNdMin"],
    ),
    (
        Combine::Max,
        ["TensorScatterMax", "ScatterNdMax", "ResourceScatterNdMax"],
    ),
];

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("ScatterNd")
        .shape(|cx| shaped_by(cx, 2))
        .kernel(into_zeros)
        .types("T", COMPARABLE);
    registry
        .op("ScatterNdNonAliasingAdd")
        .shape(shapes::unchanged)
        .kernel(into_tensor)
        .types("T", NUMBERS_AND_BOOL);
    for (combine, ops) in OPS {
        for op in ops {
            let entry = &mut registry.op(op);
            let prepare = if op == ops[0] {
                into_tensor
            } else {
                into_variable
            };
            entry.shape(shapes::unchanged).kernel(prepare);
            match combine {
                Combine::Replace => entry.types("T", ANY),
                Combine::Add | Combine::Subtract => entry.types("T", NUMBERS_AND_BOOL),
                Combine::Min | Combine::Max => entry.types("T", REALS),
            };
        }
    }
}

#[derive(Clone, Copy)]
struct Scatter {
    combine: Combine,
    policy: BadIndices,
    /// Whether a vector of indices may stand for a column of them.
    takes_vector: bool,
}

impl Scatter {
    fn new(setup: &Setup<'_>) -> Result<Self> {
        let op = setup.op();
        let entry = OPS.iter().find(|(_, ops)| ops.contains(&op));
        Ok(Self {
            combine: entry.map_or(Combine::Add, |entry| entry.0),
            policy: BadIndices::new(setup.attrs())?,
            takes_vector: op != "ScatterNd" && !op.starts_with("Tensor"),
        })
    }

    fn apply(
        self,
        cx: &Context<'_>,
        target: &mut Tensor,
        indices: &Tensor,
        updates: &Tensor,
    ) -> Result<()> {
        let (shape, given) = (target.shape(), updates.shape());
        ensure!(shape.rank() > 0, "cannot scatter into a scalar");
        let (outer, depth) = match &**indices.shape() {
            outer @ [_] if self.takes_vector => (outer, 1),
            [outer @ .., depth] if !outer.is_empty() => (outer, *depth),
            other => bail!(
                InvalidArgument,
                "indices of shape {other:?} have too few axes"
            ),
        };
        ensure!(
            depth <= shape.rank() && given.iter().eq(outer.iter().chain(&shape[depth..])),
            "updates of shape {given} do not go with indices of shape {} into the shape {shape}",
            indices.shape()
        );
        if updates.is_empty() && indices.is_empty() {
            return Ok(());
        }
        ensure!(
            !target.is_empty() && depth > 0,
            "indices of shape {} name no elements of the shape {shape}",
            indices.shape()
        );
        let counts = [outer.iter().product(), depth];
        let starts = locate(&Indices::new(cx, indices)?, counts, shape, self.policy)?;
        self.combine.scatter(target, updates, &starts)
    }
}

fn into_zeros(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let scatter = Scatter::new(setup)?;
    kernel(move |cx, inputs| {
        let mut output = cx.zeros(inputs[1].dtype(), &shape_from(&inputs[2], "the shape")?)?;
        scatter.apply(cx, &mut output, &inputs[0], &inputs[1])?;
        Ok(output.into())
    })
}

fn into_tensor(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let scatter = Scatter::new(setup)?;
    kernel(move |cx, inputs| {
        let mut output = writable(cx, inputs.take(0))?;
        scatter.apply(cx, &mut output, &inputs[1], &inputs[2])?;
        Ok(output.into())
    })
}

fn into_variable(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let scatter = Scatter::new(setup)?;
    update_variable(setup, move |cx, target, inputs| {
        scatter.apply(cx, target, &inputs[1], &inputs[2])
    })
}
