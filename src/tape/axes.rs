//! Sizes and axes in formulas. Each helper works on any shape, and emits less for a known one.

use crate::{Builder, Term};

impl<'a> Builder<'a> {
    /// The vectors `parts`, end to end.
    pub fn join(&'a self, parts: &[Term<'a>]) -> Term<'a> {
        self.concat(parts, 0)
    }

    /// The tensors `parts`, joined along `axis`.
    pub fn concat(&'a self, parts: &[Term<'a>], axis: i32) -> Term<'a> {
        let call = self.call("ConcatV2").list(parts.iter().copied());
        call.input(self.int(axis)).output()
    }

    /// The tensors `parts`, stacked along a new first axis.
    pub fn pack(&'a self, parts: &[Term<'a>]) -> Term<'a> {
        self.call("Pack").list(parts.iter().copied()).output()
    }
}

impl<'a> Term<'a> {
    /// The size of an axis, if it is known now. A negative axis counts from the end.
    pub fn known_size(self, axis: i32) -> Option<usize> {
        let shape = self.static_shape();
        let dims = shape.dims()?;
        let first = if axis < 0 { dims.len() } else { 0 };
        *dims.get(first.checked_add_signed(axis as isize)?)?
    }

    /// The size of an axis as an int32 scalar. It needs only the shape.
    pub fn size(self, axis: i32) -> Self {
        match self.known_size(axis).map(i32::try_from) {
            Some(Ok(size)) => self.builder().int(size),
            _ => self.shape().element(axis),
        }
    }

    /// One element of a vector. A negative position counts from the end.
    pub fn element(self, position: i32) -> Self {
        let bounds = [position, position + 1, 1].map(|bound| self.builder().vector(&[bound]));
        let call = self.builder().call("StridedSlice").input(self);
        (call.inputs(&bounds).attr("shrink_axis_mask", 1)).output()
    }

    /// The part of the last axis that Python writes `start:end`, for int32 scalars.
    pub fn span(self, start: Option<Self>, end: Option<Self>) -> Self {
        let builder = self.builder();
        let bound = |bound: Option<Self>| {
            let Some(bound) = bound else {
                return builder.vector(&[0, 0]);
            };
            match bound.known_ints().as_deref() {
                Some(&[at]) => builder.vector(&[0, at as i32]),
                _ => builder.pack(&[builder.int(0), bound]),
            }
        };
        let open = |bound: Option<Self>| if bound.is_none() { 0b10 } else { 0 };
        (builder.call("StridedSlice"))
            .inputs(&[self, bound(start), bound(end), builder.vector(&[1, 1])])
            .attr("ellipsis_mask", 1)
            .attr("begin_mask", open(start))
            .attr("end_mask", open(end))
            .output()
    }

    /// The same elements with a new axis of size one.
    pub fn expand(self, axis: i32) -> Self {
        self.with("ExpandDims", self.builder().int(axis))
    }

    /// The same elements as a vector.
    pub fn flat(self) -> Self {
        match self.static_shape().rank() {
            Some(1) => self,
            _ => self.reshape(self.builder().vector(&[-1])),
        }
    }

    /// The slices at `indices` along `axis`.
    pub fn gather(self, indices: Self, axis: i32) -> Self {
        let builder = self.builder();
        builder.apply("GatherV2", &[self, indices, builder.int(axis)])
    }

    /// The integers from zero up to this scalar.
    pub fn range(self) -> Self {
        (self.builder()).apply("Range", &[self.number(0.0), self, self.number(1.0)])
    }

    /// These elements, repeated to the shape of `other`.
    pub fn broadcast_like(self, other: Self) -> Self {
        self.with("BroadcastTo", other.shape())
    }

    /// These axes as an int32 vector, with the negative ones counted back from `rank`.
    pub fn positive_axes(self, rank: Self) -> Self {
        let axes = self.flat().cast(rank.dtype());
        axes.with("Less", axes.number(0.0))
            .select(axes + rank, axes)
    }

    /// This shape with a size of one on each of `axes`.
    pub fn collapsed(self, axes: Self) -> Self {
        let rank = self.size(0);
        let axes = axes.positive_axes(rank);
        let ones = axes.shape().with("Fill", self.number(1.0));
        let call = self.builder().call("DynamicStitch");
        call.list([rank.range(), axes]).list([self, ones]).output()
    }
}
