//! The tuples of tensors that queues and datasets hold, and batches of them.

use millrace_exec::Inputs;
use millrace_graph::Attrs;
use millrace_tensor::{
    Cell, DType, Dims, PartialShape, Result, Tensor, bail, ensure, try_vec, with_cell,
};

/// One tensor for each component.
pub(crate) type Element = Vec<Tensor>;

/// An input that may outlive its run, after which the caller may want lent memory back.
pub(crate) fn keep(inputs: &mut Inputs<'_>, index: usize) -> Result<Tensor> {
    let input = inputs.take(index);
    if input.is_lent() {
        input.copy()
    } else {
        Ok(input)
    }
}

/// The types and shapes of an element's components.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Spec {
    pub(crate) dtypes: Vec<DType>,
    pub(crate) shapes: Vec<PartialShape>,
}

impl Spec {
    /// Without `shapes`, any shapes will do.
    pub(crate) fn new(dtypes: &[DType], shapes: &[PartialShape]) -> Result<Self> {
        let (dtypes, mut shapes) = (dtypes.to_vec(), shapes.to_vec());
        if shapes.is_empty() {
            shapes.resize(dtypes.len(), PartialShape::unknown());
        }
        ensure!(
            shapes.len() == dtypes.len(),
            "there are {} component types, but {} shapes",
            dtypes.len(),
            shapes.len()
        );
        Ok(Self { dtypes, shapes })
    }

    /// What the op of a dataset or an iterator declares.
    pub(crate) fn declared(attrs: &Attrs) -> Result<Self> {
        let dtypes = (attrs.dtypes("Toutput_types")).or_else(|_| attrs.dtypes("output_types"))?;
        Self::new(dtypes, attrs.shapes("output_shapes")?)
    }

    /// Checks that an element is of this kind.
    pub(crate) fn check(&self, element: &[Tensor]) -> Result<()> {
        self.check_types(element.iter().map(Tensor::dtype))?;
        for (index, (expected, tensor)) in self.shapes.iter().zip(element).enumerate() {
            ensure!(
                expected.accepts(tensor.shape()),
                "Shape mismatch in tuple component {index}. Expected {expected}, got {}",
                tensor.shape()
            );
        }
        Ok(())
    }

    /// Checks that an element could be of both kinds.
    pub(crate) fn check_compatible(&self, other: &Self) -> Result<()> {
        self.check_types(other.dtypes.iter().copied())?;
        (self.shapes.iter().zip(&other.shapes)).try_for_each(|(a, b)| a.merge(b).map(drop))
    }

    pub(crate) fn check_types(&self, dtypes: impl Iterator<Item = DType> + Clone) -> Result<()> {
        ensure!(
            dtypes.clone().eq(self.dtypes.iter().copied()),
            "expected components of types {:?}, but got {:?}",
            self.dtypes.iter().map(|t| t.name()).collect::<Vec<_>>(),
            dtypes.map(DType::name).collect::<Vec<_>>()
        );
        Ok(())
    }
}

/// The size of the first dimension, which all the components of a batch must share.
pub(crate) fn row_count(batch: &[Tensor]) -> Result<usize> {
    let count = batch.first().and_then(|first| first.shape().first());
    match count {
        Some(&count)
            if batch
                .iter()
                .all(|part| part.shape().first() == Some(&count)) =>
        {
            Ok(count)
        }
        _ => bail!(
            InvalidArgument,
            "all components must have the same size in the 0th dimension, but they are {batch:?}"
        ),
    }
}

/// One element of a batch, as views. `index` must be below the [`row_count`].
pub(crate) fn row(batch: &[Tensor], index: usize) -> Result<Element> {
    let view = |part: &Tensor| {
        let (count, dims) = (part.shape()[0], &part.shape()[1..]);
        part.view(index * (part.len() / count), dims)
    };
    batch.iter().map(view).collect()
}

/// Joins elements of one shape along a new first dimension.
pub(crate) fn stack(elements: &[Element]) -> Result<Element> {
    let components = elements.first().map_or(0, Vec::len);
    let join = |index| {
        let parts = column(elements, index, components)?;
        if let Some(odd) = parts.iter().find(|part| part.shape() != parts[0].shape()) {
            bail!(
                InvalidArgument,
                "Cannot batch tensors with different shapes in component {index}: {} and {}",
                parts[0].shape(),
                odd.shape()
            );
        }
        join(&parts, parts[0].dtype(), parts[0].shape(), None)
    };
    (0..components).map(join).collect()
}

/// Like [`stack`], with each component padded to its shape in `spec`, in which an unknown size
/// stands for the largest. Components without a scalar in `fillers` get zeros.
pub(crate) fn stack_padded(
    elements: &[Element],
    spec: &Spec,
    fillers: &[Tensor],
) -> Result<Element> {
    let join = |(index, shape): (usize, &PartialShape)| {
        let parts = column(elements, index, spec.shapes.len())?;
        let limits = shape.dims().unwrap_or_default();
        let mut dims: Dims = limits.iter().map(|limit| limit.unwrap_or(0)).collect();
        for part in &parts {
            ensure!(
                part.rank() == dims.len() && part.dtype() == spec.dtypes[index],
                "{part:?} in component {index} cannot be padded to {} {shape}",
                spec.dtypes[index]
            );
            for ((dim, limit), &size) in dims.iter_mut().zip(limits).zip(part.shape().iter()) {
                if limit.is_some_and(|limit| size > limit) {
                    bail!(
                        DataLoss,
                        "Attempted to pad to a smaller size: {} to {shape}",
                        part.shape()
                    );
                }
                *dim = size.max(*dim);
            }
        }
        join(&parts, spec.dtypes[index], &dims, fillers.get(index))
    };
    spec.shapes.iter().enumerate().map(join).collect()
}

/// One component of each element, all of one type.
fn column(elements: &[Element], index: usize, components: usize) -> Result<Vec<&Tensor>> {
    let mut parts: Vec<&Tensor> = try_vec(elements.len())?;
    for element in elements {
        ensure!(
            element.len() == components && element[index].dtype() == elements[0][index].dtype(),
            "cannot batch {element:?} with {:?} into {components} components",
            elements[0]
        );
        parts.push(&element[index]);
    }
    Ok(parts)
}

/// Copies each part into the corner of a slot of shape `dims`.
fn join(
    parts: &[&Tensor],
    dtype: DType,
    dims: &[usize],
    filler: Option<&Tensor>,
) -> Result<Tensor> {
    let mut batch = Tensor::zeros(dtype, &[&[parts.len()], dims].concat())?;
    if !batch.is_empty() {
        with_cell!(dtype, T => fill_slots::<T>(batch.cells_mut()?, parts, dims, filler))?;
    }
    Ok(batch)
}

fn fill_slots<T: Cell>(
    batch: &mut [T],
    parts: &[&Tensor],
    dims: &[usize],
    filler: Option<&Tensor>,
) -> Result<()> {
    let slot_len = batch.len() / parts.len();
    for (slot, part) in batch.chunks_exact_mut(slot_len).zip(parts) {
        let (cells, sizes) = (part.cells::<T>()?, part.shape());
        if cells.len() == slot_len {
            T::assign_all(slot, cells)?;
            continue;
        }
        if let Some([filler]) = filler.map(Tensor::cells).transpose()? {
            slot.iter_mut().try_for_each(|cell| cell.assign(filler))?;
        }
        if cells.is_empty() {
            continue;
        }
        // The cells are contiguous in the slot from the last padded axis on.
        let axis = (0..dims.len())
            .rfind(|&axis| sizes[axis] != dims[axis])
            .unwrap_or(0);
        let run: usize = sizes[axis..].iter().product();
        let first_stride: usize = dims[axis..].iter().product();
        for (mut index, cells) in cells.chunks_exact(run).enumerate() {
            let (mut start, mut stride) = (0, first_stride);
            for outer in (0..axis).rev() {
                start += index % sizes[outer] * stride;
                (index, stride) = (index / sizes[outer], stride * dims[outer]);
            }
            T::assign_all(&mut slot[start..start + run], cells)?;
        }
    }
    Ok(())
}
