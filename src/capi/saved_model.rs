//! `millrace/saved_model.h`: writing a session as a SavedModel.

use std::ffi::c_char;

use millrace_session::{SaveOptions, Signature};
use millrace_tensor::{Error, Result};

use crate::boundary::{c_str, delete, guard, required, shared, text};
use crate::c_api::graph::{TF_Operation, TF_Output, position};
use crate::c_api::session::TF_Session;
use crate::tf_status::TF_Status;

/// What `Millrace_SaveModel` adds to a model. The functions that fill it in copy their arguments, and
/// note operations by name. A mistake in one of them is reported when the options are used.
#[derive(Default)]
pub struct Millrace_SaveOptions {
    options: SaveOptions,
    mistake: Option<Error>,
}

fn change(
    options: Option<&mut Millrace_SaveOptions>,
    change: impl FnOnce(&mut SaveOptions) -> Result<()>,
) {
    guard(None, || {
        let Millrace_SaveOptions { options, mistake } = required(options, "options")?;
        if let Err(error) = change(options) {
            mistake.get_or_insert(error.within("the save options"));
        }
        Ok(())
    });
}

/// # Safety
/// `oper` is NULL or a valid operation.
unsafe fn node_name(oper: *const TF_Operation) -> Result<String> {
    // SAFETY: by the contract.
    unsafe { TF_Operation::read(oper, |_, _, node| Ok(node.name().to_string())) }
}

/// # Safety
/// `tensor.oper` is NULL or a valid operation.
unsafe fn tensor_name(tensor: TF_Output) -> Result<String> {
    // SAFETY: by the contract.
    let node = unsafe { node_name(tensor.oper) }?;
    Ok(format!("{node}:{}", position(tensor.index)?))
}

/// # Safety
/// `name` is NULL or a C string.
unsafe fn signature_of(options: &mut SaveOptions, name: *const c_char) -> Result<&mut Signature> {
    // SAFETY: by the contract.
    let name = unsafe { text(name, "signature") }?;
    Ok(options.signatures.entry(name.to_owned()).or_default())
}

/// Makes options that add nothing. Free them with `Millrace_DeleteSaveOptions`.
#[unsafe(no_mangle)]
pub extern "C" fn Millrace_NewSaveOptions() -> Option<Box<Millrace_SaveOptions>> {
    guard(None, || Ok(Box::default()))
}

/// Frees options. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn Millrace_DeleteSaveOptions(options: Option<Box<Millrace_SaveOptions>>) {
    delete(options);
}

/// Adds a tag. Without any, a loaded model keeps its tags and another gets "serve".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_SaveOptionsAddTag(
    options: Option<&mut Millrace_SaveOptions>,
    tag: *const c_char,
) {
    change(options, |options| {
        // SAFETY: the caller passes a string or NULL.
        options.tags.insert(unsafe { text(tag, "tag") }?.to_owned());
        Ok(())
    });
}

/// Makes `tensor` the input `name` of a signature, such as "serving_default". The signature takes the
/// place of a loaded one of its name. A model that is given signatures is saved without its Python
/// objects, since `tf.saved_model.load` would show only theirs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_SaveOptionsAddInput(
    options: Option<&mut Millrace_SaveOptions>,
    signature: *const c_char,
    name: *const c_char,
    tensor: TF_Output,
) {
    // SAFETY: the caller passes strings and an operation, or NULL.
    change(options, |options| unsafe {
        let inputs = &mut signature_of(options, signature)?.inputs;
        inputs.insert(text(name, "name")?.to_owned(), tensor_name(tensor)?);
        Ok(())
    });
}

/// Like `Millrace_SaveOptionsAddInput`, for an output. A signature needs at least one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_SaveOptionsAddOutput(
    options: Option<&mut Millrace_SaveOptions>,
    signature: *const c_char,
    name: *const c_char,
    tensor: TF_Output,
) {
    // SAFETY: the caller passes strings and an operation, or NULL.
    change(options, |options| unsafe {
        let outputs = &mut signature_of(options, signature)?.outputs;
        outputs.insert(text(name, "name")?.to_owned(), tensor_name(tensor)?);
        Ok(())
    });
}

/// Has the file at `path` copied into the model when it is saved. A loader feeds the copy's path to the
/// string `tensor` while it runs the init ops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_SaveOptionsAddAsset(
    options: Option<&mut Millrace_SaveOptions>,
    tensor: TF_Output,
    path: *const c_char,
) {
    // SAFETY: the caller passes an operation and a string, or NULL.
    change(options, |options| unsafe {
        let path = c_str(path, "path")?.to_bytes();
        options.assets.insert(tensor_name(tensor)?, path.to_vec());
        Ok(())
    });
}

/// Adds an operation that a loader runs once it has restored the variables, such as one that fills a
/// table. It should not be the variables' initialiser, which would undo the restoring.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_SaveOptionsAddInitOp(
    options: Option<&mut Millrace_SaveOptions>,
    oper: *const TF_Operation,
) {
    change(options, |options| {
        // SAFETY: the caller passes an operation or NULL.
        options.init_ops.insert(unsafe { node_name(oper) }?);
        Ok(())
    });
}

/// Whether to leave out the operations that were added to the graph, such as gradients and an optimiser's
/// variables, unless a signature, asset or init op needs them. Loaded ones always stay. The default is false.
#[unsafe(no_mangle)]
pub extern "C" fn Millrace_SaveOptionsSetPrune(
    options: Option<&mut Millrace_SaveOptions>,
    prune: bool,
) {
    change(options, |options| {
        options.prune = prune;
        Ok(())
    });
}

/// Writes the session's graph, signatures, assets, variables and mutable tables as a SavedModel in
/// `export_dir`, a path or URI. `options` may be NULL. A session that was loaded does not need its source
/// any more, and may be saved over it. Every variable must have a value.
///
/// After a failure, a kill or a full disk, `export_dir` holds the old model or the new one, whole. Other
/// files in it are kept. `TF_FAILED_PRECONDITION` refuses a folder that has files but no model, and a
/// different model where folders cannot be exchanged, as in an object store.
///
/// Other threads may go on running the session; each variable is saved as it was at one moment.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn Millrace_SaveModel(
    session: *mut TF_Session,
    export_dir: *const c_char,
    options: Option<&Millrace_SaveOptions>,
    status: Option<&mut TF_Status>,
) {
    guard(status, || {
        // SAFETY: the caller passes a session and a string, or NULL.
        let (session, folder) = unsafe {
            (
                shared(session, "session")?,
                c_str(export_dir, "export_dir")?,
            )
        };
        let nothing = Millrace_SaveOptions::default();
        let Millrace_SaveOptions { options, mistake } = options.unwrap_or(&nothing);
        mistake.clone().map_or(Ok(()), Err)?;
        session.session.save_model(folder.to_bytes(), options)
    });
}
