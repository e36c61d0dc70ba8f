//! Sparse tensors kept under numbers, which can pass through a queue in their place.

use millrace_exec::{Handle, Kernel, Registry, Setup, kernel};
use millrace_kernels_core::array::geometry::one;
use millrace_kernels_core::array::index_tensor;
use millrace_kernels_core::shapes;
use millrace_tensor::{DType, Result, Tensor, bail, ensure, fallibly, try_vec};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::batch::{known_rows, stack, unstack};
use crate::coordinates::{Sparse, part_shapes};
use crate::{PLAIN, lasting};

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("AddSparseToTensorsMap")
        .shape(shapes::scalars)
        .kernel(add)
        .types("T", PLAIN);
    registry
        .op("AddManySparseToTensorsMap")
        .shape(|cx| one(&[known_rows(cx)]))
        .kernel(add_rows)
        .types("T", PLAIN);
    registry
        .op("TakeManySparseFromTensorsMap")
        .shape(|_| Ok(part_shapes(None, None)))
        .kernel(take)
        .types("dtype", PLAIN);
}

#[derive(Default)]
struct Store {
    next: i64,
    kept: FxHashMap<i64, [Tensor; 3]>,
}

/// A node's way to its [`Store`].
struct Shared(Tensor);

impl Shared {
    fn new(setup: &Setup<'_>) -> Result<Self> {
        let name = match setup.attrs().string("shared_name")? {
            "" => setup.name(),
            name => name,
        };
        let container = setup.attrs().string("container")?;
        let handle = setup
            .resources()
            .handle(container, name, Mutex::<Store>::default);
        handle.into_tensor().map(Self)
    }

    /// Keeps the tensors under consecutive numbers, and gives the first.
    fn add(&self, tensors: Vec<[Tensor; 3]>) -> Result<i64> {
        let mut store = Handle::resolve::<Mutex<Store>>(&self.0)?.lock();
        fallibly("sparse tensors", || store.kept.try_reserve(tensors.len()))?;
        let first = store.next;
        store.next += tensors.len() as i64;
        for (number, [indices, values, shape]) in (first..).zip(tensors) {
            store.kept.insert(
                number,
                [lasting(indices)?, lasting(values)?, lasting(shape)?],
            );
        }
        Ok(first)
    }

    fn take(&self, numbers: &[i64]) -> Result<Vec<[Tensor; 3]>> {
        let mut taken = try_vec(numbers.len())?;
        let mut store = Handle::resolve::<Mutex<Store>>(&self.0)?.lock();
        for number in numbers {
            match store.kept.remove(number) {
                Some(parts) => taken.push(parts),
                None => bail!(InvalidArgument, "no sparse tensor has the handle {number}"),
            }
        }
        Ok(taken)
    }
}

fn add(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let store = Shared::new(setup)?;
    kernel(move |cx, inputs| {
        Sparse::at(inputs, 0)?;
        let number = store.add(vec![[0, 1, 2].map(|part| inputs.take(part))])?;
        Ok(cx.tensor(&[], &[number])?.into())
    })
}

fn add_rows(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let store = Shared::new(setup)?;
    kernel(move |cx, inputs| {
        let rows = unstack(cx, Sparse::at(inputs, 0)?)?;
        let count = rows.len();
        Ok(index_tensor(cx, DType::I64, &[count], store.add(rows)?..)?.into())
    })
}

fn take(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (store, dtype) = (Shared::new(setup)?, setup.attrs().dtype("dtype")?);
    kernel(move |cx, inputs| {
        let [count] = inputs[0].dims("sparse_handles")?;
        ensure!(count > 0, "sparse_handles must not be empty");
        let rows = store.take(inputs[0].values()?)?;
        for held in rows.iter().map(|parts| parts[1].dtype()) {
            ensure!(
                held == dtype,
                "a sparse tensor has {held} values, not {dtype}"
            );
        }
        Ok(stack(cx, &[count], &rows)?.into())
    })
}
