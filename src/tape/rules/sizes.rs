//! Arithmetic on shapes and axes, which emits ops only for what is not known yet.

use std::ops::{Add, Mul, Sub};

use millrace_tensor::{DType, PartialShape};
use smallvec::SmallVec;

use crate::{Builder, Term};

/// Sizes have this type, as in TensorFlow's own gradients.
const SIZE: DType = DType::I32;

/// The end of a part that runs to the last size.
pub(super) const END: i32 = i32::MAX;

/// A vector of sizes or axes. A single number is a vector of one.
#[derive(Clone)]
pub(super) enum Sizes<'a> {
    Known(&'a Builder<'a>, SmallVec<[i32; 6]>),
    Emitted(Term<'a>),
}

/// The part of `items` between two positions, of which negative ones count from the end.
fn part_of<T>(items: &[T], start: i32, end: i32) -> &[T] {
    let len = items.len() as i64;
    let place = |at: i32| (i64::from(at) + if at < 0 { len } else { 0 }).clamp(0, len) as usize;
    &items[place(start)..place(end).max(place(start))]
}

/// What is known of a tensor's shape, or of that of a variable's value.
pub(super) fn value_shape(x: Term<'_>) -> PartialShape {
    match (x.dtype(), x.value()) {
        (DType::Resource, Some(handle)) => {
            let contents = x.builder().emitter().contents(handle);
            (contents.into_iter().next()).map_or_else(PartialShape::unknown, |held| held.shape)
        }
        _ => x.static_shape(),
    }
}

impl<'a> Sizes<'a> {
    /// These numbers.
    pub(super) fn new(builder: &'a Builder<'a>, sizes: &[i32]) -> Self {
        Self::Known(builder, sizes.into())
    }

    /// The shape of a tensor, or of a variable's value.
    pub(super) fn of(x: Term<'a>) -> Self {
        Self::of_axes(x, 0, END)
    }

    /// The sizes of the axes from `start` up to `end`.
    pub(super) fn of_axes(x: Term<'a>, start: i32, end: i32) -> Self {
        let known = value_shape(x).dims().and_then(|dims| {
            let sizes = part_of(dims, start, end).iter();
            sizes.map(|&size| size?.try_into().ok()).collect()
        });
        match (known, x.dtype()) {
            (Some(sizes), _) => Self::Known(x.builder(), sizes),
            (None, DType::Resource) => Self::Emitted(x.map("VariableShape")).part(start, end),
            (None, _) => Self::Emitted(x.map("Shape")).part(start, end),
        }
    }

    /// The rank of a tensor.
    pub(super) fn rank_of(x: Term<'a>) -> Self {
        match x.static_shape().rank() {
            Some(rank) => Self::new(x.builder(), &[rank as i32]),
            None => Self::listed(x.rank()),
        }
    }

    /// The elements of a tensor of integers.
    pub(super) fn listed(x: Term<'a>) -> Self {
        let narrow = |all: Vec<i64>| all.into_iter().map(|one| one.try_into().ok()).collect();
        match x.known_ints().and_then(narrow) {
            Some(sizes) => Self::Known(x.builder(), sizes),
            None => Self::Emitted(x.cast(SIZE).flat()),
        }
    }

    /// One after another.
    pub(super) fn join(builder: &'a Builder<'a>, parts: &[&Self]) -> Self {
        if let [only] = parts {
            return (*only).clone();
        }
        let known: Option<SmallVec<[_; 4]>> = parts.iter().map(|part| part.known()).collect();
        match known {
            Some(known) => Self::Known(builder, known.into_iter().flatten().copied().collect()),
            None => {
                Self::Emitted(builder.join(&Vec::from_iter(parts.iter().map(|part| part.term()))))
            }
        }
    }

    /// The numbers, if they are known now.
    pub(super) fn known(&self) -> Option<&[i32]> {
        match self {
            Self::Known(_, sizes) => Some(sizes),
            Self::Emitted(_) => None,
        }
    }

    fn builder(&self) -> &'a Builder<'a> {
        match self {
            Self::Known(builder, _) => builder,
            Self::Emitted(term) => term.builder(),
        }
    }

    /// As an int32 vector.
    pub(super) fn term(&self) -> Term<'a> {
        match self {
            Self::Known(builder, sizes) => builder.vector(sizes),
            Self::Emitted(term) => *term,
        }
    }

    /// The only number, as an int32 scalar.
    pub(super) fn scalar(&self) -> Term<'a> {
        match self.known() {
            Some(&[only]) => self.builder().int(only),
            _ => self.term().reshape(self.builder().vector::<i32>(&[])),
        }
    }

    /// Those from `start` up to `end`. A negative position counts from the end.
    pub(super) fn part(&self, start: i32, end: i32) -> Self {
        if (start, end) == (0, END) {
            return self.clone();
        }
        let [start, end] = [start, end].map(|at| Self::new(self.builder(), &[at]));
        self.between(&start, &end)
    }

    /// Like [`Sizes::part`], for positions that may not be known yet.
    pub(super) fn between(&self, start: &Self, end: &Self) -> Self {
        let builder = self.builder();
        if let (Some(sizes), Some(&[start]), Some(&[end])) =
            (self.known(), start.known(), end.known())
        {
            return Self::new(builder, part_of(sizes, start, end));
        }
        let inputs = [self.term(), start.term(), end.term(), builder.vector(&[1])];
        Self::Emitted(builder.apply("StridedSlice", &inputs))
    }

    /// Every `step`th, from the first.
    pub(super) fn every(&self, step: usize) -> Self {
        let builder = self.builder();
        if let Some(sizes) = self.known() {
            return Self::Known(builder, sizes.iter().copied().step_by(step).collect());
        }
        let [start, end, step] = [0, END, step as i32].map(|at| builder.vector(&[at]));
        Self::Emitted(builder.apply("StridedSlice", &[self.term(), start, end, step]))
    }

    /// The product of them all.
    pub(super) fn product(&self) -> Self {
        let multiply = |sizes: &[i32]| sizes.iter().copied().try_fold(1, i32::checked_mul);
        if let Some(product) = self.known().and_then(multiply) {
            return Self::new(self.builder(), &[product]);
        }
        let call = self.builder().call("Prod");
        let call = call.inputs(&[self.term(), self.builder().int(0)]);
        Self::Emitted(call.attr("keep_dims", true).output())
    }

    /// These axes of a tensor of rank `rank`, all counted from the front.
    pub(super) fn wrapped(&self, rank: impl FnOnce() -> Self) -> Self {
        match self.known() {
            Some(axes) if axes.iter().all(|&axis| axis >= 0) => self.clone(),
            _ => self.zip(&rank(), "FloorMod", i32::checked_rem_euclid),
        }
    }

    /// The matrix of two columns: these and `other`.
    pub(super) fn beside(&self, other: &Self) -> Term<'a> {
        let builder = self.builder();
        if let (Some(left), Some(right)) = (self.known(), other.known()) {
            let pairs = left.iter().zip(right).flat_map(|(&a, &b)| [a, b]);
            let pairs: Vec<_> = pairs.collect();
            let dims = [pairs.len() / 2, 2];
            return builder.constant(millrace_tensor::Tensor::from_slice(&dims, &pairs));
        }
        let call = builder.call("Pack").list([self.term(), other.term()]);
        call.attr("axis", 1).output()
    }

    /// The numbers from 0 up to the only one of these, as an int32 vector.
    pub(super) fn count_up(&self) -> Term<'a> {
        self.scalar().range()
    }

    /// `other` has as many numbers, or one.
    fn zip(&self, other: &Self, op: &'static str, known: fn(i32, i32) -> Option<i32>) -> Self {
        let folded = self.known().zip(other.known()).and_then(|(left, right)| {
            let pairs = left.iter().zip(right.iter().cycle());
            pairs.map(|(&a, &b)| known(a, b)).collect()
        });
        match folded {
            Some(sizes) => Self::Known(self.builder(), sizes),
            None => Self::Emitted(self.term().with(op, other.term())),
        }
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident $op:literal $known:ident)*) => {$(
        impl<'a> $trait for &Sizes<'a> {
            type Output = Sizes<'a>;

            fn $method(self, other: Self) -> Sizes<'a> {
                self.zip(other, $op, i32::$known)
            }
        }
    )*};
}

arithmetic! {
    Add add "AddV2" checked_add
    Sub sub "Sub" checked_sub
    Mul mul "Mul" checked_mul
}

/// The same elements, in the shape that `parts` give one after another.
pub(super) fn arranged<'a>(x: Term<'a>, parts: &[&Sizes<'a>]) -> Term<'a> {
    let shape = Sizes::join(x.builder(), parts);
    let is_same = |(wanted, dims): (&[i32], &[Option<usize>])| {
        let wanted = wanted.iter().map(|&size| usize::try_from(size).ok());
        wanted.eq(dims.iter().copied())
    };
    match (shape.known().zip(x.static_shape().dims())).is_some_and(is_same) {
        true => x,
        false => x.reshape(shape.term()),
    }
}
