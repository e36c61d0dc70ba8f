//! Serialised settings, for callers that have no protobuf library.

use std::ffi::{c_char, c_uchar, c_uint};

use millrace_proto::run_options::TraceLevel;
use millrace_proto::{Message, RunOptions, from_text};
use millrace_tensor::Code;

use crate::boundary::{c_str, guard};
use crate::tf_buffer::TF_Buffer;
use crate::tf_status::TF_Status;

/// A serialised `ConfigProto` with these settings and one inter-op thread. Free it with `TF_DeleteBuffer`.
/// Returns NULL if `num_cpu_devices` does not fit its field.
#[unsafe(no_mangle)]
pub extern "C" fn TF_CreateConfig(
    enable_xla_compilation: c_uchar,
    gpu_memory_allow_growth: c_uchar,
    num_cpu_devices: c_uint,
) -> Option<Box<TF_Buffer>> {
    guard(None, || {
        let jit_level = match enable_xla_compilation {
            0 => "OFF",
            _ => "ON_1",
        };
        let allow_growth = gpu_memory_allow_growth != 0;
        // Written as text, since the schema leaves out the messages that the library never reads.
        let text = format!(
            "device_count {{ key: 'CPU' value: {num_cpu_devices} }}
             inter_op_parallelism_threads: 1
             gpu_options {{ allow_growth: {allow_growth} }}
             graph_options {{ optimizer_options {{ global_jit_level: {jit_level} }} }}"
        );
        TF_Buffer::holding(&from_text("ConfigProto", text.as_bytes())?)
    })
}

/// A serialised `RunOptions` that asks for a full trace, or for none. Free it with `TF_DeleteBuffer`.
#[unsafe(no_mangle)]
pub extern "C" fn TF_CreateRunOptions(enable_full_trace: c_uchar) -> Option<Box<TF_Buffer>> {
    guard(None, || {
        let mut options = RunOptions::default();
        if enable_full_trace != 0 {
            options.set_trace_level(TraceLevel::FullTrace);
        }
        TF_Buffer::holding(&options.encode_to_vec())
    })
}

/// Serialises a `ServerDef` that is given in the text format. Free it with `TF_DeleteBuffer`. Text that is not one
/// gives NULL and, as in TensorFlow, `TF_INTERNAL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TFE_GetServerDef(
    text_proto: *const c_char,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Buffer>> {
    guard(status, || {
        // SAFETY: the caller passes a string.
        let text = unsafe { c_str(text_proto, "text_proto") }?.to_bytes();
        let encoded =
            from_text("ServerDef", text).map_err(|error| error.with_code(Code::Internal))?;
        TF_Buffer::holding(&encoded)
    })
}
