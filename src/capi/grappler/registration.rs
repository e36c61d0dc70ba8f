//! What a plugin says of its optimiser, and the calls to it.

use std::collections::BTreeSet;
use std::ffi::{c_char, c_int, c_void};
use std::mem::{offset_of, transmute};
use std::ptr::null_mut;
use std::sync::Arc;

use bytes::Bytes;
use millrace_exec::Optimizer;
use millrace_graph::Excerpt;
use millrace_proto::try_copy;
use millrace_tensor::{Result, ResultExt, bail};
use parking_lot::Mutex;

use super::item::TF_GrapplerItem;
use crate::boundary::text;
use crate::tf_buffer::{TF_Buffer, TF_DeleteBuffer, TF_NewBuffer};
use crate::tf_status::TF_Status;

/// `GO_MAJOR`, `GO_MINOR` and `GO_PATCH`.
const VERSION: [i32; 3] = [0, 0, 1];

/// A switch that may be left alone.
#[repr(C)]
pub enum TF_TriState {
    /// As it would be without the plugin.
    TF_TriState_Default = 0,
    /// Off.
    TF_TriState_Off,
    /// On.
    TF_TriState_On,
}

/// A [`TF_TriState`] from C, which may be any integer.
///
/// cbindgen:ignore
#[derive(Default)]
#[repr(transparent)]
pub struct RawTriState(c_int);

impl RawTriState {
    fn is_off(&self) -> bool {
        self.0 == TF_TriState::TF_TriState_Off as c_int
    }
}

/// The built-in optimisations that a plugin wants off, in sessions and contexts made after it is
/// loaded. The plugin runs before all of Millrace's, so only two switches have an effect:
/// `remapping` stops the fusion of nodes, and `constant_folding` stops every optimisation.
#[derive(Default)]
#[repr(C)]
pub struct TP_OptimizerConfigs {
    struct_size: usize,
    ext: *mut c_void,
    disable_model_pruning: RawTriState,
    implementation_selector: RawTriState,
    function_optimization: RawTriState,
    common_subgraph_elimination: RawTriState,
    arithmetic_optimization: RawTriState,
    debug_stripper: RawTriState,
    constant_folding: RawTriState,
    shape_optimization: RawTriState,
    auto_mixed_precision: RawTriState,
    auto_mixed_precision_onednn_bfloat16: RawTriState,
    auto_mixed_precision_mkl: RawTriState,
    pin_to_host_optimization: RawTriState,
    layout_optimizer: RawTriState,
    remapping: RawTriState,
    loop_optimization: RawTriState,
    dependency_optimization: RawTriState,
    auto_parallel: RawTriState,
    memory_optimization: RawTriState,
    scoped_allocator_optimization: RawTriState,
}

/// An optimiser's functions. Different threads may use different optimisers at once.
#[derive(Default)]
#[repr(C)]
pub struct TP_Optimizer {
    struct_size: usize,
    ext: *mut c_void,
    /// Optional. Makes the state for the work on one graph.
    create_func: Option<unsafe extern "C" fn() -> *mut c_void>,
    /// Fills the empty buffer `optimized` with a `GraphDef` that computes the same as `graph`. If
    /// it fails, or the result is not valid, the original is run and a warning is logged.
    optimize_func: Option<
        unsafe extern "C" fn(
            state: *mut c_void,
            graph: *const TF_Buffer,
            item: *const TF_GrapplerItem,
            optimized: *mut TF_Buffer,
            status: *mut TF_Status,
        ),
    >,
    /// Optional. Frees the state.
    destroy_func: Option<unsafe extern "C" fn(state: *mut c_void)>,
}

/// What `TF_InitGraph` fills in. The sizes, the version and both pointers are set beforehand.
#[repr(C)]
pub struct TP_OptimizerRegistrationParams {
    struct_size: usize,
    ext: *mut c_void,
    major_version: i32,
    minor_version: i32,
    patch_version: i32,
    /// Each type may have one optimiser. Only that of "CPU" is ever called.
    device_type: *const c_char,
    optimizer_configs: *mut TP_OptimizerConfigs,
    optimizer: *mut TP_Optimizer,
}

#[allow(improper_ctypes, reason = "it is declared only for the header")]
unsafe extern "C" {
    /// The function that a plugin defines, and `TF_LoadPluggableDeviceLibrary` calls.
    pub fn TF_InitGraph(params: *mut TP_OptimizerRegistrationParams, status: *mut TF_Status);
}

/// cbindgen:ignore
type InitGraph = unsafe extern "C" fn(*mut TP_OptimizerRegistrationParams, *mut TF_Status);

/// The device types that have an optimiser.
static TAKEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// An optimiser that has been checked.
pub struct PendingOptimizer {
    device_type: String,
    optimizer: Optimizer,
}

impl PendingOptimizer {
    /// No other library may have been loaded since [`init_graph`].
    pub fn register(self) {
        if self.device_type == "CPU" {
            self.optimizer.install();
        }
        TAKEN.lock().insert(self.device_type);
    }
}

/// Calls a plugin's entry point and checks its answer, but registers nothing.
///
/// # Safety
/// `entry` is the `TF_InitGraph` of a library that stays loaded.
pub unsafe fn init_graph(entry: *mut c_void) -> Result<PendingOptimizer> {
    let mut configs = TP_OptimizerConfigs {
        struct_size: offset_of!(TP_OptimizerConfigs, scoped_allocator_optimization)
            + size_of::<RawTriState>(),
        ..<_>::default()
    };
    let mut functions = TP_Optimizer {
        struct_size: size_of::<TP_Optimizer>(),
        ..<_>::default()
    };
    let mut params = TP_OptimizerRegistrationParams {
        struct_size: size_of::<TP_OptimizerRegistrationParams>(),
        ext: null_mut(),
        major_version: VERSION[0],
        minor_version: VERSION[1],
        patch_version: VERSION[2],
        device_type: null_mut(),
        optimizer_configs: &raw mut configs,
        optimizer: &raw mut functions,
    };
    // SAFETY: by the contract, and the arguments outlive the call.
    let call =
        |status| unsafe { transmute::<*mut c_void, InitGraph>(entry)(&raw mut params, status) };
    TF_Status::lend(call).within(|| "TF_InitGraph")?;

    const PARAMS: &str = "TP_OptimizerRegistrationParams";
    for (is_set, field, owner) in [
        (params.struct_size != 0, "struct_size", PARAMS),
        (!params.device_type.is_null(), "'device_type'", PARAMS),
        (functions.struct_size != 0, "struct_size", "TP_Optimizer"),
        (
            functions.optimize_func.is_some(),
            "'optimize_func'",
            "TP_Optimizer",
        ),
        (
            configs.struct_size != 0,
            "struct_size",
            "TP_OptimizerConfigs",
        ),
    ] {
        if !is_set {
            bail!(FailedPrecondition, "{field} field in {owner} must be set.");
        }
    }
    if params.major_version != VERSION[0] {
        bail!(
            FailedPrecondition,
            "the optimiser is for major version {} of the interface, and this is {}",
            params.major_version,
            VERSION[0]
        );
    }
    // SAFETY: the plugin has set a string.
    let device_type = unsafe { text(params.device_type, "device_type") }?.to_owned();
    if TAKEN.lock().contains(&device_type) {
        bail!(
            AlreadyExists,
            "the device type {device_type} has an optimiser already"
        );
    }
    let functions = Arc::new(Functions(functions));
    let optimizer = Optimizer {
        start: Box::new(move || {
            let instance = Instance::new(functions.clone());
            Box::new(move |excerpt, graph| instance.optimize(excerpt, graph))
        }),
        allows_folding: !configs.constant_folding.is_off(),
        allows_fusion: !configs.remapping.is_off(),
    };
    Ok(PendingOptimizer {
        device_type,
        optimizer,
    })
}

struct Functions(TP_Optimizer);

// SAFETY: the functions may be called from any thread, and `ext` is never read.
unsafe impl Send for Functions {}
// SAFETY: the same.
unsafe impl Sync for Functions {}

/// The plugin's state for one graph.
struct Instance {
    functions: Arc<Functions>,
    state: *mut c_void,
}

impl Instance {
    fn new(functions: Arc<Functions>) -> Self {
        // SAFETY: the plugin vouches for its function.
        let state = (functions.0.create_func).map_or(null_mut(), |create| unsafe { create() });
        Self { functions, state }
    }

    fn optimize(&self, excerpt: &Arc<Excerpt>, graph: &[u8]) -> Result<Bytes> {
        let (graph, item) = (TF_Buffer::view(graph), TF_GrapplerItem(excerpt.clone()));
        let (mut answer, mut status) = (TF_NewBuffer(), TF_Status::default());
        if let Some(optimize) = self.functions.0.optimize_func {
            // SAFETY: the state is this plugin's, and the rest outlives the call.
            unsafe { optimize(self.state, &graph, &item, &raw mut *answer, &raw mut status) };
        }
        let outcome = status.to_result().and_then(|()| try_copy(answer.bytes()?));
        TF_DeleteBuffer(Some(answer));
        outcome
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if let Some(destroy) = self.functions.0.destroy_func {
            // SAFETY: the state is this plugin's, and is not used again.
            unsafe { destroy(self.state) }
        }
    }
}
