//! Loading a model in one call, and setting the thread count.

use std::ffi::{c_char, c_int, c_void};

use millrace_kernels::registry;
use millrace_proto::ConfigProto;
use millrace_session::{MemoryFolder, SessionOptions, load_saved_model};
use millrace_tensor::{Result, ensure};

use crate::boundary::{array, c_str, guard, required, shared, text};
use crate::c_api::graph::TF_Graph;
use crate::c_api::session::TF_Session;
use crate::c_api::session_options::TF_SessionOptions;
use crate::eager::c_api::context::TFE_ContextOptions;
use crate::tf_status::TF_Status;

/// One file of a SavedModel, in memory.
#[repr(C)]
pub struct Millrace_File {
    /// Its name within the model's folder, such as "saved_model.pb" or "variables/variables.index".
    pub name: *const c_char,
    /// Its contents.
    pub data: *const c_void,
    /// The number of bytes.
    pub length: usize,
}

fn set_threads(config: &mut ConfigProto, threads: c_int) -> Result<()> {
    ensure!(threads >= 0, "the thread count cannot be {threads}");
    config.intra_op_parallelism_threads = threads;
    Ok(())
}

/// Sets the most threads that share a run, the caller's included; 0 restores the default. This is the
/// `intra_op_parallelism_threads` of the configuration, so call it after `TF_SetConfig`, which replaces that.
#[unsafe(no_mangle)]
pub extern "C" fn Millrace_SessionOptionsSetThreads(
    options: Option<&mut TF_SessionOptions>,
    threads: c_int,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        set_threads(&mut required(options, "options")?.0.config, threads)
    });
}

/// Like `Millrace_SessionOptionsSetThreads`, for an eager context. Call it after `TFE_ContextOptionsSetConfig`.
#[unsafe(no_mangle)]
pub extern "C" fn Millrace_ContextOptionsSetThreads(
    options: Option<&mut TFE_ContextOptions>,
    threads: c_int,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        set_threads(&mut required(options, "options")?.0.config, threads)
    });
}

/// # Safety
/// `tags` holds `tags_len` C strings.
unsafe fn load(
    folder: &[u8],
    tags: *const *const c_char,
    tags_len: c_int,
    options: Option<&TF_SessionOptions>,
) -> Result<Box<TF_Session>> {
    // SAFETY: by the contract.
    let tags: Vec<_> = unsafe {
        let tags = array(tags, tags_len, "tags")?.iter();
        tags.map(|&tag| text(tag, "tag")).collect::<Result<_>>()?
    };
    let (graph, defaults) = (TF_Graph::new(), SessionOptions::default());
    let loaded = load_saved_model(
        registry().clone(),
        graph.graph().clone(),
        options.map_or(&defaults, |options| &options.0),
        None,
        folder,
        if tags.is_empty() { &["serve"] } else { &tags },
    )?;
    Ok(Box::new(TF_Session::of(loaded.session, graph)))
}

/// Loads the SavedModel in `export_dir`, a path or URI, as `TF_LoadSessionFromSavedModel` does, into a graph
/// that the session owns. No tags stand for the tag "serve", and `options` may be NULL. Free the session with
/// `TF_DeleteSession`. Returns NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_LoadModel(
    export_dir: *const c_char,
    tags: *const *const c_char,
    tags_len: c_int,
    options: Option<&TF_SessionOptions>,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Session>> {
    // SAFETY: the caller passes a string, and an array of that many.
    guard(status, || unsafe {
        load(
            c_str(export_dir, "export_dir")?.to_bytes(),
            tags,
            tags_len,
            options,
        )
    })
}

/// Like `Millrace_LoadModel`, for a model whose files are in memory. They are copied, and the caller may free
/// them when this returns. No disk is used. The model's ops find its assets in `ram://`, for as long as the
/// session lives, so it cannot have a remote target.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_LoadModelFromMemory(
    files: *const Millrace_File,
    nfiles: c_int,
    tags: *const *const c_char,
    tags_len: c_int,
    options: Option<&TF_SessionOptions>,
    status: Option<&mut TF_Status>,
) -> Option<Box<TF_Session>> {
    // SAFETY: the caller passes arrays of these lengths, and each file is what its fields say.
    guard(status, || unsafe {
        ensure!(
            options.is_none_or(|options| options.0.target.is_empty()),
            "a model in this process's memory cannot be loaded on a remote target"
        );
        let files = array(files, nfiles, "files")?.iter().map(|file| {
            let name = c_str(file.name, "a file's name")?.to_bytes();
            Ok((name, array(file.data.cast(), file.length, "a file's data")?))
        });
        let folder = MemoryFolder::new(&files.collect::<Result<Vec<_>>>()?)?;
        let mut session = load(folder.name(), tags, tags_len, options)?;
        folder.hand_to(&mut session.session);
        Ok(session)
    })
}

/// The graph that a session runs, which is valid as long as the session is. Do not delete it for this call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_SessionGraph(session: *mut TF_Session) -> *mut TF_Graph {
    // SAFETY: the caller passes a session or NULL.
    let graph = guard(None, || Ok(&unsafe { shared(session, "session") }?.graph));
    graph.map_or(std::ptr::null_mut(), |graph| {
        std::sync::Arc::as_ptr(graph).cast_mut()
    })
}
