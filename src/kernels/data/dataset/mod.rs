//! The tf.data pipeline.
//!
//! A [`Dataset`] is an immutable value in a variant tensor, which holds its inputs, its captured
//! tensors and its planned functions. Opening it gives a [`Cursor`]. Elements are pulled through
//! the cursors by the thread that asks for them, so nothing runs between two requests.

mod batch;
mod cache;
mod cardinality;
mod combine;
mod consume;
mod cursor;
mod files;
mod interleave;
mod iterator;
mod map;
mod operands;
mod select;
mod shuffle;
mod sources;
mod tuning;
mod window;

use std::sync::Arc;

use millrace_exec::{Context, Kernel, Registry, Setup, kernel};
use millrace_kernels_core::shapes;
use millrace_tensor::{DType, Object, PartialShape, Result, Tensor, bail, error};

use crate::element::{Spec, keep};
use cardinality::Cardinality;
use cursor::{Cursor, cursor};
use operands::{Function, Operands};

/// How deep datasets may be built on each other. Opening, reading and dropping one recurse.
const MAX_DEPTH: usize = 500;

/// The ops of one file that make datasets.
type Ops = &'static [(&'static str, fn(&mut Operands<'_>) -> Result<Recipe>)];

const OPS: [Ops; 11] = [
    batch::OPS,
    cache::OPS,
    combine::OPS,
    files::OPS,
    interleave::OPS,
    map::OPS,
    select::OPS,
    shuffle::OPS,
    sources::OPS,
    tuning::OPS,
    window::OPS,
];

pub(crate) fn register(registry: &mut Registry) {
    for (op, _) in OPS.into_iter().flatten() {
        registry.op(op).shape(shapes::scalars).kernel(make_dataset);
    }
    cache::register(registry);
    consume::register(registry);
    iterator::register(registry);
    shuffle::register(registry);
}

type Opener = Arc<dyn Fn(&Context<'_>) -> Result<Cursor> + Send + Sync>;

/// How a dataset yields its elements, and how many.
#[derive(Clone)]
struct Recipe {
    cardinality: Cardinality,
    open: Opener,
    /// Whether it is a shuffle, which a repeat treats specially.
    is_shuffle: bool,
}

impl Recipe {
    fn open(&self, cx: &Context<'_>) -> Result<Cursor> {
        cx.check_cancelled()?;
        cursor::nested(|| (self.open)(cx))?
    }
}

fn recipe(
    cardinality: Cardinality,
    open: impl Fn(&Context<'_>) -> Result<Cursor> + Send + Sync + 'static,
) -> Result<Recipe> {
    Ok(Recipe {
        cardinality,
        open: Arc::new(open),
        is_shuffle: false,
    })
}

/// A sequence of elements that can be read any number of times.
#[derive(Clone)]
struct Dataset {
    recipe: Recipe,
    spec: Arc<Spec>,
    depth: usize,
}

impl Dataset {
    fn of(tensor: &Tensor) -> Result<&Self> {
        tensor.dims::<0>("a dataset")?;
        tensor.object()
    }

    /// The depth of a new dataset that holds on to these tensors.
    fn depth_above<'a>(held: impl Iterator<Item = &'a Tensor>) -> Result<usize> {
        let objects = held.flat_map(|tensor| match tensor.dtype() {
            DType::Variant => tensor.cells::<Object>().unwrap_or_default(),
            _ => &[],
        });
        let depths = objects.filter_map(|object| Some(object.get::<Self>()?.depth));
        match depths.max().unwrap_or(0) {
            MAX_DEPTH.. => bail!(
                ResourceExhausted,
                "datasets nest deeper than {MAX_DEPTH} levels"
            ),
            depth => Ok(depth + 1),
        }
    }

    fn cardinality(&self) -> Cardinality {
        self.recipe.cardinality
    }

    fn open(&self, cx: &Context<'_>) -> Result<Cursor> {
        self.recipe.open(cx)
    }

    fn into_tensor(self) -> Result<Tensor> {
        Tensor::from_object(DType::Variant, self)
    }
}

fn make_dataset(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let &(op, make) = (OPS
        .into_iter()
        .flatten()
        .find(|entry| entry.0 == setup.op()))
    .ok_or_else(|| error!(Internal, "the op makes no dataset"))?;
    let attrs = setup.attrs().clone();
    // The ops that declare nothing read files.
    let spec = Arc::new(match attrs.get("output_shapes") {
        Some(_) => Spec::declared(&attrs)?,
        None => Spec::new(&[DType::String], &[PartialShape::scalar()])?,
    });
    kernel(move |cx, inputs| {
        let depth = Dataset::depth_above(inputs.iter())?;
        let inputs = (0..inputs.count()).map(|index| keep(inputs, index));
        let recipe = make(&mut Operands::new(
            cx,
            op,
            &attrs,
            &spec,
            inputs.collect::<Result<_>>()?,
        ))?;
        let spec = spec.clone();
        Ok(Dataset {
            recipe,
            spec,
            depth,
        }
        .into_tensor()?
        .into())
    })
}
