//! The arrays by which C describes a run.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use millrace_graph::{Graph, NodeId, Output, split_output_name};
use millrace_session::Request;
use millrace_tensor::{ALIGNMENT, Code, Result, Tensor};
use smallvec::SmallVec;

use super::graph::{TF_Graph, TF_Operation, TF_Output};
use crate::boundary::{array, out_array, shared, text};
use crate::tf_tensor::TF_Tensor;

/// A run's feeds, fetches or targets, which need no allocation unless they are very many.
pub(crate) type List<T> = SmallVec<[T; 16]>;

/// Converts each of `items` onto the end of `list`, which is filled in place because it is large to move.
#[inline]
pub(crate) fn convert<S: Copy, T>(
    list: &mut List<T>,
    items: &[S],
    convert: impl Fn(S) -> Result<T>,
) -> Result<()> {
    items
        .iter()
        .try_for_each(|&item| convert(item).map(|item| list.push(item)))
}

/// What a run feeds, fetches and targets.
#[derive(Default)]
pub(crate) struct Nodes {
    feeds: List<Output>,
    fetches: List<Output>,
    targets: List<NodeId>,
}

impl Nodes {
    /// # Safety
    /// Each operation is NULL or valid.
    #[inline]
    pub(crate) unsafe fn read(
        &mut self,
        graph: &TF_Graph,
        inputs: &[TF_Output],
        outputs: &[TF_Output],
        targets: &[*const TF_Operation],
    ) -> Result<()> {
        // SAFETY: by the contract.
        unsafe {
            convert(&mut self.feeds, inputs, |input| graph.output(input))?;
            convert(&mut self.fetches, outputs, |output| graph.output(output))?;
            convert(&mut self.targets, targets, |oper| graph.node_id(oper))
        }
    }

    /// The nodes that three arrays name, each given by its start and length.
    ///
    /// # Safety
    /// Each array holds that many C strings.
    pub(crate) unsafe fn named(
        graph: &Graph,
        arrays: [(*mut *const c_char, c_int); 3],
    ) -> Result<Self> {
        // SAFETY: by the contract.
        let [inputs, outputs, targets] =
            arrays.map(|(start, len)| unsafe { array(start, len, "names") });
        // SAFETY: by the contract.
        let name = |name| unsafe { text(name, "a name") };
        let output = |tensor| {
            graph
                .find_output(name(tensor)?)
                .map_err(|error| error.with_code(Code::InvalidArgument))
        };
        let node = |target| graph.require(split_output_name(name(target)?).0);
        let mut nodes = Self::default();
        convert(&mut nodes.feeds, inputs?, output)?;
        convert(&mut nodes.fetches, outputs?, output)?;
        convert(&mut nodes.targets, targets?, node)?;
        Ok(nodes)
    }

    #[inline]
    pub(crate) fn request<'a>(&'a self, values: &'a [&'a Tensor]) -> Request<'a> {
        Request {
            feeds: &self.feeds,
            values,
            fetches: &self.fetches,
            targets: &self.targets,
        }
    }
}

/// The tensors that a run is given, and the places for its results.
pub(crate) struct Values {
    pub(crate) input_values: *const *mut TF_Tensor,
    pub(crate) ninputs: c_int,
    pub(crate) output_values: *mut Option<Box<TF_Tensor>>,
    pub(crate) noutputs: c_int,
}

impl Values {
    /// Has `run` fill in the results, all of which are NULL after a failure.
    ///
    /// # Safety
    /// The arrays have their stated lengths, and each input is a tensor or NULL.
    #[inline]
    pub(crate) unsafe fn exchange(
        self,
        run: impl FnOnce(&[&Tensor], &mut [Option<Box<TF_Tensor>>]) -> Result<()>,
    ) -> Result<()> {
        // A caller may pass one array for both kinds of value, so the inputs are read first.
        let mut values = List::new();
        // SAFETY: by the contract.
        let values_read = unsafe { read_values(&mut values, self.input_values, self.ninputs) };
        // SAFETY: by the contract.
        let results =
            clear(unsafe { out_array(self.output_values, self.noutputs, "output_values") }?);
        values_read?;
        run(&values, results).inspect_err(|_| results.fill_with(|| None))
    }
}

/// Puts a run's input tensors onto the end of `values`.
///
/// # Safety
/// The array has that length, and each input is NULL or a tensor that outlives `values`.
#[inline]
pub(crate) unsafe fn read_values(
    values: &mut List<&Tensor>,
    start: *const *mut TF_Tensor,
    count: c_int,
) -> Result<()> {
    // SAFETY: by the contract.
    unsafe {
        convert(values, array(start, count, "input_values")?, |value| {
            Ok(shared(value, "an input value")?.tensor())
        })
    }
}

/// Sets each output to NULL.
#[inline]
fn clear<T>(outputs: &mut [MaybeUninit<Option<T>>]) -> &mut [Option<T>] {
    outputs.fill_with(|| MaybeUninit::new(None));
    // SAFETY: every element was just initialised.
    unsafe { outputs.assume_init_mut() }
}

/// Callers write to outputs, which must not reach a constant, a variable or an input; and they may
/// rely on TensorFlow's alignment, which a view of a larger tensor can lack.
#[inline]
pub(crate) fn detached(output: Tensor) -> Result<Tensor> {
    match output.is_unique() && output.address().align_offset(ALIGNMENT) == 0 {
        true => Ok(output),
        false => output.copy(),
    }
}
