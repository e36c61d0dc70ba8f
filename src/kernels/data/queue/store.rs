//! The elements in a queue, and the order in which they leave.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};

use millrace_tensor::{Result, fallibly};

use crate::draws::Draws;
use crate::element::Element;

pub(super) enum Store {
    Fifo(VecDeque<Element>),
    Shuffled(Vec<Element>, Draws),
    /// The standard heap breaks ties as C++'s does, which gives TensorFlow's order.
    Prioritized(BinaryHeap<Ranked>),
}

/// An element under its priority. The lowest number is the greatest.
pub(super) struct Ranked(i64, Element);

impl Ord for Ranked {
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.cmp(&self.0)
    }
}

impl PartialOrd for Ranked {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ranked {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Ranked {}

impl Store {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Fifo(elements) => elements.len(),
            Self::Shuffled(elements, _) => elements.len(),
            Self::Prioritized(elements) => elements.len(),
        }
    }

    pub(super) fn make_room(&mut self, more: usize) -> Result<()> {
        fallibly("a queue's elements", || match self {
            Self::Fifo(elements) => elements.try_reserve(more),
            Self::Shuffled(elements, _) => elements.try_reserve(more),
            Self::Prioritized(elements) => elements.try_reserve(more),
        })
    }

    pub(super) fn push(&mut self, element: Element) {
        match self {
            Self::Fifo(elements) => elements.push_back(element),
            Self::Shuffled(elements, _) => elements.push(element),
            Self::Prioritized(elements) => {
                // The queue's spec has made sure that it is an int64 scalar.
                let priority = element[0].int("the priority").unwrap_or_default();
                elements.push(Ranked(priority, element));
            }
        }
    }

    pub(super) fn pop(&mut self) -> Option<Element> {
        match self {
            Self::Fifo(elements) => elements.pop_front(),
            Self::Shuffled(elements, _) if elements.is_empty() => None,
            Self::Shuffled(elements, draws) => {
                let index = draws.index(elements.len());
                Some(elements.swap_remove(index))
            }
            Self::Prioritized(elements) => elements.pop().map(|ranked| ranked.1),
        }
    }

    /// Takes back elements that were popped in this order, but never delivered.
    pub(super) fn restore(&mut self, popped: Vec<Element>) {
        for element in popped.into_iter().rev() {
            match self {
                Self::Fifo(elements) => elements.push_front(element),
                _ => self.push(element),
            }
        }
    }
}
