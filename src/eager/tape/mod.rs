//! Tapes, which record executed ops in order to differentiate them.

mod emitter;
mod recording;
mod saved;
mod spread;
mod step;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use emitter::EagerEmitter;
use millrace_tape::{Gradient, StepId, TensorKey, Trace};
use millrace_tensor::{DType, Result, ResultExt, ensure, error};
use parking_lot::Mutex;
pub(crate) use recording::Tapes;
use recording::this_thread;
use rustc_hash::{FxHashMap, FxHashSet};
use saved::{key, output_key, variable_key};
use smallvec::SmallVec;
pub use step::{CustomCall, CustomGradient};
use step::{Method, Step, check_fits};

use crate::parallel::common_shape;
use crate::{Context, SharedHandle};

/// The thread of a tape that is paused.
const NO_THREAD: u64 = 0;

#[derive(Default)]
struct Record {
    trace: Trace<Arc<Step>>,
    /// Custom gradients by op.
    overrides: FxHashMap<String, Arc<CustomGradient>>,
}

/// What a tape shares with its context. Dropping a step or a custom gradient runs the caller's
/// code, so it never happens under the lock.
struct State {
    /// The thread whose ops it records.
    thread: AtomicU64,
    /// Nothing once a plain tape has given its gradients.
    record: Mutex<Option<Record>>,
}

impl State {
    fn with<R>(&self, work: impl FnOnce(&mut Record) -> R) -> Result<R> {
        self.record.lock().as_mut().map(work).ok_or_else(|| {
            error!(
                FailedPrecondition,
                "a tape that is not persistent can give gradients only once"
            )
        })
    }

    fn would_record(&self, inputs: &[SharedHandle]) -> bool {
        let watches = |key| self.with(|record| record.trace.watches(key)) == Ok(true);
        self.thread.load(Relaxed) == this_thread() && inputs.iter().filter_map(key).any(watches)
    }

    fn record(&self, method: Method, inputs: &[SharedHandle], outputs: &[SharedHandle]) {
        let is_region = matches!(method, Method::Custom(_, None));
        let step = Arc::new(Step::new(method, inputs, outputs));
        // Finding a key may wait for an executor.
        let keys: SmallVec<[_; 4]> = inputs.iter().map(key).collect();
        let add = |Record { trace, .. }: &mut Record| {
            // A custom device may give back a tensor that it was once given, whose past must stay.
            let is_new = |key: &TensorKey| is_region || !trace.watches(*key);
            let outputs: SmallVec<[_; 2]> =
                (outputs.iter().map(|it| output_key(it).filter(is_new))).collect();
            trace.record(keys.into_iter(), outputs.into_iter(), step.clone())
        };
        self.prune(self.with(add).unwrap_or_default());
    }

    /// Drops these steps and those behind them, as far as nobody can ask for their gradients.
    fn prune(&self, mut unused: Vec<StepId>) {
        let is_lost = |step: &Arc<Step>, output: usize| step.outputs[output].is_lost();
        while let Some(id) = unused.pop() {
            drop(self.with(|record| record.trace.remove_unused(id, is_lost, &mut unused)));
        }
    }
}

/// Records the ops that one thread executes in one context, as far as they depend on what it
/// watches. Any thread may call its methods.
pub struct Tape {
    state: Arc<State>,
    tapes: Arc<Tapes>,
    is_persistent: bool,
}

impl Tape {
    /// A tape that records the calling thread. Unless persistent, it gives gradients only once.
    pub fn new(context: &Context, is_persistent: bool) -> Self {
        let state = Arc::new(State {
            thread: this_thread().into(),
            record: Some(Record::default()).into(),
        });
        context.tapes.add(state.clone());
        Self {
            state,
            tapes: context.tapes.clone(),
            is_persistent,
        }
    }

    /// Makes a tensor or variable a possible source. A type without gradients is never watched.
    pub fn watch(&self, handle: &SharedHandle) -> Result<()> {
        if handle.dtype() == DType::Resource {
            variable_key(handle).within(|| "only tensors and variables can be watched")?;
        }
        let step = Arc::new(Step::new(Method::Source, &[], std::slice::from_ref(handle)));
        let key = key(handle);
        self.state.with(|Record { trace, .. }| {
            if key.is_some_and(|key| !trace.watches(key)) {
                trace.record(std::iter::empty(), [key].into_iter(), step.clone());
            }
        })
    }

    /// Stops watching a tensor, and frees what was recorded only for its sake.
    pub fn unwatch(&self, handle: &SharedHandle) -> Result<()> {
        let key = key(handle);
        let step = self.state.with(|record| record.trace.unwatch(key?))?;
        self.state.prune(Vec::from_iter(step));
        Ok(())
    }

    /// Whether it would record an op with these inputs, executed now by the calling thread.
    pub fn would_record(&self, inputs: &[SharedHandle]) -> bool {
        self.state.would_record(inputs)
    }

    /// Stops recording.
    pub fn pause(&self) {
        self.state.thread.store(NO_THREAD, Relaxed);
    }

    /// Records the calling thread from now on.
    pub fn resume(&self) {
        self.state.thread.store(this_thread(), Relaxed);
    }

    /// Notes that `outputs` come from `inputs` with this gradient, whatever was recorded for them
    /// before. It does so even while paused.
    pub fn record_region(
        &self,
        inputs: &[SharedHandle],
        outputs: &[SharedHandle],
        gradient: Arc<CustomGradient>,
    ) -> Result<()> {
        let input_keys: Vec<_> = inputs.iter().filter_map(key).collect();
        let mut seen: FxHashSet<TensorKey> = input_keys.iter().copied().collect();
        for (index, output) in outputs.iter().enumerate() {
            ensure!(
                output.dtype() != DType::Resource,
                "output {index} of the region is a resource"
            );
            ensure!(
                key(output).is_none_or(|key| seen.insert(key)),
                "output {index} of the region is also an input or an earlier output; pass it through Identity"
            );
        }
        if (self.state).with(|record| input_keys.iter().any(|&key| record.trace.watches(key)))? {
            (self.state).record(Method::Custom(gradient, None), inputs, outputs);
        }
        Ok(())
    }

    /// Replaces the rule of an op or function in what is recorded from now on, or restores it.
    pub fn set_op_gradient(&self, op: &str, gradient: Option<Arc<CustomGradient>>) -> Result<()> {
        let former = self.state.with(|record| match &gradient {
            Some(gradient) => record.overrides.insert(op.into(), gradient.clone()),
            None => record.overrides.remove(op),
        });
        former.map(drop)
    }

    /// For each source, the gradient of the sum of `targets`, if they depend on it. A target comes
    /// with its own gradient, or else has ones. Other tapes record the ops that this executes.
    pub fn gradient(
        &self,
        context: &Context,
        targets: &[(SharedHandle, Option<SharedHandle>)],
        sources: &[SharedHandle],
    ) -> Result<Vec<Option<Gradient<SharedHandle>>>> {
        for (index, (target, given)) in targets.iter().enumerate() {
            check_target(context, target, given.as_ref()).within(|| format!("target {index}"))?;
        }
        let target_keys: Vec<_> = targets.iter().map(|(target, _)| key(target)).collect();
        let source_keys: Vec<_> = sources.iter().map(key).collect();
        let reverse = |record: &mut Record| record.trace.reversal(&target_keys, &source_keys);
        let reversal = self.state.with(reverse)?;
        if !self.is_persistent {
            self.finish();
        }
        let seed = |index: usize| match &targets[index] {
            (_, Some(given)) => Ok(given.clone()),
            (target, None) => {
                let emitter = EagerEmitter::new(context);
                let target = emitter.value(target.clone());
                emitter.compute_dense(|builder| builder.term(target).filled(1.0))
            }
        };
        let _unrecorded = Muted::new(&self.state);
        let mut gradients = reversal.run(&step::Pass::new(context), seed)?;
        if context.custom.has_any() {
            spread::settle(context, sources, &mut gradients)?;
        }
        Ok(gradients)
    }

    fn finish(&self) {
        self.tapes.remove(&self.state);
        let record = self.state.record.lock().take();
        drop(record);
    }
}

impl Drop for Tape {
    fn drop(&mut self) {
        self.finish();
    }
}

fn check_target(
    context: &Context,
    target: &SharedHandle,
    given: Option<&SharedHandle>,
) -> Result<()> {
    let dtype = target.dtype();
    ensure!(dtype != DType::Resource, "a variable must be read first");
    ensure!(
        dtype != DType::Variant || given.is_some(),
        "a list needs an output gradient"
    );
    match given {
        Some(given) => check_fits(context, given, target),
        // If the op that was to make it has failed, this tells why.
        None => common_shape(target).map(drop),
    }
}

/// Keeps a tape from recording the calling thread for a while.
struct Muted<'a>(Option<&'a State>);

impl<'a> Muted<'a> {
    fn new(state: &'a State) -> Self {
        let swap = (state.thread).compare_exchange(this_thread(), NO_THREAD, Relaxed, Relaxed);
        Self(swap.is_ok().then_some(state))
    }
}

impl Drop for Muted<'_> {
    fn drop(&mut self) {
        if let Some(state) = self.0 {
            _ = (state.thread).compare_exchange(NO_THREAD, this_thread(), Relaxed, Relaxed);
        }
    }
}
