//! Queues, which carry elements from one run to another.
//!
//! A queue's resource handle holds it. Its reference handle is a variable that holds the
//! container and the name under which it is found.

mod access;
mod line;
mod reader;
mod store;

use std::sync::Arc;

use millrace_exec::{Context, Handle, Kernel, Registry, Resources, Setup, Variable, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_kernels_core::shapes;
use millrace_kernels_random::seeds;
use millrace_tensor::{DType, PartialShape, Result, TString, Tensor, bail, ensure, error};
use parking_lot::Mutex;

use crate::draws::Draws;
use crate::element::Spec;
use crate::sharing::resource_name;
use line::Line;
use store::Store;

pub(crate) fn register(registry: &mut Registry) {
    for (by_reference, by_resource) in [
        ("FIFOQueue", "FIFOQueueV2"),
        ("PaddingFIFOQueue", "PaddingFIFOQueueV2"),
        ("PriorityQueue", "PriorityQueueV2"),
        ("RandomShuffleQueue", "RandomShuffleQueueV2"),
    ] {
        registry.op(by_reference).shape(pair).kernel(create);
        registry
            .op(by_resource)
            .shape(shapes::scalars)
            .kernel(create);
    }
    registry.op("FakeQueue").shape(pair).kernel(|_| {
        kernel(|cx, inputs| Ok(Queue::of(cx, &inputs[0])?.reference(cx.resources())?.into()))
    });
    access::register(registry);
    reader::register(registry);
}

fn pair(_: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![PartialShape::new([Some(2)])])
}

/// What every op that shares a queue must agree on.
#[derive(Clone, Debug, PartialEq)]
struct Settings {
    /// The op's name, without its version.
    kind: String,
    spec: Spec,
    /// Whether there can be batches, which need the shapes.
    has_shapes: bool,
    capacity: usize,
    min_after_dequeue: usize,
}

impl Settings {
    fn new(op: &str, attrs: &Attrs) -> Result<Self> {
        let (kind, shapes) = (op.trim_end_matches("V2"), attrs.shapes("shapes")?);
        let mut spec = Spec::new(attrs.dtypes("component_types")?, shapes)?;
        if kind == "PaddingFIFOQueue" {
            ensure!(
                spec.shapes.iter().all(|shape| shape.rank().is_some()),
                "a padding queue needs the rank of each component, but has shapes {shapes:?}"
            );
        } else if let Some(shape) = shapes.iter().find(|shape| shape.to_shape().is_none()) {
            bail!(InvalidArgument, "the shape {shape} is not fully defined");
        }
        if kind == "PriorityQueue" {
            spec.dtypes.insert(0, DType::I64);
            spec.shapes.insert(0, PartialShape::scalar());
        }
        // The size is reported as an int32.
        let capacity = usize::try_from(attrs.int("capacity")?).unwrap_or(usize::MAX);
        let capacity = capacity.min(i32::MAX as usize);
        let least = attrs.int("min_after_dequeue").unwrap_or(0);
        ensure!(
            least == 0 || (0..capacity as i64).contains(&least),
            "min_after_dequeue {least} must be at least 0 and below the capacity {capacity}"
        );
        Ok(Self {
            kind: kind.to_owned(),
            spec,
            has_shapes: !shapes.is_empty(),
            capacity,
            min_after_dequeue: least as usize,
        })
    }

    fn new_line(&self, label: &str, (seed, seed2): (i64, i64)) -> Line {
        let store = match &*self.kind {
            "PriorityQueue" => Store::Prioritized(<_>::default()),
            "RandomShuffleQueue" => Store::Shuffled(Vec::new(), Draws::new(seeds(seed, seed2))),
            _ => Store::Fifo(<_>::default()),
        };
        Line::new(
            label.to_owned(),
            store,
            self.capacity,
            self.min_after_dequeue,
        )
    }
}

struct Queue {
    container: String,
    name: String,
    settings: Settings,
    seeds: (i64, i64),
    line: Arc<Mutex<Line>>,
}

impl Queue {
    /// The queue behind either form of handle.
    fn of(cx: &Context<'_>, handle: &Tensor) -> Result<Arc<Self>> {
        let Ok(reference) = Handle::resolve::<Variable>(handle) else {
            return Handle::resolve(handle).cloned();
        };
        let names = reference.read()?;
        let [container, name] = names.values::<TString>()? else {
            bail!(
                InvalidArgument,
                "a queue's handle has 2 strings, unlike {names:?}"
            );
        };
        let [container, name] = [container, name].map(|s| String::from_utf8_lossy(s.as_bytes()));
        let found = (cx.resources().find::<Arc<Self>>(&container, &name))
            .ok_or_else(|| error!(NotFound, "the queue {container}/{name} does not exist"))?;
        Handle::resolve(&found.into_tensor()?).cloned()
    }

    fn reference(&self, resources: &Resources) -> Result<Tensor> {
        let container = if self.container.is_empty() {
            "localhost"
        } else {
            &self.container
        };
        let names = [
            TString::new(container.as_bytes())?,
            TString::new(self.name.as_bytes())?,
        ];
        let variable = resources.new_variable(&self.name);
        variable.assign(Tensor::from_slice(&[2], &names)?, |_, _| Ok(()))?;
        Handle::anonymous(&self.name, variable).into_tensor()
    }
}

/// The queue is looked up in each run, since it may have been destroyed.
fn create(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs();
    let settings = Settings::new(setup.op(), attrs)?;
    let seeds: (_, _) = ["seed", "seed2"]
        .map(|name| attrs.int(name).unwrap_or(0))
        .into();
    let (container, name) = resource_name(setup)?;
    let (container, gives_reference) = (container.to_owned(), !setup.op().ends_with("V2"));
    let label = match attrs.string("shared_name")? {
        "" => format!("{} '{}'", settings.kind, setup.name()),
        shared => format!("{} '{shared}'", settings.kind),
    };
    kernel(move |cx, _| {
        let new = || {
            Arc::new(Queue {
                container: container.clone(),
                name: name.clone(),
                settings: settings.clone(),
                seeds,
                line: Arc::new(Mutex::new(settings.new_line(&label, seeds))),
            })
        };
        let handle = cx
            .resources()
            .handle(&container, &name, new)
            .into_tensor()?;
        let queue: &Arc<Queue> = Handle::resolve(&handle)?;
        ensure!(
            queue.settings == settings && [(0, 0), queue.seeds].contains(&seeds),
            "the shared {label} has {:?} and seeds {:?}, but {settings:?} and {seeds:?} were requested",
            queue.settings,
            queue.seeds
        );
        match gives_reference {
            true => Ok(queue.reference(cx.resources())?.into()),
            false => Ok(handle.into()),
        }
    })
}
