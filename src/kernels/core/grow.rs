//! Vectors that grow with the data, and fail with a status when memory runs out.

use millrace_tensor::{Error, Result, error};

/// The fallible forms of `Vec`'s growing methods.
pub trait Grow<T> {
    /// Makes room for `more` items.
    fn make_room(&mut self, more: usize) -> Result<()>;

    /// Adds one item.
    fn put(&mut self, item: T) -> Result<()>;

    /// Adds a copy of `items`.
    fn put_all(&mut self, items: &[T]) -> Result<()>
    where
        T: Copy;

    /// Adds `item` `count` times.
    fn put_many(&mut self, item: T, count: usize) -> Result<()>
    where
        T: Copy;
}

impl<T> Grow<T> for Vec<T> {
    #[inline]
    fn make_room(&mut self, more: usize) -> Result<()> {
        if self.capacity() - self.len() >= more {
            return Ok(());
        }
        (self.try_reserve(more)).map_err(|_| exhausted(self.len(), more, size_of::<T>()))
    }

    #[inline]
    fn put(&mut self, item: T) -> Result<()> {
        self.make_room(1).map(|()| self.push(item))
    }

    #[inline]
    fn put_all(&mut self, items: &[T]) -> Result<()>
    where
        T: Copy,
    {
        (self.make_room(items.len())).map(|()| self.extend_from_slice(items))
    }

    #[inline]
    fn put_many(&mut self, item: T, count: usize) -> Result<()>
    where
        T: Copy,
    {
        (self.make_room(count)).map(|()| self.resize(self.len() + count, item))
    }
}

#[cold]
fn exhausted(len: usize, more: usize, size: usize) -> Error {
    let bytes = len.saturating_add(more).saturating_mul(size);
    error!(
        ResourceExhausted,
        "out of memory: cannot allocate {bytes} bytes"
    )
}
