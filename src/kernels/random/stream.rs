//! The four places from which an op may get its random bits.

use millrace_exec::{Handle, Inputs, Resources, Setup, Variable};
use millrace_kernels_core::array::geometry::scalar;
use millrace_tensor::{DType, Result, Tensor, bail, ensure};
use parking_lot::Mutex;

use crate::{Philox, seeds};

/// How far a stream moves on for each number that an op gives, whatever it really uses.
pub(crate) const BLOCKS_PER_OUTPUT: u64 = 256;

/// The number that stands for Philox in an `alg` operand.
pub(crate) const PHILOX: i32 = 1;
/// The number that leaves the algorithm to the device.
const AUTOMATIC: i32 = 3;

/// Where a node is in its stream.
struct Position(Mutex<Philox>);

/// The source of one node's random bits.
pub(crate) enum Stream {
    /// The handle of the node's own [`Position`], which starts at its seed attributes.
    Own(Tensor),
    /// A pair of seeds, in the input with this index.
    Seeds(usize),
    /// A key, a counter and an algorithm, in inputs 1 to 3.
    Counter,
    /// The state of a `tf.random.Generator` in the variable of input 0; input 1 is the algorithm.
    Generator,
}

impl Stream {
    /// Tells the kind of stream from the op's name and signature. An input's type says nothing: any can be shuffled.
    pub(crate) fn new(setup: &Setup<'_>) -> Result<Self> {
        let has_key = (setup.signature().and_then(|op| op.inputs.get(1)))
            .is_some_and(|arg| arg.name == "key");
        Ok(match setup.op() {
            "StatelessMultinomial" => Self::Seeds(2),
            _ if has_key => Self::Counter,
            op if op.starts_with("Stateless") => Self::Seeds(1),
            op if op.starts_with("Stateful") => Self::Generator,
            _ => Self::own(setup)?,
        })
    }

    /// The position is a resource, because a node is prepared anew for each plan that holds it.
    /// Eager ops are all named after their op, and differ only in their attributes.
    fn own(setup: &Setup<'_>) -> Result<Self> {
        let attrs = setup.attrs();
        let (seed, seed2) = seeds(attrs.int("seed")?, attrs.int("seed2")?);
        let name = format!("{} {} {attrs}", setup.scope(), setup.name());
        let start = || Position(Mutex::new(Philox::from_seeds(seed, seed2)));
        let handle = setup
            .resources()
            .handle(Resources::KERNEL_STATE, &name, start);
        handle.into_tensor().map(Self::Own)
    }

    /// Checks the shapes of the stream's inputs, which matter even if nothing is drawn.
    pub(crate) fn check(&self, inputs: &Inputs<'_>) -> Result<()> {
        match self {
            Self::Own(_) => Ok(()),
            Self::Seeds(input) => from_seed(&inputs[*input]).map(drop),
            Self::Counter => {
                from_counter(&inputs[1], &inputs[2])?;
                scalar(&inputs[3], "the algorithm").map(drop)
            }
            Self::Generator => check_algorithm(&inputs[1]),
        }
    }

    /// The start of a stretch of the stream. A stream with state moves past it.
    pub(crate) fn reserve(&self, inputs: &Inputs<'_>, blocks: u64) -> Result<Philox> {
        match self {
            Self::Own(handle) => {
                let mut position = Handle::resolve::<Position>(handle)?.0.lock();
                let start = position.clone();
                position.skip(blocks);
                Ok(start)
            }
            Self::Seeds(input) => from_seed(&inputs[*input]),
            Self::Counter => {
                check_algorithm(&inputs[3])?;
                from_counter(&inputs[1], &inputs[2])
            }
            Self::Generator => {
                check_algorithm(&inputs[1])?;
                Handle::resolve::<Variable>(&inputs[0])?.update(|state| advance(state, blocks))
            }
        }
    }

    /// [`Stream::reserve`], with the usual allowance for so many numbers.
    pub(crate) fn reserve_outputs(&self, inputs: &Inputs<'_>, outputs: u64) -> Result<Philox> {
        self.reserve(inputs, outputs.wrapping_mul(BLOCKS_PER_OUTPUT))
    }
}

fn check_algorithm(algorithm: &Tensor) -> Result<()> {
    let number = scalar(algorithm, "the algorithm")?;
    ensure!(
        number == PHILOX.into() || number == AUTOMATIC.into(),
        "the random algorithm {number} is not supported; only Philox ({PHILOX}) is"
    );
    Ok(())
}

/// The stream of a stateless op's `seed` operand.
pub(crate) fn from_seed(seed: &Tensor) -> Result<Philox> {
    let shape = seed.shape();
    ensure!(**shape == [2], "the seed needs shape [2], but has {shape}");
    let seed = seed.ints()?;
    Ok(Philox::scrambled([seed[0] as u64, seed[1] as u64]))
}

fn from_counter(key: &Tensor, counter: &Tensor) -> Result<Philox> {
    match (key.values()?, counter.values()?, key.rank(), counter.rank()) {
        (&[key], &[low, high, ..], 1, 1) => Ok(Philox::from_state([low, high, key])),
        _ => bail!(
            InvalidArgument,
            "the key and the counter need shapes [1] and [2], but have {} and {}",
            key.shape(),
            counter.shape()
        ),
    }
}

/// Moves a generator's state on, and returns where it was.
fn advance(state: &mut Tensor, blocks: u64) -> Result<Philox> {
    ensure!(
        state.dtype() == DType::I64 && state.rank() == 1 && state.len() >= 3,
        "a generator's state must be a vector of at least 3 int64, but is {} {}",
        state.dtype(),
        state.shape()
    );
    let words = &mut state.cells_mut::<u64>()?[..3];
    let start = Philox::from_state([words[0], words[1], words[2]]);
    words.copy_from_slice(&start.stretch(1, blocks).state());
    Ok(start)
}
