//! Named state, such as variables and tables, and the handles that ops pass around.

use std::any::{Any, TypeId};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use millrace_graph::Attrs;
use millrace_tensor::{DType, Result, Tensor, error};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::Variable;

/// The `shared_name` with which TensorFlow asks for a new variable in every run.
const ANONYMOUS: &str = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

/// The name under which a node's resource is shared; `None` if each run makes a new one.
pub fn resource_name<'a>(node: &'a str, attrs: &'a Attrs) -> Result<Option<&'a str>> {
    Ok(match attrs.string("shared_name")? {
        ANONYMOUS => None,
        "" => Some(node),
        shared => Some(shared),
    })
}

/// The element of a resource tensor. It holds its resource, so that using it needs no look-up.
#[derive(Clone)]
pub struct Handle {
    name: Arc<str>,
    resource: Arc<dyn Any + Send + Sync>,
}

impl Handle {
    /// A handle to a resource that has no entry in [`Resources`], and lives as long as its handles.
    pub fn anonymous<T: Any + Send + Sync>(name: &str, resource: T) -> Self {
        Self {
            name: name.into(),
            resource: Arc::new(resource),
        }
    }

    /// The `T` that a resource tensor stands for.
    pub fn resolve<T: Any>(tensor: &Tensor) -> Result<&T> {
        let handle: &Self = tensor.object()?;
        handle.resource.downcast_ref().ok_or_else(|| {
            error!(
                InvalidArgument,
                "the resource {} is of the wrong kind", handle.name
            )
        })
    }

    /// A resource tensor that holds this handle.
    pub fn into_tensor(self) -> Result<Tensor> {
        Tensor::from_object(DType::Resource, self)
    }

    /// The name that the resource was made with.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A share in the resource, if it is a `T`.
    pub fn share<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.resource.clone().downcast().ok()
    }
}

type Key = ((TypeId, u32), String, String);
type Table = Mutex<FxHashMap<Key, Handle>>;

/// The resources of one session or eager context, by kind, container and name. Clones share them.
/// Each logical CPU has names of its own.
#[derive(Clone, Default)]
pub struct Resources {
    named: Arc<Table>,
    /// The container [`Self::KERNEL_STATE`].
    kernel_state: Arc<Table>,
    /// Counts writes to frozen variables, so that one load tells a plan that it is still right.
    thaws: Arc<AtomicU64>,
    cpu: u32,
}

impl Resources {
    /// The container of what TensorFlow keeps inside a kernel, such as a place in a random
    /// sequence. No graph can mean it, since containers' names have no spaces.
    pub const KERNEL_STATE: &str = "kernel state";

    /// The same resources, under the names of the logical CPU with this number.
    #[must_use]
    pub fn on_cpu(&self, cpu: u32) -> Self {
        Self {
            cpu,
            ..self.clone()
        }
    }

    /// The number of the logical CPU whose names these are.
    pub fn cpu(&self) -> u32 {
        self.cpu
    }

    /// The handle of a resource, which is created if this is its first mention.
    pub fn handle<T: Any + Send + Sync>(
        &self,
        container: &str,
        name: &str,
        create: impl FnOnce() -> T,
    ) -> Handle {
        self.table(container)
            .lock()
            .entry(key::<T>(self.cpu, container, name))
            .or_insert_with(|| Handle::anonymous(name, create()))
            .clone()
    }

    /// The handle of a resource that has been created.
    pub fn find<T: Any>(&self, container: &str, name: &str) -> Option<Handle> {
        self.table(container)
            .lock()
            .get(&key::<T>(self.cpu, container, name))
            .cloned()
    }

    /// The container of a resource that has a name here.
    pub fn container_of(&self, handle: &Handle) -> Option<String> {
        [&self.named, &self.kernel_state].iter().find_map(|table| {
            let table = table.lock();
            let mut entries = table.iter();
            let found = entries.find(|(_, named)| Arc::ptr_eq(&named.resource, &handle.resource));
            found.map(|((_, container, _), _)| container.clone())
        })
    }

    /// The same resources for another session, whose kernels start afresh.
    #[must_use]
    pub fn with_own_kernel_state(&self) -> Self {
        Self {
            kernel_state: Arc::default(),
            ..self.clone()
        }
    }

    /// Forgets the names in [`Self::KERNEL_STATE`], so that kernels prepared later start afresh.
    pub fn forget_kernel_state(&self) {
        self.kernel_state.lock().clear();
    }

    /// Frees a resource's name for a new one. Its handles stay valid.
    pub fn forget(&self, handle: &Handle) {
        for table in [&self.named, &self.kernel_state] {
            (table.lock()).retain(|_, named| !Arc::ptr_eq(&named.resource, &handle.resource));
        }
    }

    /// Frees the names in a container on every logical CPU, and takes its variables' values.
    pub fn clear_container(&self, container: &str) {
        let (_, container, _) = key::<()>(0, container, "");
        let removed: Vec<_> = (self.named.lock().extract_if(|key, _| key.1 == container)).collect();
        let variables = removed.iter().filter_map(|(_, handle)| handle.share());
        variables.for_each(|variable| Variable::clear(&variable));
    }

    fn table(&self, container: &str) -> &Table {
        match container {
            Self::KERNEL_STATE => &self.kernel_state,
            _ => &self.named,
        }
    }

    /// A variable without a value, for [`Resources::handle`] or [`Handle::anonymous`].
    pub fn new_variable(&self, name: &str) -> Variable {
        Variable::new(name, self.thaws.clone())
    }

    #[inline]
    pub(crate) fn thaw_count(&self) -> u64 {
        self.thaws.load(Ordering::Acquire)
    }
}

fn key<T: Any>(cpu: u32, container: &str, name: &str) -> Key {
    let container = if container.is_empty() {
        "localhost"
    } else {
        container
    };
    (
        (TypeId::of::<T>(), cpu),
        container.to_owned(),
        name.to_owned(),
    )
}
