//! A queue's state, with the writers and readers that wait in line for it.
//!
//! Whoever changes the state also does the work of those who were waiting, in the order in which
//! they came, and leaves them a reply.

use std::collections::VecDeque;
use std::mem::take;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use millrace_compute::host::Birth;
use millrace_kernels_core::grow::Grow;
use millrace_tensor::{Error, Result, bail, error};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::store::Store;
use crate::element::{Element, row};

/// What a writer wants done.
pub(super) enum Write {
    One(Element),
    /// The rows of a batch that are yet to go in.
    Rows(Element, std::ops::Range<usize>),
    Close,
}

/// What a reader wants, and what it has so far.
pub(super) struct Read {
    pub(super) wanted: usize,
    /// Whether fewer will do once the queue is closed.
    pub(super) accepts_fewer: bool,
    pub(super) taken: Vec<Element>,
}

enum Reply {
    Awaited(Waker),
    Ready(Result<Vec<Element>>),
}

pub(super) struct Line {
    /// The kind of queue and its name, for messages.
    label: String,
    store: Store,
    capacity: usize,
    /// How many elements readers must leave, until the queue is closed.
    reserve: usize,
    is_closed: bool,
    writers: VecDeque<(u64, Write)>,
    readers: VecDeque<(u64, Read)>,
    replies: FxHashMap<u64, Reply>,
    tickets: u64,
    /// The process whose threads are in line.
    birth: Birth,
}

impl Line {
    pub(super) fn new(label: String, store: Store, capacity: usize, reserve: usize) -> Self {
        Self {
            label,
            store,
            capacity,
            reserve,
            is_closed: false,
            writers: VecDeque::new(),
            readers: VecDeque::new(),
            replies: FxHashMap::default(),
            tickets: 0,
            birth: Birth::now(),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.store.len()
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// Closes the queue ahead of the waiting writers, which then fail.
    pub(super) fn close_now(&mut self) {
        self.is_closed = true;
        self.advance();
    }

    /// In a forked child, sends away the parent's threads, which would take elements for nobody.
    fn forget_the_absent(&mut self) {
        if std::mem::replace(&mut self.birth, Birth::now()).is_inherited() {
            self.writers.clear();
            for (_, read) in self.readers.drain(..).rev() {
                self.store.restore(read.taken);
            }
        }
    }

    fn advance(&mut self) {
        loop {
            while let Some((id, mut write)) = self.writers.pop_front() {
                match self.serve_writer(&mut write) {
                    Ok(false) => {
                        self.writers.push_front((id, write));
                        break;
                    }
                    outcome => self.reply(id, outcome.map(|_| Vec::new())),
                }
            }
            let len = self.len();
            while let Some((id, mut read)) = self.readers.pop_front() {
                match self.serve_reader(&mut read) {
                    Ok(false) => {
                        self.readers.push_front((id, read));
                        break;
                    }
                    Ok(true) => self.reply(id, Ok(read.taken)),
                    Err(error) => {
                        self.store.restore(read.taken);
                        self.reply(id, Err(error));
                    }
                }
            }
            if self.len() >= len {
                return;
            }
        }
    }

    /// Does as much as there is room for, and says whether that was all.
    fn serve_writer(&mut self, write: &mut Write) -> Result<bool> {
        if self.is_closed {
            bail!(Cancelled, "{} is closed.", self.label);
        }
        let room = self.capacity.saturating_sub(self.len());
        match write {
            Write::Close => self.is_closed = true,
            Write::One(_) if room == 0 => return Ok(false),
            Write::One(element) => {
                self.store.make_room(1)?;
                self.store.push(take(element));
            }
            Write::Rows(batch, rows) => {
                self.store.make_room(room.min(rows.len()))?;
                for index in rows.by_ref().take(room) {
                    self.store.push(row(batch, index)?);
                }
                return Ok(rows.start == rows.end);
            }
        }
        Ok(true)
    }

    /// Takes what there is, so that a batch may exceed the capacity, and says whether it is enough.
    fn serve_reader(&mut self, read: &mut Read) -> Result<bool> {
        let mut available = self.len();
        if !self.is_closed {
            available = available.saturating_sub(self.reserve);
        } else if available < read.wanted - read.taken.len() {
            self.store.restore(take(&mut read.taken));
            available = self.len();
            if available == 0 || !read.accepts_fewer {
                return Err(self.too_few(read.wanted));
            }
            read.wanted = available;
        }
        let missing = read.wanted - read.taken.len();
        // A batch is in order only if it is taken at once.
        if matches!(self.store, Store::Prioritized(_)) && available < missing {
            return Ok(false);
        }
        let count = available.min(missing);
        read.taken.make_room(count)?;
        read.taken
            .extend((0..count).filter_map(|_| self.store.pop()));
        Ok(count == missing)
    }

    fn too_few(&self, wanted: usize) -> Error {
        let (label, len) = (&self.label, self.len());
        error!(
            OutOfRange,
            "{label} is closed and has insufficient elements (requested {wanted}, current size {len})"
        )
    }

    fn reply(&mut self, id: u64, outcome: Result<Vec<Element>>) {
        if let Some(Reply::Awaited(waker)) = self.replies.insert(id, Reply::Ready(outcome)) {
            waker.wake();
        }
    }
}

/// A place in line. It resolves to the elements that were read, and dropping it gives them back.
pub(super) struct Ticket {
    line: Arc<Mutex<Line>>,
    /// `None` once the reply has been collected.
    id: Option<u64>,
}

impl Ticket {
    pub(super) fn to_write(line: &Arc<Mutex<Line>>, write: Write) -> Self {
        Self::new(line, |line, id| line.writers.push_back((id, write)))
    }

    pub(super) fn to_read(line: &Arc<Mutex<Line>>, read: Read) -> Self {
        Self::new(line, |line, id| line.readers.push_back((id, read)))
    }

    fn new(shared: &Arc<Mutex<Line>>, join: impl FnOnce(&mut Line, u64)) -> Self {
        let mut line = shared.lock();
        line.forget_the_absent();
        line.tickets += 1;
        let id = line.tickets;
        join(&mut line, id);
        line.advance();
        Self {
            line: shared.clone(),
            id: Some(id),
        }
    }

    /// The reply if there is one. Otherwise `waker` is woken when it comes.
    pub(super) fn collect(&mut self, waker: &Waker) -> Option<Result<Vec<Element>>> {
        let (id, mut line) = (self.id?, self.line.lock());
        if let Some(Reply::Ready(outcome)) = line.replies.remove(&id) {
            self.id = None;
            return Some(outcome);
        }
        line.replies.insert(id, Reply::Awaited(waker.clone()));
        None
    }
}

impl Future for Ticket {
    type Output = Result<Vec<Element>>;

    fn poll(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Self::Output> {
        self.collect(task.waker())
            .map_or(Poll::Pending, Poll::Ready)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let Some(id) = self.id else { return };
        let mut line = self.line.lock();
        line.writers.retain(|writer| writer.0 != id);
        let waiting = line.readers.iter().position(|reader| reader.0 == id);
        let taken = match (line.replies.remove(&id), waiting) {
            (Some(Reply::Ready(Ok(taken))), _) => Some(taken),
            (_, Some(index)) => line.readers.remove(index).map(|reader| reader.1.taken),
            _ => None,
        };
        line.store.restore(taken.unwrap_or_default());
        line.advance();
    }
}
