//! Critical sections. A lock is a variant, which holds its mutex until the last copy is dropped.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};

use millrace_exec::{Flow, Handle, Kernel, Outputs, Registry, Setup, kernel, resource_name};
use millrace_kernels_core::shapes;
use millrace_tensor::{DType, Result, Tensor};

#[derive(Default)]
struct State {
    is_held: bool,
    waiting: Vec<Waker>,
}

#[derive(Clone, Default)]
struct Mutex(Arc<parking_lot::Mutex<State>>);

struct Lock(Mutex);

impl Drop for Lock {
    fn drop(&mut self) {
        let waiting = std::mem::take(&mut *self.0.0.lock()).waiting;
        waiting.into_iter().for_each(Waker::wake);
    }
}

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("MutexV2")
        .shape(shapes::scalars)
        .kernel(mutex)
        .only_reads();
    registry
        .op("MutexLock")
        .flow(Flow::Irregular)
        .shape(shapes::scalars)
        .kernel(lock);
    registry.op("ConsumeMutexLock").kernel(consume);
}

fn mutex(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let Some(name) = resource_name(setup.name(), setup.attrs())? else {
        return kernel(|_, _| {
            Ok(Handle::anonymous("mutex", Mutex::default())
                .into_tensor()?
                .into())
        });
    };
    let container = setup.attrs().string("container")?;
    let handle = (setup.resources().handle(container, name, Mutex::default)).into_tensor()?;
    kernel(move |_, _| Ok(handle.clone().into()))
}

fn lock(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let mutex = Handle::resolve::<Mutex>(&inputs[0])?.clone();
        Ok(Outputs::pending(poll_fn(move |task| {
            let mut state = mutex.0.lock();
            if std::mem::replace(&mut state.is_held, true) {
                if !state
                    .waiting
                    .iter()
                    .any(|waker| waker.will_wake(task.waker()))
                {
                    state.waiting.push(task.waker().clone());
                }
                return Poll::Pending;
            }
            drop(state);
            Poll::Ready(Tensor::from_object(DType::Variant, Lock(mutex.clone())).map(Into::into))
        })))
    })
}

fn consume(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        inputs.take(0).object::<Lock>()?;
        Ok(Outputs::none())
    })
}
