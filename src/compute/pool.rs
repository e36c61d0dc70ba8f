//! The thread pool: a parallel loop that the calling thread takes part in.
//!
//! Each lane (the caller is lane 0) owns a contiguous share of a loop's tasks, and takes from the
//! other shares once its own is used up. So successive loops tend to give a core the same part of
//! the data, no counter is contended while there is work, and a late worker delays nobody.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use crate::host::{self as host, ProcessBound};
use once_cell::sync::Lazy;

use crate::FlushDenormals;

/// How long an idle worker looks for work before it parks. Waking it costs about half of this.
const SPIN_TIME: Duration = Duration::from_micros(150);
/// After this long a waiting thread yields its core between looks, in case another needs it.
const YIELD_AFTER: Duration = Duration::from_micros(30);
/// More threads than this are never started, whatever was asked for.
const MAX_THREADS: usize = 1024;

/// A fixed number of lanes that run the tasks of one loop at a time.
pub struct ThreadPool {
    threads: usize,
    /// Locked by the caller whose loop is running. A forked child starts workers of its own.
    workers: Mutex<Option<ProcessBound<Workers>>>,
    around: Option<Arc<Around>>,
}

/// What a worker does around its life, which is the argument.
type Around = dyn Fn(&dyn Fn()) + Send + Sync;

struct Workers {
    shared: Arc<Shared>,
    handles: Vec<JoinHandle<()>>,
}

struct Shared {
    lanes: Box<[Lane]>,
    /// Counts the loops started; idle workers watch it.
    epoch: AtomicUsize,
    /// The running loop. Valid only for a thread that holds a claimed, unreported task.
    job: AtomicPtr<Job<'static>>,
    stop: AtomicBool,
}

/// Aligned so that lanes share no cache line, nor a pair that is prefetched together.
#[derive(Default)]
#[repr(align(128))]
struct Lane {
    /// Unclaimed tasks in this lane's share. Lost races take it below zero.
    unclaimed: AtomicIsize,
    parked: AtomicBool,
    thread: OnceLock<Thread>,
}

struct Job<'a> {
    body: &'a (dyn Fn(usize, usize) + Sync),
    tasks: usize,
    unfinished: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl ThreadPool {
    /// A pool of `threads` lanes, of which the caller is one. Workers start on first use.
    pub fn new(threads: usize) -> Self {
        Self {
            threads: threads.clamp(1, MAX_THREADS),
            workers: Mutex::new(None),
            around: None,
        }
    }

    /// The same, with workers that each live within a call of `around`, which can set up its thread.
    #[must_use]
    pub fn within(mut self, around: impl Fn(&dyn Fn()) + Send + Sync + 'static) -> Self {
        self.around = Some(Arc::new(around));
        self
    }

    /// A pool of just the caller, for running a routine inside another's task.
    pub(crate) fn alone() -> &'static Self {
        static ALONE: Lazy<ThreadPool> = Lazy::new(|| ThreadPool::new(1));
        &ALONE
    }

    /// The number of lanes, the caller's included.
    #[inline]
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Calls `body(task, lane)` for each task in `0..tasks`, and returns when all are done.
    ///
    /// `lane` is below [`threads`](Self::threads), and no two tasks of this call use a lane at
    /// the same time. Which lane runs a task varies, so results must not depend on it. If the pool
    /// is already running a loop, the caller runs all its tasks itself.
    ///
    /// # Panics
    /// If a task panics.
    #[inline]
    pub fn run(&self, tasks: usize, body: impl Fn(usize, usize) + Sync) {
        #[cfg(test)]
        let body = crate::simd::at_this_level(body);
        self.run_dyn(tasks, &body);
    }

    /// Ends the workers, unless a loop is running. A later loop starts new ones.
    pub fn dismiss(&self) {
        drop(self.workers.try_lock().map(|mut workers| workers.take()));
    }

    fn run_dyn(&self, tasks: usize, body: &(dyn Fn(usize, usize) + Sync)) {
        let shareable = self.threads() > 1 && (2..usize::MAX / MAX_THREADS).contains(&tasks);
        let Some(mut workers) = shareable.then(|| self.workers.try_lock().ok()).flatten() else {
            return (0..tasks).for_each(|task| body(task, 0));
        };
        // A task that paused for a fork would leave the other lanes at work.
        let _inside = host::enter();
        let shared = loop {
            match workers.as_ref().and_then(ProcessBound::get) {
                Some(running) => break &*running.shared,
                None => *workers = Some(ProcessBound::new(Workers::start(self))),
            }
        };
        let job = Job {
            body,
            tasks,
            unfinished: AtomicUsize::new(tasks),
            panic: Mutex::new(None),
        };
        shared
            .job
            .store((&raw const job).cast_mut().cast(), Relaxed);
        for (index, lane) in shared.lanes.iter().enumerate() {
            let share = shared.share_start(tasks, index + 1) - shared.share_start(tasks, index);
            lane.unclaimed.store(share as isize, Release);
        }
        shared.epoch.fetch_add(1, SeqCst);
        shared.work(0);
        spin_until(Duration::MAX, || job.unfinished.load(Acquire) == 0);
        drop(workers);

        if let Some(panic) = job
            .panic
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner)
        {
            resume_unwind(panic);
        }
    }
}

impl Workers {
    #[cold]
    fn start(pool: &ThreadPool) -> Self {
        let threads = pool.threads;
        let shared = Arc::new(Shared {
            lanes: (0..threads).map(|_| Lane::default()).collect(),
            epoch: AtomicUsize::new(0),
            job: AtomicPtr::default(),
            stop: AtomicBool::new(false),
        });
        let spawn = |lane| {
            let (shared, around) = (Arc::clone(&shared), pool.around.clone());
            let live = move || match around {
                Some(around) => around(&|| shared.serve(lane)),
                None => shared.serve(lane),
            };
            let builder = thread::Builder::new().name(format!("millrace-{lane}"));
            host::spawn(builder, live).ok()
        };
        let handles = (1..threads).map_while(spawn).collect();
        Self { shared, handles }
    }
}

impl Shared {
    /// The first task of a lane's share.
    fn share_start(&self, tasks: usize, lane: usize) -> usize {
        (tasks * lane).div_ceil(self.lanes.len())
    }

    /// Runs tasks on `lane` until none is left to claim.
    fn work(&self, lane: usize) {
        // Waking spreads as a binary tree, so that no thread makes more than two system calls.
        for child in self.lanes.iter().skip(2 * lane + 1).take(2) {
            if child.parked.load(SeqCst)
                && let Some(thread) = child.thread.get()
            {
                thread.unpark();
            }
        }

        let mut finished = 0;
        for owner in (lane..self.lanes.len()).chain(0..lane) {
            let unclaimed = &self.lanes[owner].unclaimed;
            while unclaimed.load(Relaxed) > 0 {
                let Ok(left @ 1..) = usize::try_from(unclaimed.fetch_sub(1, Acquire)) else {
                    break;
                };
                // SAFETY: the job was stored before the count that we just took from, and its
                // caller keeps it alive until we report this task below.
                let job = unsafe { &*self.job.load(Relaxed) };
                let task = self.share_start(job.tasks, owner + 1) - left;
                if let Err(panic) = catch_unwind(AssertUnwindSafe(|| (job.body)(task, lane))) {
                    job.panic
                        .lock()
                        .unwrap_or_else(PoisonError::into_inner)
                        .get_or_insert(panic);
                }
                finished += 1;
            }
        }
        if finished > 0 {
            // SAFETY: our tasks are still unreported, so their job is alive and is the current one.
            let unfinished = unsafe { &(*self.job.load(Relaxed)).unfinished };
            unfinished.fetch_sub(finished, Release);
        }
    }

    /// A worker's life.
    fn serve(&self, lane: usize) {
        host::exempt_this_thread();
        let _flush = FlushDenormals::new();
        let me = &self.lanes[lane];
        me.thread.get_or_init(thread::current);
        loop {
            let seen = self.epoch.load(SeqCst);
            if self.stop.load(SeqCst) {
                return;
            }
            self.work(lane);
            let news = || self.epoch.load(SeqCst) != seen;
            if !spin_until(SPIN_TIME, news) {
                me.parked.store(true, SeqCst);
                while !news() {
                    thread::park();
                }
                me.parked.store(false, Relaxed);
            }
        }
    }
}

/// Waits for `ready` without sleeping. Returns false if `limit` passes first.
fn spin_until(limit: Duration, ready: impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        for _ in 0..64 {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        let waited = start.get_or_insert_with(Instant::now).elapsed();
        if waited > limit {
            return false;
        } else if waited > YIELD_AFTER {
            thread::yield_now();
        }
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.shared.stop.store(true, SeqCst);
        self.shared.epoch.fetch_add(1, SeqCst);
        (self.handles.iter()).for_each(|handle| handle.thread().unpark());
        for handle in self.handles.drain(..) {
            // A worker catches its tasks' panics, so there is nothing to report.
            let _ = handle.join();
        }
    }
}

impl std::fmt::Debug for ThreadPool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ThreadPool")
            .field("threads", &self.threads())
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_runs_each_task_once(pool: &ThreadPool, tasks: usize) {
        let runs: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
        let in_use: Vec<_> = (0..pool.threads())
            .map(|_| AtomicBool::new(false))
            .collect();
        pool.run(tasks, |task, lane| {
            assert!(!in_use[lane].swap(true, SeqCst));
            runs[task].fetch_add(1, SeqCst);
            in_use[lane].store(false, SeqCst);
        });
        assert!(runs.iter().all(|count| count.load(SeqCst) == 1));
    }

    #[test]
    fn every_task_runs_once() {
        for threads in [0, 1, 2, 5] {
            let pool = ThreadPool::new(threads);
            (0..2000).for_each(|round| assert_runs_each_task_once(&pool, round % 23));
        }
    }

    #[test]
    fn nested_and_concurrent_callers_finish() {
        let pool = ThreadPool::new(3);
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| pool.run(50, |task, _| assert_runs_each_task_once(&pool, task)));
            }
        });
    }

    #[test]
    fn parked_workers_wake_and_flush_denormals() {
        let pool = ThreadPool::new(4);
        for _ in 0..3 {
            // The barrier opens only if all four lanes take a task.
            let barrier = std::sync::Barrier::new(4);
            pool.run(4, |_, lane| {
                barrier.wait();
                let half = std::hint::black_box(f32::MIN_POSITIVE) / 2.0;
                assert_eq!(half.to_bits() == 0, lane != 0);
            });
            let workers = pool.workers.lock().unwrap();
            let shared = &workers.as_ref().and_then(ProcessBound::get).unwrap().shared;
            while !shared.lanes[1..]
                .iter()
                .all(|lane| lane.parked.load(SeqCst))
            {
                thread::yield_now();
            }
        }
    }

    #[test]
    fn a_panic_reaches_the_caller_and_the_pool_survives() {
        let pool = ThreadPool::new(2);
        let run = || pool.run(8, |task, _| assert!(task != 6, "six"));
        let panic = catch_unwind(AssertUnwindSafe(run)).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"six"));
        assert_runs_each_task_once(&pool, 8);
    }
}
