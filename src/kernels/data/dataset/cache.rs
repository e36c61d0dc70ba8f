//! Keeping the elements of a dataset's first complete pass.

use std::mem::take;
use std::sync::{Arc, OnceLock};

use millrace_exec::{Handle, Registry, kernel};
use millrace_kernels_core::grow::Grow;
use millrace_kernels_core::shapes;
use millrace_tensor::{Result, bail};

use super::Cardinality::Finite;
use super::iterator::{Dummy, nothing_to_delete, with_deleter};
use super::sources::replay;
use super::{Operands, Ops, Recipe, cursor, recipe};
use crate::element::Element;

pub(super) const OPS: Ops = &[("CacheDataset", cache), ("CacheDatasetV2", cache)];

type Memory = Arc<OnceLock<Arc<Vec<Element>>>>;

pub(super) fn register(registry: &mut Registry) {
    (registry.op("AnonymousMemoryCache").shape(shapes::scalars))
        .kernel(|_| kernel(|_, _| with_deleter(Handle::anonymous("cache", Memory::default()))));
    registry
        .op("DummyMemoryCache")
        .shape(shapes::scalars)
        .kernel(Dummy::prepare);
    registry.op("DeleteMemoryCache").kernel(nothing_to_delete);
}

fn cache(op: &mut Operands<'_>) -> Result<Recipe> {
    let (input, filename) = (op.dataset()?, op.string("filename")?);
    if !filename.is_empty() {
        bail!(Unimplemented, "a dataset can be cached only in memory");
    }
    let memory: Memory = match op.tensors(1).first() {
        Some(handle) if !Dummy::is_behind(handle) => Handle::resolve(handle).cloned()?,
        _ => Memory::default(),
    };
    let cardinality = input.cardinality();
    recipe(cardinality, move |cx| {
        if let Some(elements) = memory.get() {
            return replay(elements.clone());
        }
        let (mut input, memory, mut seen) = (input.open(cx)?, memory.clone(), Vec::new());
        cursor(move |cx, wanted| {
            let element = input.next(cx, wanted)?;
            if let Some(element) = &element {
                seen.put(element.clone())?;
            }
            // A reader that knows the length need not ask for the end.
            if element.is_none() || cardinality == Finite(seen.len() as u64) {
                _ = memory.set(Arc::new(take(&mut seen)));
            }
            Ok(element)
        })
    })
}
