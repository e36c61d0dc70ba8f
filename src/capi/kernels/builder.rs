//! Describing and registering kernels, and calling their functions.

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use millrace_exec::Additions;
use millrace_graph::AttrValue;
use millrace_kernels::registry;
use millrace_plugins::{Call, Construction, Instance, KernelCode, plugin_kernel, register};
use millrace_proto::kernel_def::AttrConstraint;
use millrace_proto::{KernelDef, decode, try_copy};
use millrace_tensor::{Error, Result, ResultExt, ensure};

use super::construction::TF_OpKernelConstruction;
use super::context::{TF_DecNumDeferredOps, TF_OpKernelContext};
use crate::boundary::{c_str, delete, guard, required, text};
use crate::tf_datatype::RawDataType;
use crate::tf_status::TF_Status;

/// What an asynchronous kernel passes to `TF_RunAsyncOpKernelDoneCallback` when it has finished.
pub struct TF_AsyncOpKernelDoneCallback(());

#[derive(Clone, Copy)]
enum Compute {
    Now(unsafe extern "C" fn(*mut c_void, *mut TF_OpKernelContext)),
    Later(
        unsafe extern "C" fn(
            *mut c_void,
            *mut TF_OpKernelContext,
            *mut TF_AsyncOpKernelDoneCallback,
        ),
    ),
}

#[derive(Clone, Copy)]
struct Functions {
    create: Option<unsafe extern "C" fn(*mut TF_OpKernelConstruction) -> *mut c_void>,
    compute: Option<Compute>,
    delete: Option<unsafe extern "C" fn(*mut c_void)>,
}

struct State(Functions, *mut c_void);

// SAFETY: the API lets a kernel be run and deleted on any thread, and run by several at once.
unsafe impl Send for State {}
// SAFETY: as above.
unsafe impl Sync for State {}

impl KernelCode for Functions {
    fn create(&self, construction: &Construction<'_>) -> Box<dyn Instance> {
        let ctx = TF_OpKernelConstruction::of(construction);
        // SAFETY: the plugin gave the function for this, and `ctx` is valid during the call.
        let state = (self.create).map_or(null_mut(), |create| unsafe { create(ctx) });
        Box::new(State(*self, state))
    }

    fn is_async(&self) -> bool {
        matches!(self.compute, Some(Compute::Later(_)))
    }
}

impl Instance for State {
    fn compute(&self, call: &Call) {
        let ctx = TF_OpKernelContext::of(call);
        match self.0.compute {
            // SAFETY: the plugin gave the function for this, and `ctx` is valid during the call.
            Some(Compute::Now(compute)) => unsafe { compute(self.1, ctx) },
            Some(Compute::Later(compute)) => {
                call.defer();
                // SAFETY: likewise, and the deferred work keeps `ctx` valid until the plugin is done.
                unsafe { compute(self.1, ctx, ctx.cast()) }
            }
            None => {}
        }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        if let Some(delete) = self.0.delete {
            // SAFETY: this is what the plugin's `create` gave, and nothing uses it any more.
            unsafe { delete(self.1) }
        }
    }
}

/// A kernel, before it is registered.
pub struct TF_KernelBuilder {
    definition: KernelDef,
    functions: Functions,
    /// The first bad argument, since most of the functions have no status.
    fault: Option<Error>,
}

impl TF_KernelBuilder {
    /// # Safety
    /// The names are NULL or strings.
    unsafe fn new(op: *const c_char, device: *const c_char, functions: Functions) -> Box<Self> {
        let mut builder = Box::new(Self {
            definition: KernelDef::default(),
            functions,
            fault: None,
        });
        // SAFETY: by the contract.
        Self::edit(Some(&mut builder), None, |kernel| unsafe {
            kernel.op = text(op, "op_name")?.into();
            kernel.device_type = text(device, "device_name")?.into();
            Ok(())
        });
        builder
    }

    fn edit(
        builder: Option<&mut Self>,
        status: Option<&mut TF_Status>,
        change: impl FnOnce(&mut KernelDef) -> Result<()>,
    ) {
        guard(status, || {
            let builder = required(builder, "kernel_builder")?;
            change(&mut builder.definition).inspect_err(|fault| {
                builder.fault.get_or_insert(fault.clone());
            })
        });
    }

    fn finish(self, encoded: Option<&[u8]>) -> Result<Additions> {
        self.fault.map_or(Ok(()), Err)?;
        required(self.functions.compute, "compute_func")?;
        let definition = match encoded {
            Some(encoded) => decode(try_copy(encoded)?)?,
            None => self.definition,
        };
        ensure!(
            !definition.op.is_empty() && !definition.device_type.is_empty(),
            "a kernel needs the name of an op and the type of a device"
        );
        Ok(Additions {
            ops: Vec::new(),
            kernels: vec![Arc::new(plugin_kernel(
                definition,
                Box::new(self.functions),
            ))],
        })
    }
}

/// Starts to describe a kernel for an op and a type of device. Only "CPU" and "DEFAULT" kernels ever run. Pass the result
/// to `TF_RegisterKernelBuilder` or to `TF_DeleteKernelBuilder`.
///
/// `create_func` is called once for each node and session, or for each set of attributes in an eager context. What it
/// returns goes to every call of `compute_func`, which several threads may make at once, and in the end to `delete_func`.
/// Only `compute_func` is required.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewKernelBuilder(
    op_name: *const c_char,
    device_name: *const c_char,
    create_func: Option<unsafe extern "C" fn(ctx: *mut TF_OpKernelConstruction) -> *mut c_void>,
    compute_func: Option<unsafe extern "C" fn(kernel: *mut c_void, ctx: *mut TF_OpKernelContext)>,
    delete_func: Option<unsafe extern "C" fn(kernel: *mut c_void)>,
) -> Box<TF_KernelBuilder> {
    let functions = Functions {
        create: create_func,
        compute: compute_func.map(Compute::Now),
        delete: delete_func,
    };
    // SAFETY: the caller passes strings.
    unsafe { TF_KernelBuilder::new(op_name, device_name, functions) }
}

/// The same for a kernel that may return before it has finished, while the rest of the run goes on. Its context stays
/// valid, on any thread, until it passes `done` to `TF_RunAsyncOpKernelDoneCallback`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_NewAsyncKernelBuilder(
    op_name: *const c_char,
    device_name: *const c_char,
    create_func: Option<unsafe extern "C" fn(ctx: *mut TF_OpKernelConstruction) -> *mut c_void>,
    compute_async_func: Option<
        unsafe extern "C" fn(
            kernel: *mut c_void,
            ctx: *mut TF_OpKernelContext,
            done: *mut TF_AsyncOpKernelDoneCallback,
        ),
    >,
    delete_func: Option<unsafe extern "C" fn(kernel: *mut c_void)>,
) -> Box<TF_KernelBuilder> {
    let functions = Functions {
        create: create_func,
        compute: compute_async_func.map(Compute::Later),
        delete: delete_func,
    };
    // SAFETY: the caller passes strings.
    unsafe { TF_KernelBuilder::new(op_name, device_name, functions) }
}

/// Ends one call of an asynchronous kernel. Call it exactly once, also after a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_RunAsyncOpKernelDoneCallback(done: *mut TF_AsyncOpKernelDoneCallback) {
    // SAFETY: `done` is the context under another name, and stands for one piece of deferred work.
    unsafe { TF_DecNumDeferredOps(done.cast()) }
}

/// Limits the kernel to nodes whose attribute `attr_name` is this type, or a list of only this type.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_KernelBuilder_TypeConstraint(
    kernel_builder: Option<&mut TF_KernelBuilder>,
    attr_name: *const c_char,
    r#type: RawDataType,
    status: Option<&mut TF_Status>,
) {
    TF_KernelBuilder::edit(kernel_builder, status, |kernel| {
        kernel.constraint.push(AttrConstraint {
            // SAFETY: the caller passes a string.
            name: unsafe { text(attr_name, "attr_name") }?.into(),
            allowed_values: Some(decode(AttrValue::from(vec![r#type.get()?]).encode()?)?),
        });
        Ok(())
    });
}

/// Declares an input or output to be in host memory. All memory is, so this only shows in the lists of kernels and in
/// `TF_IsHostMemoryInput` and `TF_IsHostMemoryOutput`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_KernelBuilder_HostMemory(
    kernel_builder: Option<&mut TF_KernelBuilder>,
    arg_name: *const c_char,
) {
    TF_KernelBuilder::edit(kernel_builder, None, |kernel| {
        // SAFETY: the caller passes a string.
        unsafe { text(arg_name, "arg_name") }.map(|name| kernel.host_memory_arg.push(name.into()))
    });
}

/// Of the kernels that fit a node, the one with the highest priority runs. The default is 0, as for built-in kernels,
/// which lose a tie. A tie between plugins' kernels is an error.
#[unsafe(no_mangle)]
pub extern "C" fn TF_KernelBuilder_Priority(
    kernel_builder: Option<&mut TF_KernelBuilder>,
    priority_number: i32,
) {
    if let Some(builder) = kernel_builder {
        builder.definition.priority = priority_number;
    }
}

/// Limits the kernel to nodes whose attribute `_kernel` is this label.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_KernelBuilder_Label(
    kernel_builder: Option<&mut TF_KernelBuilder>,
    label: *const c_char,
) {
    TF_KernelBuilder::edit(kernel_builder, None, |kernel| {
        // SAFETY: the caller passes a string.
        unsafe { text(label, "label") }.map(|label| kernel.label = label.into())
    });
}

/// Registers the kernel for the life of the process, and frees `builder` in any case. Sessions and eager contexts use it
/// from their next run. Its op may be defined later, and `kernel_name` appears only in messages.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_RegisterKernelBuilder(
    kernel_name: *const c_char,
    builder: Option<Box<TF_KernelBuilder>>,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the contract is the same.
    unsafe { TF_RegisterKernelBuilderWithKernelDef(std::ptr::null(), kernel_name, builder, status) }
}

/// The same, with a serialised `KernelDef`, unless that is NULL, in place of all that `builder` holds but its functions.
/// The message ends at its first zero byte.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_RegisterKernelBuilderWithKernelDef(
    serialized_kernel_def: *const c_char,
    name: *const c_char,
    builder: Option<Box<TF_KernelBuilder>>,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes strings or NULL.
        let (encoded, name) = unsafe { (c_str(serialized_kernel_def, ""), c_str(name, "")) };
        let additions = required(builder, "builder")
            .and_then(|builder| builder.finish(encoded.ok().map(|encoded| encoded.to_bytes())))
            .within(|| format!("the kernel {:?}", name.unwrap_or_default()));
        register(registry(), additions)
    });
}

/// Frees a builder that is not to be registered. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_DeleteKernelBuilder(builder: Option<Box<TF_KernelBuilder>>) {
    delete(builder);
}
