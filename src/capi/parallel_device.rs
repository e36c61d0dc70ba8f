//! `millrace/parallel_device.h`: one device that stands for several.

use std::ffi::{c_char, c_int};

use millrace_tensor::Result;

use crate::boundary::{array, text};
use crate::eager::c_api::context::TFE_Context;
use crate::tf_status::TF_Status;

/// Adds a custom device under a full name, such as "/job:localhost/replica:0/task:0/device:CUSTOM:0". An op or
/// function that is placed there runs on all of `components` at once, which are devices that the context has:
/// CPUs, devices of other tasks, or custom devices. If one fails, the others are cancelled and its error is reported.
///
/// A handle on the device has a value for each component. The op `TPUReplicatedInput` makes one from as many
/// handles, and `TPUReplicatedOutput` takes it apart. Any other input goes to every component.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_RegisterParallelDevice(
    ctx: *mut TFE_Context,
    device_name: *const c_char,
    components: *const *const c_char,
    num_components: c_int,
    status: Option<&mut TF_Status>,
) {
    // SAFETY: the caller passes a context, a name, and that many names.
    unsafe {
        TFE_Context::with(ctx, status, |context| {
            let components = array(components, num_components, "components")?.iter();
            let components = components.map(|&name| text(name, "a component's name"));
            let components = components.collect::<Result<Vec<_>>>()?;
            context.add_parallel_device(text(device_name, "device_name")?, &components)
        });
    }
}
