//! `millrace/tape.h`: gradients of eager ops.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use millrace_eager::{Context, CustomCall, CustomGradient, SharedHandle, Tape};
use millrace_tape::Gradient;
use millrace_tensor::{Result, ResultExt};

use crate::boundary::{array, delete, guard, out_array, required, shared, text, to_c_string};
use crate::eager::c_api::context::TFE_Context;
use crate::eager::c_api::handle::TFE_TensorHandle;
use crate::eager::c_api::op::TFE_Op;
use crate::eager::c_api_experimental::op::{TFE_OpAttrs, TFE_OpGetAttrs};
use crate::tf_status::TF_Status;

/// A record of the ops that one thread runs with `TFE_Execute`, as far as they depend on what the tape
/// watches. Any thread may call its functions.
pub struct Millrace_Tape {
    tape: Tape,
    ctx: *mut TFE_Context,
}

/// A gradient that may be zero but for some rows. The caller frees each handle that is not NULL.
#[repr(C)]
pub struct Millrace_TapeSlices {
    /// A row for each index, or the whole gradient if `indices` is NULL. NULL if there is no gradient.
    pub values: *mut TFE_TensorHandle,
    /// An integer vector of row numbers. Rows with the same number add up.
    pub indices: *mut TFE_TensorHandle,
    /// The shape of the whole gradient, as an integer vector. NULL if `indices` is.
    pub dense_shape: *mut TFE_TensorHandle,
}

/// What a custom gradient is given. All of it is borrowed until the callback returns.
#[repr(C)]
pub struct Millrace_TapeBackward {
    /// The tape's context, in which to run the ops of the gradient.
    pub ctx: *mut TFE_Context,
    /// The name of the op or function. NULL for a region.
    pub op_name: *const c_char,
    /// Its attributes, for `TFE_OpAddAttrs` or `TFE_OpAttrsSerialize`. NULL for a region.
    pub attrs: *const TFE_OpAttrs,
    /// The inputs of the op or region, with lists flattened.
    pub inputs: *const *mut TFE_TensorHandle,
    /// For each input, whether its gradient is needed.
    pub wanted: *const bool,
    /// The length of `inputs` and `wanted`.
    pub num_inputs: c_int,
    /// The outputs of the op or region.
    pub outputs: *const *mut TFE_TensorHandle,
    /// The dense gradient of each output, or NULL where it is zero. At least one is not NULL.
    pub output_gradients: *const *mut TFE_TensorHandle,
    /// The length of `outputs` and `output_gradients`.
    pub num_outputs: c_int,
}

/// A custom gradient. `input_gradients` has a NULL for each input, to be replaced with a handle of that
/// input's type and shape, which the tape takes over; `TFE_TensorHandleCopySharingTensor` makes one from a
/// borrowed handle. An error in `status` ends the call that asked for gradients.
pub type Millrace_TapeBackwardFunc = Option<
    unsafe extern "C" fn(
        data: *mut c_void,
        call: *const Millrace_TapeBackward,
        input_gradients: *mut *mut TFE_TensorHandle,
        status: *mut TF_Status,
    ),
>;

/// Frees the `data` of a custom gradient. It runs exactly once, as soon as the callback cannot be called any
/// more, also if the function that was given it fails. It may be NULL.
pub type Millrace_TapeDeleter = Option<unsafe extern "C" fn(data: *mut c_void)>;

struct Callback {
    backward: Millrace_TapeBackwardFunc,
    data: *mut c_void,
    deleter: Millrace_TapeDeleter,
    ctx: *mut TFE_Context,
}

// SAFETY: a callback runs on whichever threads the caller itself uses the tape from.
unsafe impl Send for Callback {}
// SAFETY: as above.
unsafe impl Sync for Callback {}

impl Drop for Callback {
    fn drop(&mut self) {
        if let Some(deleter) = self.deleter {
            // SAFETY: the caller gave this function for this data.
            unsafe { deleter(self.data) }
        }
    }
}

impl Callback {
    fn new(
        backward: Millrace_TapeBackwardFunc,
        data: *mut c_void,
        deleter: Millrace_TapeDeleter,
    ) -> Self {
        let ctx = null_mut();
        Self {
            backward,
            data,
            deleter,
            ctx,
        }
    }

    fn bind(mut self, tape: &Millrace_Tape) -> Arc<CustomGradient> {
        self.ctx = tape.ctx;
        Arc::new(move |call| self.call(call))
    }

    fn call(&self, call: &CustomCall<'_>) -> Result<Vec<Option<SharedHandle>>> {
        let backward = required(self.backward, "backward")?;
        let name = call.op.map(|(name, _)| to_c_string(name));
        // SAFETY: gradients are being computed in that context.
        let describe = |(name, attrs)| unsafe { TFE_Op::described(self.ctx, name, attrs) };
        let op = call.op.map(describe).transpose()?;
        let lend = |handle| SharedHandle::as_ptr(handle).cast_mut().cast();
        let inputs: Vec<_> = call.inputs.iter().map(lend).collect();
        let outputs: Vec<_> = call.outputs.iter().map(lend).collect();
        let given: Vec<_> = (call.output_gradients.iter())
            .map(|gradient| gradient.as_ref().map_or(null_mut(), lend))
            .collect();
        let call = Millrace_TapeBackward {
            ctx: self.ctx,
            op_name: name.as_ref().map_or(null(), |name| name.as_ptr()),
            attrs: op.as_ref().map_or(null(), |op| TFE_OpGetAttrs(op)),
            inputs: inputs.as_ptr(),
            wanted: call.wanted.as_ptr(),
            num_inputs: inputs.len() as c_int,
            outputs: outputs.as_ptr(),
            output_gradients: given.as_ptr(),
            num_outputs: outputs.len() as c_int,
        };
        let mut made = vec![null_mut(); inputs.len()];
        // SAFETY: everything that the callback is given outlives the call.
        let outcome = TF_Status::lend(|status| unsafe {
            backward(self.data, &call, made.as_mut_ptr(), status)
        });
        // SAFETY: the callback gives up the handles that it stores, even if it fails.
        let gradients = made
            .into_iter()
            .map(|h| unsafe { TFE_TensorHandle::take(h) })
            .collect();
        outcome.map(|()| gradients)
    }
}

impl Millrace_Tape {
    /// The whole body of a function that works on a tape.
    ///
    /// # Safety
    /// `tape` is NULL or valid.
    unsafe fn with<T>(
        tape: *const Self,
        status: Option<&mut TF_Status>,
        body: impl FnOnce(&Self) -> Result<T>,
    ) -> Option<T> {
        // SAFETY: by the contract.
        guard(status, || body(unsafe { shared(tape, "tape") }?))
    }

    fn context(&self) -> Result<&Context> {
        // SAFETY: the API has the caller keep the context for as long as it uses the tape.
        unsafe { TFE_Context::get(self.ctx) }
    }

    /// # Safety
    /// `targets` and `sources` are arrays of handles, with their lengths. So is `output_gradients`,
    /// which has the length of `targets`, unless it is NULL.
    unsafe fn gradient(
        &self,
        (targets, num_targets): (*const *mut TFE_TensorHandle, c_int),
        output_gradients: *const *mut TFE_TensorHandle,
        (sources, num_sources): (*const *mut TFE_TensorHandle, c_int),
    ) -> Result<Vec<Option<Gradient<SharedHandle>>>> {
        // SAFETY: by the contract.
        unsafe {
            let given = match output_gradients.is_null() {
                true => &[],
                false => array(output_gradients, num_targets, "output_gradients")?,
            };
            let given = |index: usize| TFE_TensorHandle::share(*given.get(index)?).ok();
            let targets: Vec<_> = (handles(targets, num_targets, "targets")?
                .into_iter()
                .enumerate())
            .map(|(index, target)| (target, given(index)))
            .collect();
            let sources = handles(sources, num_sources, "sources")?;
            self.tape.gradient(self.context()?, &targets, &sources)
        }
    }
}

/// # Safety
/// There are `len` handles at `start`.
unsafe fn handles(
    start: *const *mut TFE_TensorHandle,
    len: c_int,
    name: &str,
) -> Result<Vec<SharedHandle>> {
    // SAFETY: by the contract.
    unsafe {
        let share = |&h: &*mut _| TFE_TensorHandle::share(h).within(|| format!("`{name}`"));
        array(start, len, name)?.iter().map(share).collect()
    }
}

/// Makes a tape, which at once records the calling thread. A `persistent` tape can give gradients many times.
/// Any other gives them once, and meanwhile frees each saved tensor as soon as it can. Tapes nest: each records
/// the ops by which the others compute gradients. Free it with `Millrace_DeleteTape`. Returns NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_NewTape(
    ctx: *mut TFE_Context,
    persistent: bool,
    status: Option<&mut TF_Status>,
) -> Option<Box<Millrace_Tape>> {
    // SAFETY: the caller passes a context.
    unsafe {
        TFE_Context::apply(ctx, status, |context| {
            let tape = Tape::new(context, persistent);
            Box::new(Millrace_Tape { tape, ctx })
        })
    }
}

/// Frees a tape and what it has saved. Once its context is deleted, this is all that may be done with it.
/// NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn Millrace_DeleteTape(tape: Option<Box<Millrace_Tape>>) {
    delete(tape);
}

/// Watches a tensor, or the variable that a resource handle stands for, through whichever handle it is then
/// read. A tensor that is not real, complex or a list is accepted, and never gets a gradient.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_TapeWatch(
    tape: *mut Millrace_Tape,
    h: *mut TFE_TensorHandle,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a tape and a handle.
    unsafe {
        Millrace_Tape::with(tape, status, |it| {
            it.tape.watch(&TFE_TensorHandle::share(h)?)
        })
    };
}

/// Stops watching a tensor or variable, which may be the output of a recorded op. Its trace is freed, back to
/// the tensors that other recorded ops use or that the caller still has handles to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_TapeUnwatch(
    tape: *mut Millrace_Tape,
    h: *mut TFE_TensorHandle,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a tape and a handle.
    unsafe {
        Millrace_Tape::with(tape, status, |it| {
            it.tape.unwatch(&TFE_TensorHandle::share(h)?)
        })
    };
}

/// Whether the tape is recording this thread, and watches one of `inputs` whose type can have a gradient.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_TapeWouldRecord(
    tape: *mut Millrace_Tape,
    inputs: *const *mut TFE_TensorHandle,
    num_inputs: c_int,
    status: Option<&mut TF_Status>,
) -> bool {
    // SAFETY: the caller passes a tape and that many handles.
    unsafe {
        Millrace_Tape::with(tape, status, |it| {
            Ok(it
                .tape
                .would_record(&handles(inputs, num_inputs, "inputs")?))
        })
    }
    .unwrap_or(false)
}

/// Stops recording. To the tape, the results of the ops that follow are constants.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_TapePause(tape: *mut Millrace_Tape) {
    // SAFETY: the caller passes a tape.
    if let Some(it) = unsafe { tape.as_ref() } {
        it.tape.pause();
    }
}

/// Records the calling thread, and no other, from now on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_TapeResume(tape: *mut Millrace_Tape) {
    // SAFETY: the caller passes a tape.
    if let Some(it) = unsafe { tape.as_ref() } {
        it.tape.resume();
    }
}

/// Fills `gradients` with, for each source, the gradient of the sum of `targets`, or NULL if they do not depend
/// on it. The caller frees them. `output_gradients` has the gradient of each target; NULL, for one or for the
/// whole array, means ones. On failure `gradients` is all NULL.
///
/// An op without a gradient rule is an error only if a gradient reaches it. Asking a tape that is not
/// persistent again gives `TF_FAILED_PRECONDITION`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_TapeGradient(
    tape: *mut Millrace_Tape,
    targets: *const *mut TFE_TensorHandle,
    num_targets: c_int,
    output_gradients: *const *mut TFE_TensorHandle,
    sources: *const *mut TFE_TensorHandle,
    num_sources: c_int,
    gradients: *mut *mut TFE_TensorHandle,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a tape, arrays of those lengths, and room for a result for each source.
    guard(status, || unsafe {
        answer(gradients, num_sources, give, || {
            let tape = shared(tape, "tape")?;
            let found = tape.gradient(
                (targets, num_targets),
                output_gradients,
                (sources, num_sources),
            )?;
            let context = tape.context()?;
            (found.into_iter())
                .map(|gradient| gradient.map(|it| context.dense_gradient(it)).transpose())
                .collect()
        })
    });
}

/// Like `Millrace_TapeGradient`, but a gradient that comes only from gathers stays as row slices, so that it does
/// not cost the size of its table.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_TapeGradientSlices(
    tape: *mut Millrace_Tape,
    targets: *const *mut TFE_TensorHandle,
    num_targets: c_int,
    output_gradients: *const *mut TFE_TensorHandle,
    sources: *const *mut TFE_TensorHandle,
    num_sources: c_int,
    gradients: *mut Millrace_TapeSlices,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a tape, arrays of those lengths, and room for a result for each source.
    guard(status, || unsafe {
        answer(gradients, num_sources, slices, || {
            shared(tape, "tape")?.gradient(
                (targets, num_targets),
                output_gradients,
                (sources, num_sources),
            )
        })
    });
}

/// Fills `gradients` with what `find` gives, or on failure with nothing. It writes last, since the
/// array may be that of the sources.
///
/// # Safety
/// `gradients` is NULL or has room for `count` results.
unsafe fn answer<G, T>(
    gradients: *mut T,
    count: c_int,
    convert: fn(Option<G>) -> T,
    find: impl FnOnce() -> Result<Vec<Option<G>>>,
) -> Result<()> {
    // SAFETY: by the contract.
    let slots = || unsafe { out_array(gradients, count, "gradients") };
    slots()?;
    let (found, outcome) = match find() {
        Ok(found) => (found, Ok(())),
        Err(error) => (Vec::new(), Err(error)),
    };
    let mut found = found.into_iter();
    for slot in slots()? {
        slot.write(convert(found.next().flatten()));
    }
    outcome
}

fn give(handle: Option<SharedHandle>) -> *mut TFE_TensorHandle {
    handle.map(TFE_TensorHandle::give).unwrap_or_default()
}

fn slices(gradient: Option<Gradient<SharedHandle>>) -> Millrace_TapeSlices {
    let [values, indices, dense_shape] = match gradient {
        None => [None, None, None],
        Some(Gradient::Dense(whole)) => [Some(whole), None, None],
        Some(Gradient::Rows {
            values,
            indices,
            shape,
        }) => [values, indices, shape].map(Some),
    }
    .map(give);
    Millrace_TapeSlices {
        values,
        indices,
        dense_shape,
    }
}

/// Records that `outputs` were computed from `inputs`, and that `backward` gives the gradient of that. It takes the
/// place of what was recorded for `outputs`, but not for ops that have used them already, so call it first. It works on
/// a paused tape too. Variables that the region reads belong among its inputs, and no output may be an input. If no
/// input is watched, nothing is recorded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_TapeRecordRegion(
    tape: *mut Millrace_Tape,
    inputs: *const *mut TFE_TensorHandle,
    num_inputs: c_int,
    outputs: *const *mut TFE_TensorHandle,
    num_outputs: c_int,
    backward: Millrace_TapeBackwardFunc,
    data: *mut c_void,
    deleter: Millrace_TapeDeleter,
    status: Option<&mut TF_Status>,
) {
    let callback = Callback::new(backward, data, deleter);
    // SAFETY: the caller passes a tape, and arrays of those lengths.
    unsafe {
        Millrace_Tape::with(tape, status, |it| {
            required(backward, "backward")?;
            let inputs = handles(inputs, num_inputs, "inputs")?;
            let outputs = handles(outputs, num_outputs, "outputs")?;
            it.tape.record_region(&inputs, &outputs, callback.bind(it))
        })
    };
}

/// Makes `backward` the gradient of each op or function of this name that the tape records from now on. With a
/// NULL `backward`, the built-in rule applies again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_TapeSetOpGradient(
    tape: *mut Millrace_Tape,
    op_or_function_name: *const c_char,
    backward: Millrace_TapeBackwardFunc,
    data: *mut c_void,
    deleter: Millrace_TapeDeleter,
    status: Option<&mut TF_Status>,
) {
    let callback = Callback::new(backward, data, deleter);
    // SAFETY: the caller passes a tape and a name.
    unsafe {
        Millrace_Tape::with(tape, status, |it| {
            let name = text(op_or_function_name, "op_or_function_name")?;
            it.context()?.signature(name)?;
            it.tape
                .set_op_gradient(name, backward.map(|_| callback.bind(it)))
        })
    };
}
