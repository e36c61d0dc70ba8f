//! What a running kernel can reach.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use millrace_compute::ThreadPool;
use millrace_graph::{FunctionLibrary, FunctionRef};
use millrace_tensor::{DType, Element, Recycler, Result, Tensor, bail};
use parking_lot::Mutex;

use crate::callable::Specialized;
use crate::hash::combine;
use crate::{Callable, Rendezvous, Resources, RunControl, Runtime};

/// How deep functions may call themselves. Each level takes native stack, and callers' threads
/// may have little.
const MAX_CALL_DEPTH: usize = 64;

/// A buffer goes after this many runs have not needed it, so that a few signatures can take turns.
const RUNS_BETWEEN_TRIMS: u64 = 8;

/// The memory that one thread's runs reuse. Keeping it makes a steady run allocate only its results.
#[derive(Default)]
pub struct Workspace {
    pub(crate) recycler: RefCell<Recycler>,
    /// Empty slot tables, one for each level of nested plans.
    pub(crate) frames: RefCell<Vec<Vec<Option<Tensor>>>>,
    /// The plan of the last run, which spares the next one a look-up under a lock.
    pub(crate) last_plan: Option<Arc<Specialized>>,
    runs: u64,
}

impl Workspace {
    #[inline]
    pub(crate) fn begin_run(&mut self) {
        self.runs += 1;
        if self.runs.is_multiple_of(RUNS_BETWEEN_TRIMS) {
            self.recycler.get_mut().trim();
        }
    }
}

/// Which pass of which loop a kernel runs in. Both are zero outside loops.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct Iteration {
    /// Tells this execution of the loop from all others in the run.
    pub frame: u64,
    /// How many passes it has made before.
    pub index: i64,
}

impl Iteration {
    /// The first pass of a loop inside this one; `name` tells it from its neighbours. The
    /// number is TensorFlow's, because it goes into the keys of tensors that pass between tasks.
    pub fn enter(self, name: u64) -> Self {
        let frame = combine(self.frame, combine(self.index as u64, name));
        Self { frame, index: 0 }
    }
}

/// The services of one run, on the thread that drives it.
pub struct Context<'a> {
    pub(crate) runtime: &'a Runtime,
    pub(crate) control: &'a RunControl,
    pub(crate) workspace: &'a Workspace,
    call_depth: usize,
    iteration: Iteration,
}

impl<'a> Context<'a> {
    pub(crate) fn new(
        runtime: &'a Runtime,
        control: &'a RunControl,
        workspace: &'a Workspace,
    ) -> Self {
        Self {
            runtime,
            control,
            workspace,
            call_depth: 0,
            iteration: Iteration::default(),
        }
    }

    /// A tensor to fill: its numbers are arbitrary, and its strings and objects empty.
    #[inline]
    pub fn alloc(&self, dtype: DType, dims: &[usize]) -> Result<Tensor> {
        self.workspace.recycler.borrow_mut().tensor(dtype, dims)
    }

    /// A tensor of zeros.
    pub fn zeros(&self, dtype: DType, dims: &[usize]) -> Result<Tensor> {
        let mut tensor = self.alloc(dtype, dims)?;
        if dtype.size().is_some() {
            tensor.bytes_mut()?.fill(0);
        }
        Ok(tensor)
    }

    /// A tensor that holds a copy of `values`, which must fill the shape.
    pub fn tensor<T: Element>(&self, dims: &[usize], values: &[T]) -> Result<Tensor> {
        let mut tensor = self.alloc(T::DTYPE, &[values.len()])?.reshaped(dims)?;
        T::assign_all(tensor.values_mut()?, values)?;
        Ok(tensor)
    }

    /// Working memory with arbitrary contents, aligned to a cache line, and reused once dropped.
    #[inline]
    pub fn scratch<T: Element>(&self, len: usize) -> Result<Scratch<'a, T>> {
        let tensor = (len > 0)
            .then(|| self.alloc(T::DTYPE, &[len]))
            .transpose()?;
        Ok(Scratch {
            tensor,
            workspace: self.workspace,
            element: PhantomData,
        })
    }

    /// Offers the buffer of a temporary tensor for reuse. Inputs come back by themselves.
    #[inline]
    pub fn recycle(&self, tensor: Tensor) {
        self.workspace.recycler.borrow_mut().recycle(tensor);
    }

    /// Exchanges the spare buffers for `other`, for a kernel that allocates from several threads.
    pub fn swap_recycler(&self, other: &mut Recycler) {
        std::mem::swap(&mut *self.workspace.recycler.borrow_mut(), other);
    }

    /// A number that no other run has.
    pub fn step_id(&self) -> i64 {
        self.control.step_id()
    }

    /// The number by which TensorFlow's workers know the run's collectives.
    pub fn collective_step(&self) -> i64 {
        self.control.collective_step()
    }

    /// Where the kernel is among loops.
    #[inline]
    pub fn iteration(&self) -> Iteration {
        self.iteration
    }

    /// The context for the steps of one pass of a loop.
    #[inline]
    pub fn in_iteration(&self, iteration: Iteration) -> Self {
        Self { iteration, ..*self }
    }

    /// The functions, as they are now.
    pub fn library(&self) -> FunctionLibrary {
        self.runtime.library()
    }

    /// The threads that may share a kernel's work.
    #[inline]
    pub fn pool(&self) -> &'a ThreadPool {
        self.runtime.pool()
    }

    /// The state that outlives the run.
    pub fn resources(&self) -> &'a Resources {
        self.runtime.resources()
    }

    /// See [`Runtime::services`].
    pub fn services(&self) -> &'a Resources {
        self.runtime.services()
    }

    /// Where the steps of this run send each other tensors.
    pub fn rendezvous(&self) -> &'a Arc<Rendezvous> {
        self.control.rendezvous()
    }

    /// Fails once the run is cancelled or out of time. Loops without a bound must call it.
    #[inline]
    pub fn check_cancelled(&self) -> Result<()> {
        self.runtime.cancellation().check()?;
        self.control.check()
    }

    /// Tells the profile, if one is being taken, of arithmetic that the kernel does.
    #[inline]
    pub fn count_flops(&self, flops: impl FnOnce() -> f64) {
        if let Some(profile) = self.control.profile() {
            profile.count_flops(flops());
        }
    }

    /// Runs a function of the library, planning it on first use.
    pub fn call(&self, function: &FunctionRef, arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let callable = self.function(function)?;
        self.call_planned(&callable, arguments)
    }

    /// A function of the library, to keep. It can be called even after the library has lost it.
    pub fn function(&self, function: &FunctionRef) -> Result<Arc<Callable>> {
        self.runtime.function(function)
    }

    /// Runs what [`Context::function`] gave.
    pub fn call_planned(&self, function: &Callable, arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
        if self.call_depth == MAX_CALL_DEPTH {
            bail!(
                ResourceExhausted,
                "calls of functions nest deeper than {MAX_CALL_DEPTH} levels"
            );
        }
        self.check_cancelled()?;
        let inner = Context {
            call_depth: self.call_depth + 1,
            ..*self
        };
        function.call(&inner, arguments)
    }

    /// Calls a function once for each list of arguments, with the calls shared among the pool.
    pub fn call_each(
        &self,
        function: &Callable,
        arguments: Vec<Vec<Tensor>>,
    ) -> Vec<Result<Vec<Tensor>>> {
        let (runtime, call_depth, iteration) = (self.runtime, self.call_depth, self.iteration);
        let calls: Vec<_> = arguments.into_iter().map(Ok).map(Mutex::new).collect();
        let lanes: Vec<_> = (0..self.pool().threads())
            .map(|_| Mutex::new((self.control.branch(), Workspace::default())))
            .collect();
        self.pool().run(calls.len(), |index, lane| {
            let (mut call, lane) = (calls[index].lock(), lanes[lane].lock());
            let cx = Context {
                call_depth,
                iteration,
                ..Context::new(runtime, &lane.0, &lane.1)
            };
            if let Ok(arguments) = &mut *call {
                *call = cx.call_planned(function, std::mem::take(arguments));
            }
        });
        calls.into_iter().map(Mutex::into_inner).collect()
    }
}

/// A slice from [`Context::scratch`].
pub struct Scratch<'a, T> {
    /// `None` when empty.
    tensor: Option<Tensor>,
    workspace: &'a Workspace,
    element: PhantomData<T>,
}

impl<T: Element> Deref for Scratch<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        self.tensor
            .as_ref()
            .and_then(|tensor| tensor.cells().ok())
            .unwrap_or_default()
    }
}

impl<T: Element> DerefMut for Scratch<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        self.tensor
            .as_mut()
            .and_then(|tensor| tensor.cells_mut().ok())
            .unwrap_or_default()
    }
}

impl<T> Drop for Scratch<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(tensor) = self.tensor.take() {
            self.workspace.recycler.borrow_mut().recycle(tensor);
        }
    }
}
