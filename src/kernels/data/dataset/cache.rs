//! Keeping the elements of a dataset's first complete pass.

use std::mem::take;
use std::sync::{Arc, OnceLock};

use millrace_exec::{Context, Handle, Registry, kernel};
use millrace_files::{Checkpoint, Saved, exists};
use millrace_kernels_core::grow::Grow;
use millrace_kernels_core::shapes;
use millrace_tensor::Result;

use super::Cardinality::Finite;
use super::iterator::{Dummy, nothing_to_delete, with_deleter};
use super::sources::replay;
use super::{Cursor, Dataset, Operands, Ops, Recipe, cursor, recipe};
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
        return in_file(input, filename.into());
    }
    let memory: Memory = match op.tensors(1).first() {
        Some(handle) if !Dummy::is_behind(handle) => Handle::resolve(handle).cloned()?,
        _ => Memory::default(),
    };
    recipe(input.cardinality(), move |cx| {
        if let Some(elements) = memory.get() {
            return replay(elements.clone());
        }
        let memory = memory.clone();
        record(cx, &input, move |elements| {
            memory.get_or_init(|| Arc::new(elements));
            Ok(())
        })
    })
}

/// A pass over `input` that hands all the elements to `keep` once it is complete.
fn record(
    cx: &Context<'_>,
    input: &Dataset,
    keep: impl FnOnce(Vec<Element>) -> Result<()> + Send + 'static,
) -> Result<Cursor> {
    let (cardinality, mut input) = (input.cardinality(), input.open(cx)?);
    let (mut seen, mut keep) = (Vec::new(), Some(keep));
    cursor(move |cx, wanted| {
        let element = input.next(cx, wanted)?;
        if let Some(element) = &element {
            seen.put(element.clone())?;
        }
        // A reader that knows the length need not ask for the end.
        let is_complete = element.is_none() || cardinality == Finite(seen.len() as u64);
        if let Some(keep) = keep.take_if(|_| is_complete) {
            keep(take(&mut seen))?;
        }
        Ok(element)
    })
}

/// The file is a checkpoint, in TensorFlow's form. The first pass is held in memory to its end.
fn in_file(input: Dataset, prefix: Arc<[u8]>) -> Result<Recipe> {
    let components = input.spec.dtypes.len();
    let width = components.saturating_sub(1).to_string().len();
    let key = move |element: usize, component: usize| format!("{element:7}_{component:width$}");
    recipe(input.cardinality(), move |cx| {
        if exists([&prefix[..], b".index"].concat())? {
            let file = Checkpoint::open(&prefix)?;
            let mut indices = 0..file.names().len() / components.max(1);
            return cursor(move |_, _| {
                let read = |index| {
                    (0..components)
                        .map(|c| file.read(key(index, c).as_bytes(), None))
                        .collect()
                };
                indices.next().map(read).transpose()
            });
        }
        let prefix = prefix.clone();
        record(cx, &input, move |elements| {
            let keyed: Vec<_> = (elements.iter().enumerate())
                .flat_map(|(index, element)| {
                    (element.iter().enumerate()).map(move |(c, tensor)| (key(index, c), tensor))
                })
                .collect();
            let saved = keyed
                .iter()
                .map(|(key, tensor)| Saved::new(key.as_bytes(), None, tensor));
            Checkpoint::write(&prefix, &saved.collect::<Result<Vec<_>>>()?)
        })
    })
}
