//! What every exported function does on the way in and out.
//!
//! A parameter's type says who owns the object, and all of them may be NULL:
//!
//! | Rust | C | Meaning |
//! | --- | --- | --- |
//! | `Option<Box<T>>` | `T *` | Ownership passes, in or out. |
//! | `Option<&T>` | `const T *` | Borrowed for the call. |
//! | `Option<&mut T>` | `T *` | Borrowed for the call, by one thread. |
//! | `*mut T`, read with [`shared`] | `T *` | Borrowed, perhaps by several threads at once. |
//!
//! The caller promises that a pointer which is not NULL is valid for its type and stated length.
//! The rest is checked: NULL, negative lengths, and integers that stand for enums.

use std::any::Any;
use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_void};
use std::fmt::Display;
use std::mem::MaybeUninit;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::{slice, thread};

use bytes::Bytes;
use millrace_compute::host;
use millrace_tensor::{Error, Result, ensure, error};

use crate::tf_status::TF_Status;

thread_local! {
    /// The place in the source of this thread's last guarded panic.
    static PANIC_PLACE: Cell<Option<String>> = const { Cell::new(None) };
}

/// Runs a function's body, and reports its outcome in `status`, if there is one. A panic becomes
/// `TF_INTERNAL`, and a fork on another thread waits for it. Success allocates nothing.
#[inline]
pub fn guard<T>(status: Option<&mut TF_Status>, body: impl FnOnce() -> Result<T>) -> Option<T> {
    static HOOK: Once = Once::new();
    let _inside = host::enter();
    // The hook cannot be changed while a host's destructor calls us during its own panic.
    if !HOOK.is_completed() && !thread::panicking() {
        HOOK.call_once(silence_our_panics);
    }
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    let result = outcome.unwrap_or_else(|payload| Err(panic_error(&*payload)));
    if let Some(status) = status {
        status.report(result.as_ref().err());
    }
    result.ok()
}

/// A result that needs the feature `cluster`. Without that it is `Unimplemented`, so that the
/// exported functions stay the same.
macro_rules! in_cluster {
    ($result:expr) => {{
        #[cfg(feature = "cluster")]
        let result = $result;
        #[cfg(not(feature = "cluster"))]
        let result = Err(millrace_tensor::error!(
            Unimplemented,
            "this library was built without the feature `cluster`"
        ));
        result
    }};
}
pub(crate) use in_cluster;

/// The body of every `TF_Delete*`.
#[inline]
pub fn delete<T>(object: Option<T>) {
    guard(None, || {
        drop(object);
        Ok(())
    });
}

/// A Rust host that links the static library shares the hook, so its own panics are passed on.
fn silence_our_panics() {
    let hosts_hook = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        // The pool hands a worker's panic to the thread that called the library.
        let on_worker =
            (thread::current().name()).is_some_and(|name| name.starts_with("millrace-"));
        if host::is_inside() {
            let place = info.location().map(ToString::to_string);
            _ = PANIC_PLACE.try_with(|last| last.set(place));
        } else if !on_worker {
            hosts_hook(info);
        }
    }));
}

#[cold]
fn panic_error(payload: &(dyn Any + Send)) -> Error {
    let message = (payload.downcast_ref::<&str>().copied())
        .or(payload.downcast_ref::<String>().map(String::as_str))
        .unwrap_or("a panic without a message");
    match PANIC_PLACE.try_with(Cell::take) {
        Ok(Some(place)) => error!(Internal, "a bug in Millrace, at {place}: {message}"),
        _ => error!(Internal, "a bug in Millrace: {message}"),
    }
}

/// An argument that must not be NULL; `name` is the parameter's.
#[inline]
pub fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| error!(InvalidArgument, "`{name}` must not be NULL"))
}

/// An object that other threads may be using too.
///
/// # Safety
/// `pointer` is NULL or valid for `'a`.
#[inline]
pub unsafe fn shared<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    // SAFETY: by the contract.
    required(unsafe { pointer.as_ref() }, name)
}

/// An input array. An empty one may be NULL.
///
/// # Safety
/// `start` is NULL, or `len` values there stay valid and unchanged for `'a`.
#[inline]
pub unsafe fn array<'a, T>(
    start: *const T,
    len: impl TryInto<usize> + Copy + Display,
    name: &str,
) -> Result<&'a [T]> {
    Ok(match array_len(start, len, name)? {
        0 => &[],
        // SAFETY: by the contract, and `array_len` checked the rest.
        len => unsafe { slice::from_raw_parts(start, len) },
    })
}

/// An output array, which the caller need not have initialised. An empty one may be NULL.
///
/// # Safety
/// `start` is NULL, or has room for `len` values that nothing else uses during `'a`.
#[inline]
pub unsafe fn out_array<'a, T>(
    start: *mut T,
    len: impl TryInto<usize> + Copy + Display,
    name: &str,
) -> Result<&'a mut [MaybeUninit<T>]> {
    Ok(match array_len(start, len, name)? {
        0 => &mut [],
        // SAFETY: by the contract, and `array_len` checked the rest.
        len => unsafe { slice::from_raw_parts_mut(start.cast(), len) },
    })
}

/// Writes `items` to an output array, stopping at the end of either.
///
/// # Safety
/// As for [`out_array`].
pub unsafe fn write_items<T>(
    start: *mut T,
    len: impl TryInto<usize> + Copy + Display,
    name: &str,
    items: impl IntoIterator<Item = T>,
) -> Result<()> {
    // SAFETY: by the contract.
    for (slot, item) in unsafe { out_array(start, len, name) }?
        .iter_mut()
        .zip(items)
    {
        slot.write(item);
    }
    Ok(())
}

/// A copy of bytes that must outlive the call, such as a message that is decoded later.
///
/// # Safety
/// As for [`array`].
pub unsafe fn copy_bytes(start: *const c_void, len: usize, name: &str) -> Result<Bytes> {
    // SAFETY: by the contract.
    millrace_proto::try_copy(unsafe { array(start.cast(), len, name) }?)
}

#[inline]
fn array_len<T>(
    start: *const T,
    len: impl TryInto<usize> + Copy + Display,
    name: &str,
) -> Result<usize> {
    let limit = isize::MAX as usize / size_of::<T>().max(1);
    let count = (len.try_into().ok().filter(|&count| count <= limit))
        .ok_or_else(|| error!(InvalidArgument, "`{name}` cannot have length {len}"))?;
    ensure!(
        count == 0 || (!start.is_null() && start.is_aligned()),
        "`{name}` has length {len}, but is NULL or misaligned"
    );
    Ok(count)
}

/// A C string of any bytes, such as a path.
///
/// # Safety
/// `start` is NULL, or a NUL-terminated string that stays unchanged for `'a`.
pub unsafe fn c_str<'a>(start: *const c_char, name: &str) -> Result<&'a CStr> {
    // SAFETY: by the contract.
    required(
        (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) }),
        name,
    )
}

/// A C string that must be UTF-8, such as a node's name.
///
/// # Safety
/// As for [`c_str`].
pub unsafe fn text<'a>(start: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: by the contract.
    let string = unsafe { c_str(start, name) }?;
    (string.to_str()).map_err(|_| error!(InvalidArgument, "`{name}` is not UTF-8: {string:?}"))
}

/// Like [`text`], with NULL for the empty string.
///
/// # Safety
/// As for [`c_str`].
pub unsafe fn text_or_empty<'a>(start: *const c_char, name: &str) -> Result<&'a str> {
    match start.is_null() {
        true => Ok(""),
        // SAFETY: by the contract.
        false => unsafe { text(start, name) },
    }
}

/// Text to hand to C. A NUL in it, which would cut it short, is spelled `\0`.
pub fn to_c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::ptr::null;

    use millrace_tensor::Code;

    use super::*;

    #[test]
    fn a_panic_becomes_a_status_and_success_clears_it() {
        let mut status = TF_Status::default();
        let answer: Option<()> = guard(Some(&mut status), || panic!("{} went\0wrong", 7));
        assert_eq!((answer, status.code), (None, Code::Internal));
        let message = status.message().to_str().unwrap();
        assert!(message.contains("boundary.rs") && message.ends_with("7 went\\0wrong"));
        assert!(!host::is_inside());

        assert_eq!(guard(Some(&mut status), || Ok(1)), Some(1));
        assert_eq!((status.code, status.message()), (Code::Ok, c""));
    }

    #[test]
    fn arrays_are_checked() {
        // SAFETY: each pointer is NULL or points to the two values.
        let read = |start: *const i32, len: i64| unsafe { array(start, len, "values") };
        let values = [1, 2];
        assert_eq!(read(values.as_ptr(), 2), Ok(&values[..]));
        assert_eq!(read(null(), 0), Ok(&[][..]));
        for (start, len) in [
            (null(), 1),
            (values.as_ptr(), -1),
            (values.as_ptr(), i64::MAX),
        ] {
            assert_eq!(read(start, len).unwrap_err().code(), Code::InvalidArgument);
        }
    }
}
