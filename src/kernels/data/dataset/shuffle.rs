//! Shuffles and random numbers, in TensorFlow's order for a seed.

use std::collections::VecDeque;
use std::sync::Arc;

use millrace_exec::{Handle, Kernel, Registry, Setup, kernel};
use millrace_kernels_core::shapes;
use millrace_kernels_random::seeds;
use millrace_tensor::{Bool, Result, Tensor, ensure, fallibly};
use parking_lot::Mutex;

use super::Cardinality::Infinite;
use super::combine::repeated;
use super::iterator::{Dummy, nothing_to_delete, with_deleter};
use super::{Operands, Ops, Recipe, cursor, recipe};
use crate::draws::Draws;

pub(super) const OPS: Ops = &[
    ("RandomDataset", random),
    ("RandomDatasetV2", random),
    ("ShuffleAndRepeatDataset", shuffle),
    ("ShuffleAndRepeatDatasetV2", shuffle),
    ("ShuffleDataset", shuffle),
    ("ShuffleDatasetV2", shuffle),
    ("ShuffleDatasetV3", shuffle),
];

/// The `buffer_size` that asks for room for all elements.
const WHOLE_DATASET: i64 = -2;

pub(super) fn register(registry: &mut Registry) {
    for op in ["AnonymousRandomSeedGenerator", "AnonymousSeedGenerator"] {
        registry.op(op).shape(shapes::scalars).kernel(new_generator);
    }
    registry
        .op("DummySeedGenerator")
        .shape(shapes::scalars)
        .kernel(Dummy::prepare);
    for op in ["DeleteRandomSeedGenerator", "DeleteSeedGenerator"] {
        registry.op(op).kernel(nothing_to_delete);
    }
}

/// The seeds of each pass over a dataset.
enum SeedGenerator {
    Fixed((u64, u64)),
    Changing(Mutex<Draws>),
}

impl SeedGenerator {
    fn new((seed, seed2): (i64, i64), changes: bool) -> Arc<Self> {
        Arc::new(match changes {
            true => Self::Changing(Mutex::new(Draws::new(seeds(seed, seed2)))),
            false => Self::Fixed(seeds(seed, seed2)),
        })
    }

    /// The generator in the op's last input, if it has that and it is no dummy. Otherwise the
    /// dataset has its own.
    fn of(op: &mut Operands<'_>, seeds: (i64, i64), changes: bool) -> Result<Arc<Self>> {
        match op.tensors(1).first() {
            Some(handle) if !Dummy::is_behind(handle) => Handle::resolve(handle).cloned(),
            _ => Ok(Self::new(seeds, changes)),
        }
    }

    fn next_pass(&self) -> Draws {
        Draws::new(match self {
            Self::Fixed(seeds) => *seeds,
            Self::Changing(draws) => {
                let mut draws = draws.lock();
                (draws.word().into(), draws.word().into())
            }
        })
    }
}

fn new_generator(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let seeds = (inputs[0].int("seed")?, inputs[1].int("seed2")?);
        let changes = inputs
            .get(2)
            .map(|flag| flag.item::<Bool>("reshuffle"))
            .transpose()?;
        let generator = SeedGenerator::new(seeds, changes.is_none_or(|flag| flag.get()));
        with_deleter(Handle::anonymous("seed generator", generator))
    })
}

fn shuffle(op: &mut Operands<'_>) -> Result<Recipe> {
    let (input, size) = (op.dataset()?, op.int("buffer_size")?);
    ensure!(
        size > 0 || size == WHOLE_DATASET,
        "buffer_size must be greater than zero, but is {size}"
    );
    let size = usize::try_from(size).unwrap_or(usize::MAX);
    let seeds = match op.op {
        "ShuffleDatasetV2" => (0, 0),
        _ => (op.int("seed")?, op.int("seed2")?),
    };
    let count = op
        .op
        .contains("Repeat")
        .then(|| op.int("count"))
        .transpose()?;
    let changes = op.attrs.bool("reshuffle_each_iteration").unwrap_or(true);
    let generator = SeedGenerator::of(op, seeds, changes)?;

    let mut shuffled = recipe(input.cardinality(), move |cx| {
        let (mut draws, mut input) = (generator.next_pass(), input.open(cx)?);
        let mut buffer = VecDeque::new();
        cursor(move |cx, wanted| {
            while buffer.len() < size
                && let Some(element) =
                    input.next(cx, wanted.saturating_add(size - buffer.len() - 1))?
            {
                fallibly("a shuffle's buffer", || buffer.try_reserve(1))?;
                buffer.push_back(element);
            }
            if buffer.is_empty() {
                return Ok(None);
            }
            Ok(buffer.swap_remove_front(draws.index(buffer.len())))
        })
    })?;
    shuffled.is_shuffle = true;
    let Some(count) = count else {
        return Ok(shuffled);
    };
    ensure!(
        count > 0 || count == -1,
        "count must be positive or -1, but is {count}"
    );
    repeated(shuffled, count.try_into().ok())
}

fn random(op: &mut Operands<'_>) -> Result<Recipe> {
    let seeds = (op.int("seed")?, op.int("seed2")?);
    let changes = op.attrs.bool("rerandomize_each_iteration").unwrap_or(false);
    let generator = SeedGenerator::of(op, seeds, changes)?;
    recipe(Infinite, move |_| {
        let mut draws = generator.next_pass();
        cursor(move |_, _| Ok(Some(vec![Tensor::scalar(i64::from(draws.word()))?])))
    })
}
