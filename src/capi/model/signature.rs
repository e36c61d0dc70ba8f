//! Describing a model's signatures.

use std::ffi::{CString, c_char, c_int};
use std::ptr::null;

use millrace_session::{ModelSignature, Port, Signatures};
use millrace_tensor::Result;

use crate::boundary::{guard, shared, text, to_c_string};
use crate::c_api::graph::{TF_Graph, TF_Output};
use crate::c_api::session::TF_Session;
use crate::tf_datatype::RawDataType;
use crate::tf_status::TF_Status;

/// An input or output of a signature. It and all that it points to belong to the session. Later versions may
/// add fields at the end.
///
/// A sparse tensor "x" appears as "x/dense_shape", "x/indices" and "x/values", and another composite tensor as
/// "x/0", "x/1" and so on.
#[repr(C)]
pub struct Millrace_TensorInfo {
    /// What the signature calls it.
    pub name: *const c_char,
    /// Where it is in the session's graph, for `TF_SessionRun`.
    pub tensor: TF_Output,
    /// The type of its elements.
    pub dtype: RawDataType,
    /// Its rank, or -1 if that is unknown.
    pub num_dims: c_int,
    /// Its sizes, with -1 for an unknown one.
    pub dims: *const i64,
    /// Whether it is an input with a default, which a run may leave out.
    pub is_optional: bool,
}

/// What C sees of a port, with the memory that it points to.
struct Described {
    info: Millrace_TensorInfo,
    _name: CString,
    _dims: Vec<i64>,
}

// SAFETY: it never changes, and points only to its own memory and to an operation, which threads may share.
unsafe impl Send for Described {}
// SAFETY: as for `Send`.
unsafe impl Sync for Described {}

impl Described {
    fn new(port: &Port, graph: &TF_Graph, is_input: bool) -> Self {
        let name = to_c_string(&port.name);
        let dims = port.shape.dims().unwrap_or_default().iter();
        let dims: Vec<_> = dims.map(|dim| dim.map_or(-1, |size| size as i64)).collect();
        Self {
            info: Millrace_TensorInfo {
                name: name.as_ptr(),
                tensor: graph.tensor(&graph.graph().read(), port.output),
                dtype: port.dtype.into(),
                num_dims: port.shape.rank().map_or(-1, |rank| rank as c_int),
                dims: dims.as_ptr(),
                is_optional: is_input && port.is_optional(),
            },
            _name: name,
            _dims: dims,
        }
    }
}

/// One way to run a model: its named inputs and outputs, each in the order of their names, as `strcmp` gives
/// it. It belongs to the session, and any number of threads may read it.
pub struct Millrace_Signature {
    name: CString,
    inputs: Vec<Described>,
    outputs: Vec<Described>,
}

/// A session's signatures, read when C first asks.
pub(crate) struct SessionSignatures {
    all: Signatures,
    /// Those that are not broken.
    listed: Vec<Millrace_Signature>,
}

impl TF_Session {
    fn signatures(&self) -> Result<&SessionSignatures> {
        self.signatures.get_or_try_init(|| {
            let all = self.session.read_signatures()?;
            let describe = |ports: &[Port], is_input| {
                let described = |port| Described::new(port, &self.graph, is_input);
                ports.iter().map(described).collect()
            };
            let listed = all.iter().flatten().map(|signature| Millrace_Signature {
                name: to_c_string(&signature.name),
                inputs: describe(&signature.inputs, true),
                outputs: describe(&signature.outputs, false),
            });
            let listed = listed.collect();
            Ok(SessionSignatures { all, listed })
        })
    }

    /// # Safety
    /// `name` is NULL or a C string.
    pub(super) unsafe fn signature(&self, name: *const c_char) -> Result<&ModelSignature> {
        // SAFETY: by the contract.
        let name = (!name.is_null()).then(|| unsafe { text(name, "signature") });
        self.signatures()?.all.find(name.transpose()?)
    }
}

fn item<T>(items: &[T], index: c_int) -> Option<&T> {
    items.get(usize::try_from(index).ok()?)
}

/// # Safety
/// `session` is NULL or valid for `'a`.
unsafe fn listed<'a>(session: *mut TF_Session) -> &'a [Millrace_Signature] {
    // SAFETY: by the contract.
    let signatures = guard(None, || unsafe { shared(session, "session") }?.signatures());
    signatures.map_or(&[], |signatures| &signatures.listed)
}

/// How many signatures the session's model has. It may have been loaded by any function, including
/// `TF_LoadSessionFromSavedModel`. A signature that names tensors which the graph lacks is not counted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_SessionNumSignatures(session: *mut TF_Session) -> c_int {
    // SAFETY: the caller passes a session or NULL.
    unsafe { listed(session) }.len() as c_int
}

/// A signature by its place in the order of names, or NULL if there are not so many.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_SessionSignature<'a>(
    session: *mut TF_Session,
    index: c_int,
) -> Option<&'a Millrace_Signature> {
    // SAFETY: the caller passes a session or NULL.
    item(unsafe { listed(session) }, index)
}

/// The signature called `name`. NULL stands for "serving_default", or else for the model's only signature. If
/// there is none, returns NULL and sets `TF_NOT_FOUND`, with the names that there are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_SessionSignatureByName<'a>(
    session: *mut TF_Session,
    name: *const c_char,
    status: Option<&mut TF_Status>,
) -> Option<&'a Millrace_Signature> {
    // SAFETY: the caller passes a session and a string, or NULL.
    guard(status, || unsafe {
        let name = to_c_string(&shared(session, "session")?.signature(name)?.name);
        Ok(listed(session).iter().find(|listed| listed.name == name))
    })?
}

/// The signature's name, which it owns.
#[unsafe(no_mangle)]
pub extern "C" fn Millrace_SignatureName(signature: Option<&Millrace_Signature>) -> *const c_char {
    signature.map_or(null(), |signature| signature.name.as_ptr())
}

/// How many inputs the signature has.
#[unsafe(no_mangle)]
pub extern "C" fn Millrace_SignatureNumInputs(signature: Option<&Millrace_Signature>) -> c_int {
    signature.map_or(0, |signature| signature.inputs.len() as c_int)
}

/// An input by its place, or NULL if there are not so many.
#[unsafe(no_mangle)]
pub extern "C" fn Millrace_SignatureInput(
    signature: Option<&Millrace_Signature>,
    index: c_int,
) -> Option<&Millrace_TensorInfo> {
    Some(&item(&signature?.inputs, index)?.info)
}

/// How many outputs the signature has.
#[unsafe(no_mangle)]
pub extern "C" fn Millrace_SignatureNumOutputs(signature: Option<&Millrace_Signature>) -> c_int {
    signature.map_or(0, |signature| signature.outputs.len() as c_int)
}

/// An output by its place, or NULL if there are not so many.
#[unsafe(no_mangle)]
pub extern "C" fn Millrace_SignatureOutput(
    signature: Option<&Millrace_Signature>,
    index: c_int,
) -> Option<&Millrace_TensorInfo> {
    Some(&item(&signature?.outputs, index)?.info)
}
