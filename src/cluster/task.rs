//! What the services of one server share.

use std::any::{Any, TypeId};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use millrace_exec::{
    Cancellation, Device, Registry, Resources, Runtime, RuntimeConfig, RuntimeOptions,
};
use millrace_proto::{Bytes, ConfigProto};
use millrace_tensor::{Result, ensure, error};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use crate::messages::{DeviceAttributes, ServerDef};
use crate::worker::Steps;
use crate::{Cluster, Settings};

/// What TensorFlow reports for a CPU, and does not enforce either.
const CPU_MEMORY: i64 = 256 << 20;

/// A positive number that no other process will pick, for a step, a request or an incarnation.
pub fn unique_id() -> i64 {
    (RandomState::new().hash_one(std::process::id()) >> 1).max(1) as i64
}

/// A client's view of a task: its name, its peers and its variables.
pub struct WorkerSession {
    /// The task's name, which a session that brings its own cluster may choose.
    pub name: String,
    /// Where `_Recv` finds its senders.
    pub cluster: Cluster,
    /// The task's own, unless the session is isolated.
    pub resources: Resources,
}

/// One member of a cluster.
pub struct Task {
    registry: Arc<Registry>,
    def: ServerDef,
    config: RuntimeConfig,
    settings: Settings,
    devices: Vec<&'static Device>,
    incarnation: u64,
    own: RwLock<Arc<WorkerSession>>,
    steps: Steps,
    states: Mutex<FxHashMap<TypeId, Arc<dyn Any + Send + Sync>>>,
    stopping: Cancellation,
}

impl Task {
    pub(crate) fn new(registry: Arc<Registry>, def: ServerDef, settings: Settings) -> Result<Self> {
        let config = def.default_session_config.clone().unwrap_or_default();
        let name = def.task_name();
        let cpus = config.device_count.get("CPU").copied().unwrap_or(1);
        ensure!(cpus > 0, "a CPU is needed, but device_count gives {cpus}");
        Ok(Self {
            registry,
            config: RuntimeConfig::new(&config)?,
            settings,
            devices: Device::cpus(&name, cpus)?,
            incarnation: unique_id() as u64,
            own: RwLock::new(Arc::new(WorkerSession {
                name,
                cluster: Cluster::new(&def.cluster.clone().unwrap_or_default())?,
                resources: Resources::default(),
            })),
            def,
            steps: Steps::default(),
            states: Mutex::default(),
            stopping: Cancellation::default(),
        })
    }

    /// The definition that it was started with.
    pub fn def(&self) -> &ServerDef {
        &self.def
    }

    /// That definition's `default_session_config`.
    pub fn config(&self) -> &ConfigProto {
        self.config.proto()
    }

    /// What the environment said when it was made.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The ops.
    pub fn registry(&self) -> &Arc<Registry> {
        &self.registry
    }

    /// The logical CPUs.
    pub fn devices(&self) -> &[&'static Device] {
        &self.devices
    }

    /// Tells this task's devices from those of an earlier process at the same address.
    pub fn incarnation(&self) -> u64 {
        self.incarnation
    }

    /// The devices as peers are told of them.
    pub fn device_attributes(&self) -> Vec<DeviceAttributes> {
        let describe = |device: &&Device| DeviceAttributes {
            name: device.to_string(),
            device_type: "CPU".into(),
            memory_limit: CPU_MEMORY,
            locality: Some(Bytes::new()),
            incarnation: self.incarnation,
            physical_device_desc: String::new(),
            xla_global_id: -1,
        };
        self.devices.iter().map(describe).collect()
    }

    /// The task's own name, cluster and resources, which clients without a session use.
    pub fn own(&self) -> Arc<WorkerSession> {
        self.own.read().clone()
    }

    /// Gives the task other peers. Sessions keep those that they were opened with.
    pub fn set_cluster(&self, cluster: Cluster) {
        let mut own = self.own.write();
        *own = Arc::new(WorkerSession {
            name: own.name.clone(),
            cluster,
            resources: own.resources.clone(),
        });
    }

    /// A view of this task. It has the task's own name and cluster unless `def` has a cluster.
    pub fn view(&self, def: Option<&ServerDef>, is_isolated: bool) -> Result<WorkerSession> {
        let own = self.own();
        let given = def.and_then(|def| Some((def, def.cluster.as_ref()?)));
        let (name, cluster) = match given.filter(|(_, cluster)| !cluster.job.is_empty()) {
            Some((def, cluster)) => (def.task_name(), Cluster::new(cluster)?),
            None => (own.name.clone(), own.cluster.clone()),
        };
        let resources = match is_isolated {
            true => Resources::default(),
            false => own.resources.clone(),
        };
        Ok(WorkerSession {
            name,
            cluster,
            resources,
        })
    }

    /// A runtime for a session's graphs or ops, on its resources.
    pub fn new_runtime(self: &Arc<Self>, session: &WorkerSession) -> Runtime {
        let options = RuntimeOptions::from_environment(self.config().intra_op_parallelism_threads);
        let runtime = Runtime::new(self.registry.clone(), options).with_config(self.config.clone());
        self.lend_collectives(&runtime);
        runtime.with_resources(session.resources.clone())
    }

    /// The rendezvous of each step.
    pub fn steps(&self) -> &Steps {
        &self.steps
    }

    /// A service's own state, made on first use. The task lets go of it when it stops, so the
    /// state's `Drop` is the place to end the service's work.
    pub fn state<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut states = self.states.lock();
        if self.stopping.check().is_err() {
            return Arc::default();
        }
        let state = (states.entry(TypeId::of::<T>())).or_insert_with(|| Arc::<T>::default());
        state.clone().downcast().unwrap_or_default()
    }

    pub(crate) fn stop(&self) {
        let reason = error!(Unavailable, "{} has stopped", self.def.task_name());
        self.stopping.cancel(reason.clone());
        self.steps.abort_all(&reason);
        // Dropped outside the lock, since a state's last act may be to ask for another.
        let states = std::mem::take(&mut *self.states.lock());
        drop(states);
    }
}
