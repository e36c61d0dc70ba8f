//! Iterators: the resources that keep a cursor from one run to the next.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use millrace_exec::{Context, Handle, Kernel, Outputs, Registry, Setup, kernel};
use millrace_graph::ShapeContext;
use millrace_kernels_core::shapes;
use millrace_kernels_core::variant::Optional;
use millrace_tensor::{DType, PartialShape, Result, Tensor, bail, error};
use parking_lot::{Mutex, ReentrantMutex};
use rustc_hash::FxHashMap;

use super::operands::only_scalar;
use super::{Cursor, Dataset};
use crate::element::{Element, Spec};
use crate::sharing::resource_name;

/// How long a run that waits for an iterator may take to notice that it is cancelled.
const PATIENCE: Duration = Duration::from_millis(10);

/// What a string handle starts with. The iterator's number follows.
const STRING_PREFIX: &str = "iterator ";

pub(super) fn register(registry: &mut Registry) {
    let mut scalar = |op, prepare| _ = registry.op(op).shape(shapes::scalars).kernel(prepare);
    scalar("AnonymousIterator", anonymous as millrace_exec::Prepare);
    scalar("AnonymousIteratorV2", anonymous);
    scalar("AnonymousIteratorV3", anonymous);
    scalar("Iterator", named);
    scalar("IteratorV2", named);
    scalar("OneShotIterator", one_shot);
    scalar("IteratorGetNextAsOptional", next_as_optional);
    scalar("IteratorToStringHandle", to_string);
    scalar("IteratorFromStringHandle", from_string);
    scalar("IteratorFromStringHandleV2", from_string);
    for op in ["IteratorGetNext", "IteratorGetNextSync"] {
        registry.op(op).shape(declared_shapes).kernel(next);
    }
    registry.op("MakeIterator").kernel(initialize);
    registry.op("DeleteIterator").kernel(delete);
}

/// The shapes in `output_shapes`, against which the kernel checks its element.
pub(super) fn declared_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(Spec::declared(cx.attrs())?.shapes)
}

/// The resource that asks a dataset to make a cache or a seed generator of its own.
pub(super) struct Dummy;

impl Dummy {
    pub(super) fn prepare(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
        let handle = Handle::anonymous("dummy", Self).into_tensor()?;
        kernel(move |_, _| Ok(handle.clone().into()))
    }

    pub(super) fn is_behind(handle: &Tensor) -> bool {
        Handle::resolve::<Self>(handle).is_ok()
    }
}

/// The outputs of an op that also gives a deleter. That has nothing to do, because a resource
/// goes with its last handle.
pub(super) fn with_deleter(handle: Handle) -> Result<Outputs> {
    Ok([
        handle.into_tensor()?,
        Tensor::from_object(DType::Variant, ())?,
    ]
    .into())
}

/// The kernel that deletes a resource which its datasets still need.
pub(super) fn nothing_to_delete(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, _| Ok(Outputs::none()))
}

enum State {
    New,
    Reading(Cursor),
    Deleted,
}

struct Iterator {
    number: u64,
    spec: Spec,
    /// Reentrant, so that a pipeline which reads its own iterator gets an error, not a deadlock.
    state: ReentrantMutex<RefCell<State>>,
}

impl Iterator {
    fn new(spec: &Spec) -> Arc<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            number: COUNT.fetch_add(1, Relaxed),
            spec: spec.clone(),
            state: ReentrantMutex::new(RefCell::new(State::New)),
        })
    }

    fn of(handle: &Tensor) -> Result<&Arc<Self>> {
        Handle::resolve(handle)
    }

    fn with_state<T>(
        &self,
        cx: &Context<'_>,
        act: impl FnOnce(&mut State) -> Result<T>,
    ) -> Result<T> {
        // The dataset's functions run under the lock, so they must not pause for a fork.
        let _inside = millrace_compute::host::enter();
        let guard = loop {
            match self.state.try_lock_for(PATIENCE) {
                Some(guard) => break guard,
                None => cx.check_cancelled()?,
            }
        };
        let mut state = (guard.try_borrow_mut()).map_err(|_| {
            error!(
                FailedPrecondition,
                "the iterator is used by its own dataset"
            )
        })?;
        if matches!(*state, State::Deleted) {
            bail!(NotFound, "the iterator has been deleted");
        }
        act(&mut state)
    }

    fn start(&self, cx: &Context<'_>, dataset: &Tensor) -> Result<State> {
        let dataset = Dataset::of(dataset)?;
        self.spec.check_compatible(&dataset.spec)?;
        dataset.open(cx).map(State::Reading)
    }

    fn next(&self, cx: &Context<'_>, spec: &Spec) -> Result<Option<Element>> {
        let element = self.with_state(cx, |state| match state {
            State::Reading(cursor) => cursor.next(cx, 1),
            _ => bail!(
                FailedPrecondition,
                "GetNext() failed because the iterator has not been initialized"
            ),
        })?;
        element
            .as_ref()
            .map(|element| spec.check(element))
            .transpose()?;
        Ok(element)
    }
}

fn anonymous(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (spec, has_deleter) = (Spec::declared(setup.attrs())?, setup.outputs().len() == 2);
    kernel(move |_, _| {
        let handle = Handle::anonymous("iterator", Iterator::new(&spec));
        match has_deleter {
            true => with_deleter(handle),
            false => Ok(handle.into_tensor()?.into()),
        }
    })
}

fn named_handle(setup: &Setup<'_>) -> Result<Tensor> {
    let (spec, (container, name)) = (Spec::declared(setup.attrs())?, resource_name(setup)?);
    let handle = setup
        .resources()
        .handle(container, &name, || Iterator::new(&spec));
    let handle = handle.into_tensor()?;
    Iterator::of(&handle)?.spec.check_compatible(&spec)?;
    Ok(handle)
}

fn named(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let handle = named_handle(setup)?;
    kernel(move |_, _| Ok(handle.clone().into()))
}

fn one_shot(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (handle, factory) = (
        named_handle(setup)?,
        setup.attrs().function("dataset_factory")?.clone(),
    );
    kernel(move |cx, _| {
        let iterator = Iterator::of(&handle)?;
        iterator.with_state(cx, |state| {
            if matches!(state, State::New) {
                let dataset = only_scalar(cx.call(&factory, Vec::new())?, "the factory's result")?;
                *state = iterator.start(cx, &dataset)?;
            }
            Ok(handle.clone().into())
        })
    })
}

fn initialize(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let iterator = Iterator::of(&inputs[1])?;
        iterator.with_state(cx, |state| {
            *state = iterator.start(cx, &inputs[0])?;
            Ok(Outputs::none())
        })
    })
}

fn delete(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        Iterator::of(&inputs[0])?.with_state(cx, |state| {
            *state = State::Deleted;
            Ok(Outputs::none())
        })
    })
}

fn next(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let spec = Spec::declared(setup.attrs())?;
    kernel(
        move |cx, inputs| match Iterator::of(&inputs[0])?.next(cx, &spec)? {
            Some(element) => Ok(element.into_iter().collect()),
            None => bail!(OutOfRange, "End of sequence"),
        },
    )
}

fn next_as_optional(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let spec = Spec::declared(setup.attrs())?;
    kernel(move |cx, inputs| {
        let element = Iterator::of(&inputs[0])?.next(cx, &spec)?;
        Ok(Tensor::from_object(DType::Variant, Optional(element))?.into())
    })
}

/// The iterators that have a string handle, by number. A string does not keep one alive.
type Directory = Mutex<FxHashMap<u64, Weak<Iterator>>>;

fn directory(setup: &Setup<'_>) -> Result<Tensor> {
    setup
        .resources()
        .handle("", "iterators", Directory::default)
        .into_tensor()
}

fn to_string(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let directory = directory(setup)?;
    kernel(move |_, inputs| {
        let iterator = Iterator::of(&inputs[0])?;
        let mut directory = Handle::resolve::<Directory>(&directory)?.lock();
        if directory.len() == directory.capacity() {
            directory.retain(|_, iterator| iterator.strong_count() > 0);
        }
        directory.insert(iterator.number, Arc::downgrade(iterator));
        Ok(Tensor::string(format!("{STRING_PREFIX}{}", iterator.number))?.into())
    })
}

fn from_string(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let directory = directory(setup)?;
    let is_declared = !setup.attrs().dtypes("output_types")?.is_empty();
    let spec = is_declared
        .then(|| Spec::declared(setup.attrs()))
        .transpose()?;
    kernel(move |_, inputs| {
        let text = String::from_utf8_lossy(inputs[0].text("string_handle")?);
        let number: u64 = (text
            .strip_prefix(STRING_PREFIX)
            .and_then(|number| number.parse().ok()))
        .ok_or_else(|| error!(InvalidArgument, "{text:?} is not the handle of an iterator"))?;
        let directory = Handle::resolve::<Directory>(&directory)?.lock();
        let iterator = (directory.get(&number).and_then(Weak::upgrade))
            .ok_or_else(|| error!(NotFound, "{text} does not exist"))?;
        spec.as_ref()
            .map(|spec| iterator.spec.check_compatible(spec))
            .transpose()?;
        Ok(Handle::anonymous("iterator", iterator)
            .into_tensor()?
            .into())
    })
}
