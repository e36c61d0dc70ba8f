//! What the runs of one session or eager context share.

use std::env;
use std::num::NonZero;
use std::sync::Arc;

use millrace_compute::ThreadPool;
use millrace_files::{Confinement, Trust};
use millrace_graph::{Function, FunctionLibrary, FunctionRef};
use millrace_proto::ConfigProto;
use millrace_tensor::Result;
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use crate::optimizer::Switches;
use crate::{Callable, Cancellation, Registry, Resources};

/// The choices that are fixed when a runtime is made.
#[derive(Clone, Copy, Debug)]
pub struct RuntimeOptions {
    /// How many threads may share a kernel's work, the caller's included.
    pub threads: usize,
    /// Whether to fold, freeze and fuse. Without it every node runs as written.
    pub optimize: bool,
}

impl RuntimeOptions {
    /// The options for a `ConfigProto`'s intra-op thread count, with what that leaves open taken
    /// from `TF_NUM_INTRAOP_THREADS`, `MILLRACE_OPTIMIZE` and the machine.
    pub fn from_environment(intra_op_threads: i32) -> Self {
        let threads = (usize::try_from(intra_op_threads).ok())
            .and_then(NonZero::new)
            .or_else(|| env::var("TF_NUM_INTRAOP_THREADS").ok()?.parse().ok())
            .map_or_else(millrace_compute::host::cores, NonZero::get);
        let optimize = env::var_os("MILLRACE_OPTIMIZE").is_none_or(|value| value != "0");
        Self { threads, optimize }
    }
}

/// A `ConfigProto` with the nested options that a runtime reads already decoded.
#[derive(Clone, Default)]
pub struct RuntimeConfig {
    proto: ConfigProto,
    plugin_switches: Option<Switches>,
}

impl RuntimeConfig {
    /// Malformed `graph_options` are `InvalidArgument`.
    pub fn new(proto: &ConfigProto) -> Result<Self> {
        Ok(Self {
            proto: proto.clone(),
            plugin_switches: Switches::of(proto)?,
        })
    }

    /// The message that it was made from.
    pub fn proto(&self) -> &ConfigProto {
        &self.proto
    }
}

/// Kernels, threads, resources and functions. Clones share them.
#[derive(Clone)]
pub struct Runtime {
    registry: Arc<Registry>,
    config: RuntimeConfig,
    optimize: bool,
    fuse: bool,
    pool: Arc<ThreadPool>,
    confinement: Option<Arc<Confinement>>,
    resources: Resources,
    services: Resources,
    cancellation: Arc<Cancellation>,
    library: Arc<RwLock<FunctionLibrary>>,
    /// The functions that kernels have made. Their names hold a hash of their contents.
    derived: Arc<RwLock<FxHashMap<Arc<str>, Arc<Function>>>>,
    /// For each logical CPU, the functions that kernels have called, and that were not inlined.
    called: Arc<RwLock<FxHashMap<u32, Callables>>>,
}

type Callables = FxHashMap<FunctionRef, Arc<Callable>>;

impl Runtime {
    /// A runtime without resources or functions, which trusts its graphs if the process does.
    pub fn new(registry: Arc<Registry>, options: RuntimeOptions) -> Self {
        let runtime = Self {
            registry,
            config: RuntimeConfig::default(),
            optimize: options.optimize,
            fuse: true,
            pool: ThreadPool::new(options.threads).into(),
            confinement: None,
            resources: Resources::default(),
            services: Resources::default(),
            cancellation: Arc::default(),
            library: Arc::default(),
            derived: Arc::default(),
            called: Arc::default(),
        };
        runtime.confined_to(Trust::default().confinement())
    }

    /// The same, with kernels that can use only these folders, if any are given. A trusting runtime
    /// must not have planned anything yet.
    #[must_use]
    pub fn confined_to(self, confinement: Option<Arc<Confinement>>) -> Self {
        let Some(folders) = confinement.clone() else {
            return self;
        };
        // A kernel may hand its work to the pool.
        let pool = ThreadPool::new(self.pool.threads()).within(move |live| {
            let _confined = folders.enter();
            live();
        });
        Self {
            pool: pool.into(),
            confinement,
            ..self
        }
    }

    /// The folders that its graphs are kept to, unless they are trusted.
    pub fn confinement(&self) -> Option<&Arc<Confinement>> {
        self.confinement.as_ref()
    }

    /// The same, with the settings that it shows to kernels that ask, and that say whether a
    /// plugin's optimiser is used.
    #[must_use]
    pub fn with_config(self, config: RuntimeConfig) -> Self {
        let optimizer = config.plugin_switches.and_then(Switches::optimizer);
        Self {
            config,
            optimize: self.optimize && optimizer.is_none_or(|plugin| plugin.allows_folding),
            fuse: optimizer.is_none_or(|plugin| plugin.allows_fusion),
            ..self
        }
    }

    /// The same, with resources that other runtimes may share.
    #[must_use]
    pub fn with_resources(self, resources: Resources) -> Self {
        Self { resources, ..self }
    }

    /// The same, for the ops of the logical CPU with this number. Its plans are for it alone.
    #[must_use]
    pub fn on_cpu(&self, cpu: u32) -> Self {
        self.clone().with_resources(self.resources.on_cpu(cpu))
    }

    /// What the logical CPUs have in common and no graph can name, such as their collectives.
    pub fn services(&self) -> &Resources {
        &self.services
    }

    /// The settings that it was given.
    pub fn config(&self) -> &ConfigProto {
        self.config.proto()
    }

    /// A runtime on the same threads and resources, with functions and a cancellation of its own.
    #[must_use]
    pub fn sibling(&self) -> Self {
        Self {
            cancellation: Arc::default(),
            library: Arc::default(),
            derived: Arc::default(),
            called: Arc::default(),
            ..self.clone()
        }
    }

    /// The ops.
    #[inline]
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// The same, for another runtime to have too.
    pub fn shared_registry(&self) -> Arc<Registry> {
        self.registry.clone()
    }

    /// The threads.
    #[inline]
    pub fn pool(&self) -> &ThreadPool {
        &self.pool
    }

    /// The variables and other state.
    #[inline]
    pub fn resources(&self) -> &Resources {
        &self.resources
    }

    /// The switch that stops every run, now and later.
    #[inline]
    pub fn cancellation(&self) -> &Cancellation {
        &self.cancellation
    }

    pub(crate) fn optimizes(&self) -> bool {
        self.optimize
    }

    pub(crate) fn fuses(&self) -> bool {
        self.fuse
    }

    pub(crate) fn plugin_switches(&self) -> Option<Switches> {
        self.config.plugin_switches
    }

    /// The functions, as they are now.
    pub fn library(&self) -> FunctionLibrary {
        self.library.read_recursive().clone()
    }

    /// Takes over a library that has only gained functions, so that earlier plans stay right.
    pub fn use_library(&self, library: &FunctionLibrary) {
        *self.library.write() = library.clone();
    }

    /// Takes over any library, and forgets the plans of the functions that kernels have called.
    pub fn replace_library(&self, library: FunctionLibrary) {
        let mut current = self.library.write();
        *current = library;
        self.forget_plans();
    }

    /// Forgets the plans of the functions that kernels have called.
    pub fn forget_plans(&self) {
        self.called.write().clear();
    }

    pub(crate) fn add_derived(&self, function: Arc<Function>) {
        (self.derived.write()).insert(function.name().clone(), function);
    }

    pub(crate) fn function(&self, function: &FunctionRef) -> Result<Arc<Callable>> {
        let cpu = self.resources.cpu();
        if let Some(callable) = (self.called.read().get(&cpu)).and_then(|all| all.get(function))
            && callable.is_current(self)
        {
            return Ok(callable.clone());
        }
        // Held to the end, so that a plan of a replaced function cannot be stored.
        let library = self.library.read_recursive();
        let mut all = library.clone();
        for derived in self.derived.read().values() {
            all.add(derived.clone(), self.registry().ops())?;
        }
        let callable = Arc::new(Callable::from_function(self, &all, function)?);
        let mut called = self.called.write();
        let known = called.entry(cpu).or_default().entry(function.clone());
        let known = known.or_insert(callable.clone());
        if !known.is_current(self) {
            *known = callable;
        }
        Ok(known.clone())
    }
}
