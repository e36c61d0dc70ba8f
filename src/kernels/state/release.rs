//! Freeing resources that may hold each other's handles, in chains of any length.

use std::cell::RefCell;

use millrace_tensor::Tensor;

thread_local! {
    /// What is still to be freed, while a call of [`release`] is under way.
    static PENDING: RefCell<Option<Vec<Tensor>>> = const { RefCell::new(None) };
}

/// Drops the tensors. If that frees a resource which calls this again, the first call does the
/// work, so that the native stack does not grow with the chain.
pub(crate) fn release(tensors: impl IntoIterator<Item = Tensor>) {
    let holders = tensors
        .into_iter()
        .filter(|tensor| tensor.dtype().size().is_none());
    let mut holders: Vec<_> = holders.collect();
    let is_first = PENDING.try_with(|pending| {
        let mut pending = pending.borrow_mut();
        let is_first = pending.is_none();
        pending.get_or_insert_default().append(&mut holders);
        is_first
    });
    if is_first == Ok(true) {
        while let Some(tensor) = PENDING.with_borrow_mut(|pending| pending.as_mut()?.pop()) {
            drop(tensor);
        }
        PENDING.set(None);
    }
}
