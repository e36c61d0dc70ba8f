//! One pass over a dataset.

use std::cell::Cell;

use millrace_exec::Context;
use millrace_tensor::{Code, Result, bail};

use super::MAX_DEPTH;
use crate::element::Element;

type Advance = Box<dyn FnMut(&Context<'_>, usize) -> Result<Option<Element>> + Send>;

/// A position in a dataset. It goes on after an error, and lets go of everything at the end.
#[derive(Default)]
pub(super) struct Cursor(Option<Advance>);

/// A cursor from a closure with the arguments of [`Cursor::next`]. It is not called after it has
/// given `None`.
pub(super) fn cursor(
    advance: impl FnMut(&Context<'_>, usize) -> Result<Option<Element>> + Send + 'static,
) -> Result<Cursor> {
    Ok(Cursor(Some(Box::new(advance))))
}

impl Cursor {
    /// The next element. `wanted` is how many the caller is about to ask for, this one included,
    /// which lets a parallel map work on them together without ever reading too far.
    pub(super) fn next(&mut self, cx: &Context<'_>, wanted: usize) -> Result<Option<Element>> {
        let Some(advance) = &mut self.0 else {
            return Ok(None);
        };
        cx.check_cancelled()?;
        // A cursor that is too deep ends, or a reader that ignores errors would ask for ever.
        let outcome = nested(|| advance(cx, wanted.max(1))).inspect_err(|_| self.0 = None)?;
        match outcome {
            Ok(None) => {
                self.0 = None;
                Ok(None)
            }
            // Callers would take this code for the end of the data.
            Err(error) if error.code() == Code::OutOfRange => Err(error.with_code(Code::Internal)),
            outcome => outcome,
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.0.is_none()
    }
}

/// Runs one level of a pipeline. A function can make datasets that call it again, so the depth
/// of a dataset does not bound that of its cursors.
pub(super) fn nested<T>(level: impl FnOnce() -> T) -> Result<T> {
    thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            DEPTH.set(self.0);
        }
    }

    let outer = Restore(DEPTH.replace(DEPTH.get() + 1));
    if outer.0 >= MAX_DEPTH {
        bail!(
            ResourceExhausted,
            "datasets nest deeper than {MAX_DEPTH} levels"
        );
    }
    Ok(level())
}
