//! What the ops of one program share: devices, functions, resources and settings.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use millrace_compute::host::Birth;
use millrace_exec::fork::{check_whole, left_behind};
use millrace_exec::{Device, LOCAL_TASK, Registry, Runtime, RuntimeConfig, RuntimeOptions, Trust};
use millrace_graph::OpSignature;
use millrace_proto::ConfigProto;
use millrace_tape::FlowCache;
use millrace_tensor::{Result, bail, error};
use parking_lot::{Mutex, RwLock};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::custom::CustomDevices;
use crate::engine::Engine;
use crate::per_thread::PerThread;
use crate::remote::Joined;
use crate::tape::Tapes;
use crate::{Executor, Op, PlacementPolicy};

/// The settings of a new context.
#[derive(Clone, Debug, Default)]
pub struct ContextOptions {
    /// TensorFlow's settings: the thread and CPU counts, soft placement and its log.
    pub config: ConfigProto,
    /// Whether ops are queued, on threads that have not chosen an executor.
    pub is_async: bool,
    /// The policy of threads that have not chosen one.
    pub policy: PlacementPolicy,
    /// Whether the caller asks for the TFRT runtime, which is refused.
    pub wants_tfrt: bool,
    /// Whether its ops are kept from files and the network.
    pub trust: Trust,
}

/// Where ops execute. Any number of threads may use it at once.
pub struct Context {
    shared: Arc<Shared>,
    /// Only dropping the one that was made first ends the context.
    is_owner: bool,
}

impl Deref for Context {
    type Target = Shared;

    #[inline]
    fn deref(&self) -> &Shared {
        &self.shared
    }
}

/// The inside of a [`Context`].
pub struct Shared {
    pub(crate) engine: Arc<Engine>,
    /// Spares a new op the search of all signatures and the library's lock.
    kernel_names: FxHashSet<&'static str>,
    pub(crate) devices: RwLock<Vec<&'static Device>>,
    pub(crate) custom: CustomDevices,
    pub(crate) joined: Joined,
    pub(crate) places_softly: AtomicBool,
    pub(crate) logs_placement: AtomicBool,
    policy: PlacementPolicy,
    executor: Executor,
    per_thread: PerThread,
    pub(crate) tapes: Arc<Tapes>,
    /// The functions that gradients have derived from those of the library.
    pub(crate) derived: FlowCache,
    /// A name for each time that one of them was added to the library.
    pub(crate) derived_names: Mutex<Vec<Arc<str>>>,
    /// How often each function was added and not removed. Its lock orders changes to the library.
    pub(crate) function_uses: Mutex<FxHashMap<Arc<str>, usize>>,
    birth: Birth,
}

impl Context {
    /// A context that runs the kernels of `registry`.
    pub fn new(registry: Arc<Registry>, options: &ContextOptions) -> Result<Self> {
        if options.wants_tfrt {
            bail!(Unimplemented, "TFRT is not supported");
        }
        let config = &options.config;
        let runtime = RuntimeOptions::from_environment(config.intra_op_parallelism_threads);
        let shared = Arc::new(Shared {
            kernel_names: registry.kernel_names().collect(),
            engine: Arc::new(Engine::new(
                Runtime::new(registry, runtime)
                    .with_config(RuntimeConfig::new(config)?)
                    .confined_to(options.trust.confinement()),
            )),
            devices: Device::configured(config)?.into(),
            custom: CustomDevices::default(),
            joined: Joined::default(),
            places_softly: config.allow_soft_placement.into(),
            logs_placement: config.log_device_placement.into(),
            policy: options.policy,
            executor: Executor::new(options.is_async, 0),
            per_thread: PerThread::default(),
            tapes: Arc::default(),
            derived: FlowCache::default(),
            derived_names: Mutex::default(),
            function_uses: Mutex::default(),
            birth: Birth::now(),
        });
        let is_owner = true;
        Ok(Self { shared, is_owner })
    }

    /// The context, unless this is a forked child that cannot take it over.
    #[inline]
    pub fn usable(&self) -> Result<&Self> {
        if self.birth.is_inherited() {
            self.check_inheritance()?;
        }
        Ok(self)
    }

    #[cold]
    fn check_inheritance(&self) -> Result<()> {
        check_whole(self.birth, "the context")?;
        match self.joined.is_inherited() {
            true => Err(left_behind("a context in a cluster")),
            false => Ok(()),
        }
    }

    /// The same context, for work on another thread.
    pub(crate) fn share(&self) -> Self {
        Self {
            shared: self.shared.clone(),
            is_owner: false,
        }
    }

    /// Starts to describe a call of the op or function `name`.
    #[inline]
    pub fn new_op(&self, name: &str) -> Result<Op> {
        if !self.has_kernel(name) {
            self.signature(name)?;
        }
        Ok(Op::new(name))
    }

    #[inline]
    pub(crate) fn has_kernel(&self, name: &str) -> bool {
        self.kernel_names.contains(name)
    }

    /// The signature of an op or function.
    pub fn signature(&self, name: &str) -> Result<Arc<OpSignature>> {
        self.engine.signature(name)
    }

    /// Drops prepared kernels with their state, and spare memory.
    pub fn clear_caches(&self) {
        let runtime = &self.engine.runtime;
        runtime.resources().forget_kernel_state();
        runtime.forget_plans();
        self.engine.keep_kernels(|_| false);
    }

    /// Sends every op through the planner, as a function is, or again only those that need it.
    pub fn set_ops_as_functions(&self, enable: bool) {
        self.engine.set_always_plan(enable);
    }
}

/// Devices.
impl Context {
    /// The devices, with the host first.
    pub fn devices(&self) -> Vec<&'static Device> {
        self.devices.read().clone()
    }

    /// Adds `count` CPUs to the task called `task`, or to this one if that is empty. The host
    /// counts as one of them; no other may exist yet.
    pub fn add_cpus(&self, task: &str, count: i32) -> Result<()> {
        let mut added = Device::cpus(if task.is_empty() { LOCAL_TASK } else { task }, count)?;
        added.retain(|device| !device.is(Device::host()));
        let mut devices = self.devices.write();
        if let Some(known) = devices.iter().find(|&known| added.contains(known)) {
            bail!(
                InvalidArgument,
                "the context already has the device {known}"
            );
        }
        devices.extend(added);
        Ok(())
    }

    /// Whether an op that asks for a missing device runs on the host instead of failing.
    pub fn set_soft_placement(&self, enable: bool) {
        self.places_softly.store(enable, Relaxed);
    }

    /// Whether each op's device is logged.
    pub fn set_placement_log(&self, enable: bool) {
        self.logs_placement.store(enable, Relaxed);
    }

    /// The policy of the calling thread.
    pub fn placement_policy(&self) -> PlacementPolicy {
        self.per_thread.policy().unwrap_or(self.policy)
    }

    /// Sets the policy of the calling thread.
    pub fn set_thread_policy(&self, policy: PlacementPolicy) {
        self.per_thread.set_policy(policy);
    }
}

/// Executors.
impl Context {
    /// The executor of the calling thread.
    pub fn executor(&self) -> Executor {
        (self.per_thread.executor()).unwrap_or_else(|| self.executor.clone())
    }

    /// Sets the executor of the calling thread.
    pub fn set_thread_executor(&self, executor: Executor) {
        self.per_thread.set_executor(executor);
    }

    /// Waits for the executors of all threads, clears their errors, and returns the first.
    pub fn wait_for_all(&self) -> Result<()> {
        let mut outcome = Ok(());
        for queue in (self.executor.queue().cloned().into_iter()).chain(self.per_thread.queues()) {
            outcome = outcome.and(queue.wait());
            queue.clear_error();
        }
        outcome
    }

    /// The executor of the calling thread, if it is asynchronous.
    #[inline]
    pub(crate) fn async_executor(&self) -> Option<Executor> {
        match self.per_thread.executor() {
            Some(chosen) => Some(chosen).filter(Executor::is_async),
            None => self.executor.is_async().then(|| self.executor.clone()),
        }
    }
}

impl Drop for Context {
    /// Queued ops still run, so that their effects are not lost, but none may loop or wait.
    fn drop(&mut self) {
        if !self.is_owner {
            return;
        }
        if self.usable().is_err() {
            // Leaving the cluster would do so for the parent too.
            return std::mem::forget(self.shared.clone());
        }
        let reason = error!(Cancelled, "the context has been deleted");
        self.engine.runtime.cancellation().cancel(reason);
        self.cluster().inspect(|cluster| cluster.wind_down());
        // Each error has reached the handles of its op, and nobody else is left to tell.
        _ = self.executor.wait();
        if self.custom.has_any() {
            // Any executor may have ops that will call on a custom device.
            (self.per_thread.queues().iter()).for_each(|queue| _ = queue.wait());
        }
        self.custom.clear();
        self.leave_cluster();
        // Other threads may keep their references for long, or for good if a fork has left them behind.
        let chosen = self.per_thread.queues();
        (chosen.iter().chain(self.executor.queue())).for_each(|queue| queue.retire());
        self.engine.runtime.pool().dismiss();
    }
}
