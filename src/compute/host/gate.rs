//! Letting `fork` happen only while no other thread holds one of the library's locks.
//!
//! A child gets the parent's memory but only one of its threads, so a lock that another thread held
//! stays held. Each thread therefore marks when it is inside the library. A fork closes the gate and
//! waits until the others have left, come to a [`pause`] or gone [`idle`].
//!
//! Entering is a store to the thread's own slot and a load of the gate. The fork pays for the fence
//! between the two, on every thread's behalf.

use std::cell::Cell;
use std::iter::successors;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, compiler_fence, fence};
use std::thread;
use std::time::{Duration, Instant};

use once_cell::race::OnceBox;

use super::{birth, os};

/// How long a fork lets the threads of [`finish_before_forks`] go on.
const GRACE: Duration = Duration::from_secs(1);
/// How long it waits in all. The thread that it waits for may itself be waiting for the host.
const PATIENCE: Duration = Duration::from_secs(2);

const OPEN: u32 = 0;
const CLOSED: u32 = 1;
/// Closed, and the grace is over.
const INSISTING: u32 = 2;
/// Closed, and patience is at an end.
const TEARING: u32 = 3;

static GATE: AtomicU32 = AtomicU32::new(OPEN);

/// A list that only grows, and takes no lock to do so. An ended thread's slot is used again.
static SLOTS: OnceBox<Slot> = OnceBox::new();

#[derive(Default)]
#[repr(align(128))]
struct Slot {
    /// How many [`Inside`] its thread has. No other thread writes it.
    depth: AtomicU32,
    finishes_first: AtomicBool,
    is_taken: AtomicBool,
    next: OnceBox<Slot>,
}

/// Gives the slot back when its thread ends.
struct Tenancy;

thread_local! {
    static OWN: Cell<Option<&'static Slot>> = const { Cell::new(None) };
    static IS_EXEMPT: Cell<bool> = const { Cell::new(false) };
    static TENANCY: Tenancy = const { Tenancy };
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        IS_EXEMPT.set(true);
        OWN.take().inspect(|slot| slot.vacate());
    }
}

impl Slot {
    fn vacate(&self) {
        self.depth.store(0, Relaxed);
        self.finishes_first.store(false, Relaxed);
        self.is_taken.store(false, Release);
    }

    /// From outside to inside, once the gate is open.
    #[inline]
    fn step_in(&self) {
        if !self.try_step_in() {
            self.wait_outside();
        }
    }

    #[inline]
    fn try_step_in(&self) -> bool {
        self.depth.store(1, Relaxed);
        compiler_fence(SeqCst);
        GATE.load(Acquire) == OPEN
    }

    #[cold]
    fn wait_outside(&self) {
        loop {
            self.depth.store(0, Release);
            wait_until_open();
            if self.try_step_in() {
                return;
            }
        }
    }
}

fn wait_until_open() {
    while let state @ CLOSED.. = GATE.load(Acquire) {
        os::sleep_while_equal(&GATE, state, None);
    }
}

#[cold]
fn take_slot() -> Option<&'static Slot> {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if IS_EXEMPT.get() || TENANCY.try_with(|_| ()).is_err() {
        return None;
    }
    if !IS_WATCHING.swap(true, Relaxed) {
        os::around_forks(before_fork, in_parent, in_child);
    }
    let mut slot = SLOTS.get_or_init(Box::default);
    while slot.is_taken.load(Relaxed) || slot.is_taken.swap(true, SeqCst) {
        slot = slot.next.get_or_init(Box::default);
    }
    // A fork that found no other thread has made no fence for this one.
    fence(SeqCst);
    OWN.set(Some(slot));
    Some(slot)
}

/// Keeps other threads from forking, except where its own thread pauses or is idle.
#[must_use = "the thread leaves when this is dropped"]
pub struct Inside {
    slot: Option<&'static Slot>,
    not_send: PhantomData<*const ()>,
}

/// Enters the library, after any fork that is under way.
///
/// On a thread that is inside already, it makes [`pause`] and [`idle`] keep the thread inside. So
/// whoever runs a plan while holding a lock enters once more.
#[inline]
pub fn enter() -> Inside {
    let slot = OWN.get().or_else(take_slot);
    if let Some(slot) = slot {
        match slot.depth.load(Relaxed) {
            0 => slot.step_in(),
            depth => slot.depth.store(depth + 1, Relaxed),
        }
    }
    let not_send = PhantomData;
    Inside { slot, not_send }
}

impl Drop for Inside {
    #[inline]
    fn drop(&mut self) {
        if let Some(slot) = self.slot {
            slot.depth.store(slot.depth.load(Relaxed) - 1, Release);
        }
    }
}

/// Whether this thread is running the library's code, and not the host's.
pub fn is_inside() -> bool {
    (OWN.get()).map_or_else(|| IS_EXEMPT.get(), |slot| slot.depth.load(Relaxed) > 0)
}

/// For a new thread that only ever works for one that is inside, and so must not be stopped.
pub fn exempt_this_thread() {
    IS_EXEMPT.set(true);
}

/// Has forks give this thread some time to leave, before they ask it to [`pause`]. It is for a
/// thread whose results the child may wait for.
pub fn finish_before_forks() {
    if let Some(slot) = OWN.get().or_else(take_slot) {
        slot.finishes_first.store(true, Relaxed);
    }
}

/// Lets a waiting fork go ahead. The caller holds no lock that the child could need.
#[inline]
pub fn pause() {
    if GATE.load(Relaxed) != OPEN {
        make_way();
    }
}

#[cold]
fn make_way() {
    if let Some(slot) = outermost()
        && (!slot.finishes_first.load(Relaxed) || GATE.load(Relaxed) >= INSISTING)
    {
        slot.wait_outside();
    }
}

/// Lets forks happen during `wait`, which takes no lock of the library's without entering again.
/// The caller holds no lock that the child could need.
pub fn idle<T>(wait: impl FnOnce() -> T) -> T {
    struct Return(&'static Slot);
    impl Drop for Return {
        fn drop(&mut self) {
            self.0.step_in();
        }
    }
    let _return = outermost().map(|slot| {
        slot.depth.store(0, Release);
        Return(slot)
    });
    wait()
}

fn outermost() -> Option<&'static Slot> {
    OWN.get().filter(|slot| slot.depth.load(Relaxed) == 1)
}

fn others() -> impl Iterator<Item = &'static Slot> {
    let is_own = |slot: &Slot| OWN.get().is_some_and(|own| std::ptr::eq(own, slot));
    successors(SLOTS.get(), |slot| slot.next.get()).filter(move |slot| !is_own(slot))
}

/// The host's own fork handlers may call the library, so the forking thread counts as being inside,
/// and too deep to pause.
const FORKING_DEPTH: u32 = 2;

extern "C" fn before_fork() {
    let own = OWN.get().or_else(take_slot);
    while GATE
        .compare_exchange(OPEN, CLOSED, SeqCst, Relaxed)
        .is_err()
    {
        wait_until_open();
    }
    own.inspect(|slot| _ = slot.depth.fetch_add(FORKING_DEPTH, Relaxed));
    fence(SeqCst);
    if !others().any(|slot| slot.is_taken.load(SeqCst)) {
        return;
    }
    os::fence_all_threads();
    let start = Instant::now();
    while others().any(|slot| slot.depth.load(Acquire) > 0) {
        let waited = start.elapsed();
        if waited > PATIENCE {
            return GATE.store(TEARING, Relaxed);
        } else if waited > GRACE {
            GATE.store(INSISTING, Relaxed);
        }
        thread::sleep(waited / 8 + Duration::from_micros(10));
    }
}

extern "C" fn in_parent() {
    (OWN.get()).inspect(|slot| _ = slot.depth.fetch_sub(FORKING_DEPTH, Relaxed));
    GATE.store(OPEN, Release);
    os::wake_all(&GATE);
}

extern "C" fn in_child() {
    others().for_each(Slot::vacate);
    birth::note_fork(GATE.load(Relaxed) == TEARING);
    in_parent();
}
