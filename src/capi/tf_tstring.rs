//! `tensorflow/c/tf_tstring.h`: the string functions, for callers that cannot use the inline ones.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;
use std::ptr::null;

use millrace_tensor::{TString, TStringKind};

use crate::boundary::{array, guard, required};

/// A `TF_TString_Type`, which the header of inline functions declares.
///
/// cbindgen:ignore
#[repr(transparent)]
pub struct RawStringType(c_int);

/// Makes uninitialised memory an empty string.
#[unsafe(no_mangle)]
pub extern "C" fn TF_StringInit(t: Option<&mut MaybeUninit<TString>>) {
    if let Some(t) = t {
        t.write(TString::default());
    }
}

/// Makes the initialised string `dst` own a copy of `size` bytes; it stays as it was if memory runs
/// out. Free the copy with `TF_StringDealloc`, unless a tensor that frees its strings holds `dst`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_StringCopy(dst: *mut TString, src: *const c_char, size: usize) {
    guard(None, || {
        // SAFETY: the caller passes that many bytes. They may lie in `dst`, so they are read first.
        let copy = TString::for_caller(unsafe { array(src.cast(), size, "src") }?)?;
        // SAFETY: the caller passes an initialised string or NULL.
        *required(unsafe { dst.as_mut() }, "dst")? = copy;
        Ok(())
    });
}

/// Makes the initialised string `dst` refer to `size` bytes, which the caller keeps alive and frees.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn TF_StringAssignView(
    dst: Option<&mut TString>,
    src: *const c_char,
    size: usize,
) {
    if let Some(dst) = dst {
        // SAFETY: the caller keeps the bytes alive.
        *dst = unsafe { TString::view(src.cast(), size) };
    }
}

/// The string's bytes, valid until it is changed or moved.
#[unsafe(no_mangle)]
pub extern "C" fn TF_StringGetDataPointer(tstr: Option<&TString>) -> *const c_char {
    tstr.map_or(null(), |tstr| tstr.as_bytes().as_ptr().cast())
}

/// Where the string keeps its bytes.
#[unsafe(no_mangle)]
pub extern "C" fn TF_StringGetType(str: Option<&TString>) -> RawStringType {
    RawStringType(str.map_or(TStringKind::Small, TString::kind) as c_int)
}

/// The string's length in bytes.
#[unsafe(no_mangle)]
pub extern "C" fn TF_StringGetSize(tstr: Option<&TString>) -> usize {
    tstr.map_or(0, |tstr| tstr.as_bytes().len())
}

/// How long the string can grow without allocating; 0 if it does not own its bytes.
#[unsafe(no_mangle)]
pub extern "C" fn TF_StringGetCapacity(str: Option<&TString>) -> usize {
    str.map_or(0, TString::capacity)
}

/// Frees the block that the string owns, if it has one, and then leaves it empty. NULL is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn TF_StringDealloc(tstr: Option<&mut TString>) {
    if let Some(tstr) = tstr.filter(|tstr| tstr.kind() == TStringKind::Large) {
        *tstr = TString::default();
    }
}
