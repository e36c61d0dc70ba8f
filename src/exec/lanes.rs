//! State that a run borrows, so that concurrent callers neither wait nor share a cache line.

use std::cell::Cell;

use parking_lot::Mutex;

/// Callers beyond this many at once still run, but reuse nothing.
const LANES: usize = 128;

thread_local! {
    /// The lane that this thread last found free. It is only a hint, and needs no destructor.
    static USUAL_LANE: Cell<usize> = const { Cell::new(0) };
}

#[derive(Default)]
#[repr(align(128))]
struct Lane<T>(Mutex<Option<Box<T>>>);

/// Values of `T`, made on demand and lent to one thread at a time.
pub struct Lanes<T>(Box<[Lane<T>]>);

impl<T: Default> Default for Lanes<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Default> Lanes<T> {
    /// Lanes without values yet.
    pub fn new() -> Self {
        Self((0..LANES).map(|_| Lane::default()).collect())
    }

    /// Drops the values that no thread is using.
    pub fn clear_idle(&self) {
        for lane in &self.0 {
            drop(lane.0.try_lock().and_then(|mut value| value.take()));
        }
    }

    /// Lends a value to `work`, usually the one that this thread had last.
    #[inline]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let free = std::iter::once(USUAL_LANE.get())
            .chain(0..LANES)
            .find_map(|index| Some((index, self.0[index].0.try_lock()?)));
        let Some((index, mut lane)) = free else {
            return work(&mut T::default());
        };
        USUAL_LANE.set(index);
        work(lane.get_or_insert_default())
    }
}
