//! Vectors that grow with the data, and fail with a status when memory runs out.

use std::hint::black_box;

use millrace_tensor::{Result, try_grow, try_vec};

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
        try_grow(self, more)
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

/// Fails unless there is memory for `count` values, before a call of code that would take it
/// without regard to the budget, or end the process for want of it.
pub fn check_room<T>(count: usize) -> Result<()> {
    // The compiler drops an allocation that nothing sees, and takes it to have succeeded.
    try_vec::<T>(count).map(|room| drop(black_box(room)))
}
