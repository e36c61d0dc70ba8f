//! Noticing panics, also those that the library catches.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use parking_lot::Mutex;

static FIRST: Mutex<Option<String>> = Mutex::new(None);

/// Runs `work`, and describes the first panic that any thread had meanwhile. Calls take turns,
/// since a thread of the library cannot tell whose work it does.
pub fn without_panics<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    static HOOK: Once = Once::new();
    static TURN: Mutex<()> = Mutex::new(());
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            FIRST.lock().get_or_insert_with(|| panic.to_string());
            report(panic);
        }));
    });
    let _turn = TURN.lock();
    FIRST.lock().take();
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    match FIRST.lock().take() {
        Some(panic) => Err(panic),
        None => outcome.map_err(|_| "a panic was passed on".into()),
    }
}
