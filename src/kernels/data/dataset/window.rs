//! Datasets that gather elements into small datasets.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use millrace_exec::Context;
use millrace_kernels_core::array::indices::try_collect;
use millrace_kernels_core::grow::Grow;
use millrace_tensor::{Result, Tensor, ensure, fallibly};

use super::Cardinality::Unknown;
use super::sources::listed;
use super::{Cursor, Dataset, Function, Operands, Ops, Recipe, cursor, recipe};
use crate::element::{Element, Spec};

pub(super) const OPS: Ops = &[
    ("GroupByWindowDataset", group_by_window),
    ("WindowDataset", window),
];

fn dataset_of(elements: Vec<Element>, spec: Arc<Spec>) -> Result<Tensor> {
    let depth = Dataset::depth_above(elements.iter().flatten())?;
    Dataset {
        recipe: listed(elements)?,
        spec,
        depth,
    }
    .into_tensor()
}

/// Each component of a window is a dataset of its own.
fn window(op: &mut Operands<'_>) -> Result<Recipe> {
    let (input, size) = (op.dataset()?, op.at_least(1, "size")?);
    let (shift, stride) = (op.at_least(1, "shift")?, op.at_least(1, "stride")?);
    let span = (size - 1).saturating_mul(stride).saturating_add(1);
    let least = if op.drop_remainder()? { span } else { 1 };
    let specs: Arc<[_]> = (input.spec.dtypes.iter().zip(&input.spec.shapes))
        .map(|(&dtype, shape)| Spec::new(&[dtype], std::slice::from_ref(shape)).map(Arc::new))
        .collect::<Result<_>>()?;
    let windows = |count: u64| {
        count
            .saturating_sub(least as u64 - 1)
            .div_ceil(shift as u64)
    };
    recipe(input.cardinality().map(windows), move |cx| {
        let (spec, specs, mut input) = (input.spec.clone(), specs.clone(), input.open(cx)?);
        let (mut buffer, mut gap) = (VecDeque::new(), 0);
        cursor(move |cx, _| {
            while gap > 0 && input.next(cx, gap)?.is_some() {
                gap -= 1;
            }
            while buffer.len() < span
                && let Some(element) = input.next(cx, span - buffer.len())?
            {
                spec.check_types(element.iter().map(Tensor::dtype))?;
                fallibly("a window", || buffer.try_reserve(1))?;
                buffer.push_back(element);
            }
            if buffer.len() < least {
                return Ok(None);
            }
            let component = |(index, spec): (usize, &Arc<Spec>)| {
                let parts = buffer
                    .iter()
                    .step_by(stride)
                    .map(|e| vec![e[index].clone()]);
                dataset_of(try_collect(parts.len(), parts)?, spec.clone())
            };
            let window = specs
                .iter()
                .enumerate()
                .map(component)
                .collect::<Result<_>>()?;
            gap = shift.saturating_sub(buffer.len());
            buffer.drain(..shift - gap);
            Ok(Some(window))
        })
    })
}

/// The elements that wait for others of their key.
struct Groups {
    input: Cursor,
    key: Function,
    window_size: Function,
    /// The size of each key's windows, and its unfinished one.
    open: BTreeMap<i64, (usize, Vec<Element>)>,
}

impl Groups {
    /// The next window to fill up. After the input's end, the others in the order of their keys.
    fn next(&mut self, cx: &Context<'_>) -> Result<Option<(i64, Vec<Element>)>> {
        while let Some(element) = self.input.next(cx, 1)? {
            let key = *self.key.scalar(cx, element.clone())?.item::<i64>("a key")?;
            let (size, window) = self.open.entry(key).or_default();
            if *size == 0 {
                let given = self.window_size.scalar(cx, vec![Tensor::scalar(key)?])?;
                let given = *given.item::<i64>("a window's size")?;
                ensure!(
                    given > 0,
                    "a window's size must be positive, but is {given}"
                );
                *size = given as usize;
            }
            window.put(element)?;
            if window.len() == *size {
                return Ok(Some((key, std::mem::take(window))));
            }
        }
        let rest = std::iter::from_fn(|| self.open.pop_first());
        Ok(rest
            .map(|(key, (_, window))| (key, window))
            .find(|(_, window)| !window.is_empty()))
    }
}

fn group_by_window(op: &mut Operands<'_>) -> Result<Recipe> {
    let (input, key) = (
        op.dataset()?,
        op.function("key_func", "Tkey_func_other_arguments")?,
    );
    let reduce = op.function("reduce_func", "Treduce_func_other_arguments")?;
    let window_size = op.function("window_size_func", "Twindow_size_func_other_arguments")?;
    recipe(Unknown, move |cx| {
        let (spec, reduce, mut current) = (input.spec.clone(), reduce.clone(), Cursor::default());
        let mut groups = Groups {
            input: input.open(cx)?,
            key: key.clone(),
            window_size: window_size.clone(),
            open: BTreeMap::new(),
        };
        cursor(move |cx, wanted| {
            loop {
                if let Some(element) = current.next(cx, wanted)? {
                    return Ok(Some(element));
                }
                let Some((key, window)) = groups.next(cx)? else {
                    return Ok(None);
                };
                let arguments = vec![Tensor::scalar(key)?, dataset_of(window, spec.clone())?];
                current = reduce.open(cx, arguments)?;
            }
        })
    })
}
