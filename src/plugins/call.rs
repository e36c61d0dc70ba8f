//! One run of a plugin's kernel.

use std::future::poll_fn;
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Poll, Waker};
use std::thread;
use std::time::Duration;

use millrace_exec::{Context, Inputs, Iteration, Outputs, Resources};
use millrace_graph::FunctionLibrary;
use millrace_tensor::{ALIGNMENT, DType, Error, Recycler, Result, Shape, Tensor, ensure, error};
use parking_lot::{Condvar, Mutex};

use crate::kernel::Created;
use crate::variables::Variables;
use crate::{Exchange, Node};

/// How often a step that waits for deferred work looks whether its run has been cancelled.
const CANCELLATION_POLL: Duration = Duration::from_millis(10);

/// What a running kernel can reach. It borrows nothing from the run, because the plugin may use it
/// from any thread, and may go on after the run has failed.
pub struct Call {
    /// A number that no other run has.
    pub step_id: i64,
    /// Where the kernel is among loops.
    pub iteration: Iteration,
    /// The functions of the graph or the eager context.
    pub library: FunctionLibrary,
    /// The kernel's end of the run's rendezvous.
    pub exchange: Exchange,
    /// What the library keeps for all kernels of the session or the eager context.
    pub services: Resources,
    pub(crate) variables: OnceLock<Arc<Variables>>,
    node: Arc<Node>,
    this: Weak<Call>,
    state: Mutex<State>,
    finished: Condvar,
}

#[derive(Default)]
struct State {
    /// A reference is a variable's handle.
    inputs: Vec<Tensor>,
    outputs: Vec<Option<Tensor>>,
    failure: Option<Error>,
    recycler: Recycler,
    /// The pieces of work that are left, and the call itself for as long as there are any.
    unfinished: usize,
    kept: Option<Arc<Call>>,
    waker: Option<Waker>,
    /// What must outlast the work, although its session may not.
    owners: Option<(Arc<Created>, Resources)>,
    /// Whether the run has stopped waiting.
    is_abandoned: bool,
}

/// A run's wait for a call. If that ends early, the call is told, so that it can finish too.
struct Wait(Arc<Call>);

impl Drop for Wait {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        if state.unfinished > 0 {
            state.is_abandoned = true;
            drop(state);
            self.0.exchange.give_up();
        }
    }
}

/// Plugins use aligned vector loads, whereas our tensors may be views that start anywhere.
pub(crate) fn is_aligned(tensor: &Tensor) -> bool {
    tensor.is_empty()
        || tensor.dtype().size().is_none()
        || tensor.address().align_offset(ALIGNMENT) == 0
}

pub(crate) fn aligned(tensor: Tensor) -> Result<Tensor> {
    match is_aligned(&tensor) {
        true => Ok(tensor),
        false => tensor.copy(),
    }
}

/// Starting and finishing.
impl Call {
    pub(crate) fn new(
        kernel: &Arc<Created>,
        cx: &Context<'_>,
        inputs: &mut Inputs<'_>,
    ) -> Result<Arc<Self>> {
        let inputs = (0..inputs.count()).map(|index| aligned(inputs.take(index)));
        let state = Mutex::new(State {
            inputs: inputs.collect::<Result<_>>()?,
            outputs: vec![None; kernel.node.outputs.dtypes().len()],
            owners: Some((kernel.clone(), cx.resources().clone())),
            ..State::default()
        });
        let call = Arc::new_cyclic(|this| Self {
            step_id: cx.step_id(),
            iteration: cx.iteration(),
            library: cx.library(),
            exchange: Exchange::new(cx.rendezvous().clone()),
            services: cx.services().clone(),
            variables: OnceLock::new(),
            node: kernel.node.clone(),
            this: this.clone(),
            state,
            finished: Condvar::new(),
        });
        if !kernel.allows_uninitialized_input {
            call.check_references()?;
        }
        Ok(call)
    }

    /// Runs `compute` as the first piece of work, with the run's spare buffers at hand.
    pub(crate) fn begin(&self, cx: &Context<'_>, compute: impl FnOnce()) {
        self.defer();
        cx.swap_recycler(&mut self.state.lock().recycler);
        compute();
        cx.swap_recycler(&mut self.state.lock().recycler);
        self.finish_deferred();
    }

    /// Counts a piece of work that goes on after the kernel has returned. The call lives, and its
    /// outputs wait, until there is none left.
    pub fn defer(&self) {
        let mut state = self.state.lock();
        state.unfinished += 1;
        state.kept = self.share();
    }

    /// Another owner of the call.
    pub fn share(&self) -> Option<Arc<Self>> {
        self.this.upgrade()
    }

    /// Counts one piece as done. What it returns may be the last owner of the call.
    pub fn finish_deferred(&self) -> Option<Arc<Self>> {
        let mut state = self.state.lock();
        state.unfinished = state.unfinished.saturating_sub(1);
        if state.unfinished > 0 {
            return None;
        }
        if let Some(variables) = self.variables.get() {
            variables.release();
        }
        let owners = state.owners.take();
        if state.is_abandoned {
            // This may delete the kernel, which would wait for the very thread that we are on.
            _ = millrace_compute::host::spawn(thread::Builder::new(), || drop(owners));
        } else {
            drop(owners);
        }
        self.finished.notify_all();
        state.waker.take().into_iter().for_each(Waker::wake);
        state.kept.take()
    }

    /// Blocks until the outputs are there.
    pub(crate) fn wait(self: Arc<Self>, cx: &Context<'_>) -> Result<Outputs> {
        let wait = Wait(self);
        let mut state = wait.0.state.lock();
        while state.unfinished > 0 {
            cx.check_cancelled()?;
            wait.0.finished.wait_for(&mut state, CANCELLATION_POLL);
        }
        state.inputs.drain(..).for_each(|input| cx.recycle(input));
        state.results()
    }

    /// The outputs, once they are there.
    pub(crate) fn later(self: Arc<Self>) -> impl Future<Output = Result<Outputs>> + Send {
        let wait = Wait(self);
        poll_fn(move |task| {
            let mut state = wait.0.state.lock();
            if state.unfinished == 0 {
                return Poll::Ready(state.results());
            }
            state.waker = Some(task.waker().clone());
            Poll::Pending
        })
    }

    /// Fails the step. Only the first reason counts.
    pub fn fail(&self, reason: Error) {
        self.state.lock().failure.get_or_insert(reason);
    }

    pub(crate) fn resources(&self) -> Result<Resources> {
        let state = self.state.lock();
        Ok(state.owners.as_ref().ok_or_else(has_finished)?.1.clone())
    }

    /// Fails if the step has.
    pub(crate) fn check(&self) -> Result<()> {
        self.state.lock().failure.clone().map_or(Ok(()), Err)
    }
}

impl State {
    fn results(&mut self) -> Result<Outputs> {
        self.inputs.clear();
        self.failure.take().map_or(Ok(()), Err)?;
        let unset = |index| error!(Internal, "the plugin's kernel left output {index} unset");
        (self.outputs.iter_mut().enumerate())
            .map(|(index, output)| output.take().ok_or_else(|| unset(index)))
            .collect()
    }
}

/// Inputs and outputs.
impl Call {
    /// The node that is being run.
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// An input. For a reference it is the variable's own buffer, which the kernel may write.
    pub fn input(&self, index: i32) -> Result<Tensor> {
        match self.node().inputs.is_ref(self.node().input(index)?.0) {
            true => self.referent(index),
            false => self.raw_input(index),
        }
    }

    /// The one tensor of the input argument `name`.
    pub fn input_named(&self, name: &str) -> Result<Tensor> {
        let range = self.node().input_range(name)?;
        ensure!(
            range.len() == 1,
            "the input '{name}' is a list of {} tensors, not one",
            range.len()
        );
        self.input(range.start as i32)
    }

    /// An input as it arrived, so that a reference is a handle.
    pub(crate) fn raw_input(&self, index: i32) -> Result<Tensor> {
        let index = self.node().input(index)?.0;
        (self.state.lock().inputs.get(index).cloned()).ok_or_else(has_finished)
    }

    /// An output that has been set.
    pub fn output(&self, index: i32) -> Result<Tensor> {
        let place = self.node().output(index)?.0;
        let output = self.state.lock().outputs[place].clone();
        output.ok_or_else(|| error!(FailedPrecondition, "output {index} has not been set"))
    }

    /// Sets an output. The wrong type also fails the step.
    pub fn set_output(&self, index: i32, tensor: Tensor) -> Result<()> {
        self.put_output(self.value_output(index, tensor.dtype())?, tensor);
        Ok(())
    }

    /// Sets an output to a new tensor, for the kernel to fill.
    pub fn allocate_output(&self, index: i32, dtype: DType, shape: &Shape) -> Result<Tensor> {
        let index = self.value_output(index, dtype)?;
        let tensor = self.allocate(dtype, shape)?;
        self.put_output(index, tensor.clone());
        Ok(tensor)
    }

    /// Like [`Call::allocate_output`], but reuses the first of the inputs `candidates` that has the
    /// right type and size and that nothing else reads, and says which.
    pub fn forward_or_allocate(
        &self,
        candidates: &[i32],
        index: i32,
        shape: &Shape,
    ) -> Result<(Tensor, Option<i32>)> {
        let dtype = self.node().output(index)?.1;
        for &candidate in candidates {
            let place = self.node().input(candidate)?.0;
            let fits = |input: &&Tensor| {
                input.is_unique() && input.dtype() == dtype && input.len() == shape.elements()
            };
            let input = self.state.lock().inputs.get(place).filter(fits).cloned();
            if let Some(input) = input {
                let output = input.reshaped(shape)?;
                self.set_output(index, output.clone())?;
                return Ok((output, Some(candidate)));
            }
        }
        Ok((self.allocate_output(index, dtype, shape)?, None))
    }

    /// A tensor whose numbers are arbitrary.
    pub fn allocate(&self, dtype: DType, shape: &Shape) -> Result<Tensor> {
        self.state.lock().recycler.tensor(dtype, shape)
    }

    pub(crate) fn put_output(&self, index: usize, tensor: Tensor) {
        // The old one goes outside the lock, since that may call a plugin's deallocator.
        let _old = self.state.lock().outputs[index].replace(tensor);
    }

    /// The index of an output that must be a value of this type.
    fn value_output(&self, index: i32, dtype: DType) -> Result<usize> {
        let (index, expected) = self.node().output(index)?;
        let is_ref = self.node().outputs.is_ref(index);
        if dtype == expected && !is_ref {
            return Ok(index);
        }
        let reference = if is_ref { " reference" } else { "" };
        let fault = error!(
            Internal,
            "the plugin's kernel gave a {dtype} tensor as output {index}, which must be a {expected}{reference}"
        );
        self.fail(fault.clone());
        Err(fault)
    }
}

fn has_finished() -> Error {
    error!(FailedPrecondition, "the kernel has finished")
}
