//! The count of the memory that the library holds, and the process's optional budget for it.

use std::env;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::{Error, Result, bail, error};

const VARIABLE: &str = "MILLRACE_MEMORY_BUDGET";

/// Any charge passes it, so the variable is read on the slow path that a refusal takes anyway.
const UNREAD: usize = 0;
const UNLIMITED: usize = usize::MAX;

static BUDGET: AtomicUsize = AtomicUsize::new(UNREAD);
static IN_USE: AtomicUsize = AtomicUsize::new(0);

/// The bytes that count against the budget: tensors, the large blocks of an [`Allocator`], and the
/// long strings that were made under a budget.
///
/// [`Allocator`]: super::Allocator
pub fn bytes_in_use() -> usize {
    IN_USE.load(Relaxed)
}

/// Refuses from now on whatever would take [`bytes_in_use`] past `bytes`. Zero is no budget.
pub fn set_memory_budget(bytes: usize) {
    BUDGET.store(if bytes == 0 { UNLIMITED } else { bytes }, Relaxed);
}

/// Fails if allocations that cannot be refused have passed the budget. Work that makes many of them
/// asks now and then. `what` names it in the error.
pub fn check_budget(what: &str) -> Result<()> {
    match budget()? {
        Some(budget) if bytes_in_use() > budget => {
            Err(out_of_memory(format_args!("no room for {what}")))
        }
        _ => Ok(()),
    }
}

/// The budget, if there is one.
#[inline]
pub(super) fn budget() -> Result<Option<usize>> {
    if BUDGET.load(Relaxed) == UNREAD {
        read_variable()?;
    }
    Ok(Some(BUDGET.load(Relaxed)).filter(|&budget| budget != UNLIMITED))
}

#[cold]
fn read_variable() -> Result<()> {
    let text = env::var_os(VARIABLE).unwrap_or_default();
    let Some(bytes) = text.to_str().and_then(parse) else {
        bail!(
            InvalidArgument,
            "{VARIABLE} must be a number of bytes, perhaps followed by K, M or G, but is {text:?}"
        );
    };
    let budget = if bytes == 0 { UNLIMITED } else { bytes };
    // A call of `set_memory_budget` in the meantime wins.
    _ = BUDGET.compare_exchange(UNREAD, budget, Relaxed, Relaxed);
    Ok(())
}

fn parse(text: &str) -> Option<usize> {
    let (digits, shift) = match text.as_bytes().last().map(u8::to_ascii_uppercase) {
        None => return Some(0),
        Some(b'K') => (&text[..text.len() - 1], 10),
        Some(b'M') => (&text[..text.len() - 1], 20),
        Some(b'G') => (&text[..text.len() - 1], 30),
        Some(_) => (text, 0),
    };
    digits.parse::<usize>().ok()?.checked_mul(1 << shift)
}

/// Counts `bytes` more, if the budget has room for them.
#[inline]
pub(super) fn charge(bytes: usize) -> Result<()> {
    budget()?;
    match try_charge(bytes) {
        true => Ok(()),
        false => Err(exhausted(bytes)),
    }
}

/// Like [`charge`], but it never allocates, and so takes an unread variable for no budget.
#[inline]
pub(super) fn try_charge(bytes: usize) -> bool {
    let budget = match BUDGET.load(Relaxed) {
        UNREAD => UNLIMITED,
        budget => budget,
    };
    // Adding first and undoing it would let one thread's huge request fail another's small one.
    let added = |used: usize| used.checked_add(bytes).filter(|&all| all <= budget);
    IN_USE.fetch_update(Relaxed, Relaxed, added).is_ok()
}

/// Counts bytes that cannot be refused.
pub(super) fn overdraw(bytes: usize) {
    IN_USE.fetch_add(bytes, Relaxed);
}

#[inline]
pub(super) fn refund(bytes: usize) {
    IN_USE.fetch_sub(bytes, Relaxed);
}

/// The error for memory that the system or the budget refused.
#[cold]
pub(super) fn exhausted(bytes: usize) -> Error {
    out_of_memory(format_args!("cannot allocate {bytes} bytes"))
}

/// The same, where the size is not known.
#[cold]
pub(super) fn out_of_memory(what: impl std::fmt::Display) -> Error {
    match budget() {
        Ok(Some(budget)) => error!(
            ResourceExhausted,
            "out of memory: {what}, with {} of the memory budget's {budget} bytes in use",
            bytes_in_use()
        ),
        _ => error!(ResourceExhausted, "out of memory: {what}"),
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn a_budget_is_bytes_with_an_optional_unit() {
        let good = ["", "0", "12", "3k", "5M", "2G"].map(parse);
        assert_eq!(good, [0, 0, 12, 3 << 10, 5 << 20, 2 << 30].map(Some));
        for bad in ["G", "-1", "1.5G", "1GB", "é", "99999999999999G"] {
            assert_eq!(parse(bad), None, "{bad}");
        }
    }
}
