//! Preparing, caching and running kernels: the part of a context that queued ops keep alive.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use millrace_exec::{
    Cancellation, Device, Lanes, PreparedOp, Rendezvous, RunControl, Runtime, Workspace,
};
use millrace_graph::{Attrs, OpSignature};
use millrace_tensor::{DType, Result, Tensor, error};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::cache::{LONGEST_KEY, LocalCache, SharedCache};
use crate::handle::collect_spares;
use crate::tracer::Tracer;
use crate::{Op, SharedHandle};

/// A prepared op, with the attributes that its gradient rule will read.
pub(crate) struct Kernel {
    prepared: PreparedOp,
    pub(crate) attrs: Attrs,
}

impl Deref for Kernel {
    type Target = PreparedOp;

    #[inline]
    fn deref(&self) -> &PreparedOp {
        &self.prepared
    }
}

/// What a run reuses.
#[derive(Default)]
pub(crate) struct Scratch {
    workspace: Workspace,
    /// For the runs that need no control of their own.
    control: RunControl,
    results: Vec<Tensor>,
}

/// One caller's state.
#[derive(Default)]
struct Lane {
    key: Vec<u8>,
    cache: LocalCache,
    scratch: Scratch,
}

/// One execution of a prepared kernel.
pub(crate) struct Call<'a> {
    pub(crate) kernel: &'a PreparedOp,
    pub(crate) inputs: &'a [SharedHandle],
    pub(crate) device: &'static Device,
    pub(crate) cancellation: Option<&'a Arc<Cancellation>>,
}

pub(crate) struct Engine {
    /// That of the first logical CPU.
    pub(crate) runtime: Runtime,
    /// Those of the others, by their numbers.
    other_runtimes: Mutex<FxHashMap<u32, Arc<Runtime>>>,
    pub(crate) tracer: Tracer,
    always_plan: AtomicBool,
    /// The revision of the registry that the cached kernels were chosen from.
    revision: AtomicU64,
    cache: SharedCache,
    lanes: Lanes<Lane>,
    /// Where `Send` and `Recv` ops meet.
    rendezvous: Arc<Rendezvous>,
}

impl Engine {
    pub(crate) fn new(runtime: Runtime) -> Self {
        Self {
            revision: runtime.registry().revision().into(),
            runtime,
            other_runtimes: Mutex::default(),
            tracer: Tracer::default(),
            always_plan: AtomicBool::new(false),
            cache: SharedCache::default(),
            lanes: Lanes::new(),
            rendezvous: Arc::default(),
        }
    }

    pub(crate) fn signature(&self, name: &str) -> Result<Arc<OpSignature>> {
        let (library, ops) = (self.runtime.library(), self.runtime.registry().ops());
        if library.get(name).is_none() && !ops.contains(name) {
            return Err(error!(
                NotFound,
                "'{name}' is neither an op nor a function of this context"
            ));
        }
        library.signature(name, ops)
    }

    /// The runtime of a logical CPU, unless that is the first.
    #[inline]
    fn other_runtime(&self, cpu: u32) -> Option<Arc<Runtime>> {
        (cpu != 0).then(|| {
            let mut known = self.other_runtimes.lock();
            let make = || Arc::new(self.runtime.on_cpu(cpu));
            known.entry(cpu).or_insert_with(make).clone()
        })
    }

    pub(crate) fn set_always_plan(&self, always_plan: bool) {
        if self.always_plan.swap(always_plan, Ordering::Relaxed) != always_plan {
            self.keep_kernels(|_| false);
        }
    }

    /// Drops the other prepared kernels, and spare buffers.
    pub(crate) fn keep_kernels(&self, keep: impl Fn(&Kernel) -> bool) {
        self.cache.retain(keep);
        self.lanes.clear_idle();
    }

    /// Lends `work` the op's kernel for a device, which is prepared first if no cache has it.
    #[inline]
    pub(crate) fn with_kernel<R>(
        &self,
        op: &Op,
        device: &Device,
        work: impl FnOnce(&Arc<Kernel>, &mut Scratch) -> Result<R>,
    ) -> Result<R> {
        let revision = self.runtime.registry().revision();
        if self.revision.load(Ordering::Acquire) != revision {
            self.keep_kernels(|_| false);
            self.revision.store(revision, Ordering::Release);
        }
        self.lanes.with(
            |Lane {
                 key,
                 cache,
                 scratch,
             }| {
                op.write_key(device.id(), key);
                let outcome = cache.with(
                    &self.cache,
                    key,
                    || self.prepare(op, device.id()),
                    |kernel| work(kernel, scratch),
                );
                if key.len() > LONGEST_KEY {
                    *key = Vec::new();
                }
                outcome
            },
        )
    }

    fn prepare(&self, op: &Op, cpu: u32) -> Result<Arc<Kernel>> {
        let signature = self.signature(op.name())?;
        let attrs = op.final_attrs(&signature)?;
        let always_plan = self.always_plan.load(Ordering::Relaxed);
        let types = op.input_types();
        let other = self.other_runtime(cpu);
        let runtime = other.as_deref().unwrap_or(&self.runtime);
        let prepared = PreparedOp::new(runtime, &signature, &attrs, types, always_plan)?;
        Ok(Arc::new(Kernel { prepared, attrs }))
    }

    /// Runs a call that an executor had queued.
    pub(crate) fn run_queued(&self, call: &Call<'_>) -> Result<Vec<Tensor>> {
        let mut outputs = Vec::new();
        (self.lanes).with(|lane| self.run(call, &mut lane.scratch, |made| outputs.push(made)))?;
        Ok(outputs)
    }

    /// Waits for the inputs and runs the kernel. Only if that succeeds does `emit` get the outputs.
    #[inline]
    pub(crate) fn run(
        &self,
        call: &Call<'_>,
        scratch: &mut Scratch,
        emit: impl FnMut(Tensor),
    ) -> Result<()> {
        let mut inputs = SmallVec::<[&Tensor; 4]>::new();
        for input in call.inputs {
            inputs.push(input.tensor()?);
        }
        collect_spares(&mut scratch.workspace);
        scratch.results.clear();
        let is_usual = call.kernel.is_plain() && call.device.id() == 0;
        if !is_usual || inputs.is_empty() || self.tracer.is_on() {
            self.run_with_care(call, &inputs, scratch)?;
        } else {
            let (workspace, results) = (&mut scratch.workspace, &mut scratch.results);
            (call.kernel).run(&self.runtime, &scratch.control, workspace, &inputs, results)?;
        }
        for result in &mut scratch.results {
            // tfjs-node frees the strings of a handle that it deletes, so nothing else may have them.
            if result.dtype() == DType::String {
                result.make_unique()?;
            }
        }
        scratch.results.drain(..).for_each(emit);
        Ok(())
    }

    /// Runs what may wait, be cancelled, be traced, or return a constant, plugins' kernels, and
    /// the ops of other logical CPUs.
    fn run_with_care(
        &self,
        call: &Call<'_>,
        inputs: &[&Tensor],
        scratch: &mut Scratch,
    ) -> Result<()> {
        let (kernel, mut control) = (call.kernel, RunControl::default());
        if let Some(cancellation) = call.cancellation {
            control.set_cancellation(cancellation.clone());
        }
        if !kernel.is_plain() && kernel.callee().is_none() {
            control.set_rendezvous(self.rendezvous.clone());
        }
        self.tracer.begin(&mut control);
        let (workspace, results) = (&mut scratch.workspace, &mut scratch.results);
        let other = self.other_runtime(call.device.id());
        let runtime = other.as_deref().unwrap_or(&self.runtime);
        kernel.run(runtime, &control, workspace, inputs, results)?;
        self.tracer.end(&self.runtime, call, &control)?;

        // Callers write to results, which must not change a constant that later runs will give.
        let is_computed = kernel.is_plain() && !inputs.is_empty();
        for result in results.iter_mut().filter(|_| !is_computed) {
            if result.dtype().size().is_some()
                && inputs
                    .iter()
                    .all(|input| input.address() != result.address())
            {
                result.make_unique()?;
            }
        }
        Ok(())
    }
}
