//! Lookup tables. An op on a reference does the same as its `V2`, since both get a handle.

mod cells;
mod dense;
mod map;
mod resource;
mod vocabulary;

use millrace_exec::{Editor, Handle, Kernel, Outputs, Prepare, Registry, Resources, Setup, kernel};
use millrace_graph::{Attrs, ShapeContext};
use millrace_kernels_core::array::geometry::constant_input;
use millrace_kernels_core::shapes;
use millrace_tensor::{DType, PartialShape, Result, Tensor};

use resource::Slot;
pub use resource::Table;

pub(crate) fn register(registry: &mut Registry) {
    use DType::*;
    const PLAIN: &[DType] = &[Bool, F32, F64, I32, I64, String];
    const ANY: &[DType] = &[Bool, F32, F64, I32, I64, String, Resource, Variant];
    for (values, [by_reference, named, anonymous]) in [
        (PLAIN, ["HashTable", "HashTableV2", "AnonymousHashTable"]),
        (
            ANY,
            [
                "MutableHashTable",
                "MutableHashTableV2",
                "AnonymousMutableHashTable",
            ],
        ),
        (
            PLAIN,
            [
                "MutableHashTableOfTensors",
                "MutableHashTableOfTensorsV2",
                "AnonymousMutableHashTableOfTensors",
            ],
        ),
        (
            ANY,
            [
                "MutableDenseHashTable",
                "MutableDenseHashTableV2",
                "AnonymousMutableDenseHashTable",
            ],
        ),
    ] {
        for op in [by_reference, named, anonymous] {
            registry
                .op(op)
                .types("key_dtype", &[I32, I64, String])
                .types("value_dtype", values)
                .shape(shapes::scalars)
                .kernel(create)
                .simplify(fix_handle)
                .only_reads();
        }
        // The graph sees a reference as a pair of a container and a name.
        (registry.op(by_reference)).shape(|_| Ok(vec![PartialShape::new([Some(2)])]));
    }
    for op in ["LookupTableFind", "LookupTableFindV2"] {
        registry.op(op).shape(found_shape).only_reads().kernel(|_| {
            kernel(|cx, inputs| {
                let table = Table::resolve(&inputs[0])?;
                Ok(table.find(cx, &inputs[1], &inputs[2])?.into())
            })
        });
    }
    for op in ["LookupTableSize", "LookupTableSizeV2"] {
        (registry.op(op).shape(shapes::scalars).only_reads()).kernel(|_| {
            kernel(|cx, inputs| {
                let len = Table::resolve(&inputs[0])?.len();
                Ok(cx.tensor(&[], &[len as i64])?.into())
            })
        });
    }
    for op in ["LookupTableExport", "LookupTableExportV2"] {
        registry.op(op).kernel(export).only_reads();
    }
    let writers: [(&[_], Prepare); 5] = [
        (&["LookupTableInsert", "LookupTableInsertV2"], |_| {
            write(Table::insert)
        }),
        (&["LookupTableImport", "LookupTableImportV2"], |_| {
            write(Table::import)
        }),
        (&["InitializeTable", "InitializeTableV2"], |_| {
            write(initialize)
        }),
        (
            &[
                "InitializeTableFromTextFile",
                "InitializeTableFromTextFileV2",
            ],
            vocabulary::prepare,
        ),
        (&["LookupTableRemoveV2"], remove),
    ];
    for (ops, prepare) in writers {
        for op in ops {
            registry.op(op).kernel(prepare);
        }
    }
}

/// The handle that a node gives in every run; `None` for an anonymous table.
fn named_handle(resources: &Resources, node: &str, attrs: &Attrs) -> Result<Option<Tensor>> {
    if attrs.get("shared_name").is_none() {
        return Ok(None);
    }
    let name = match attrs.string("shared_name")? {
        "" if attrs.bool("use_node_name_sharing")? => node.to_owned(),
        // A shared name cannot start with an underscore, so only this node finds the table.
        "" => format!(
            "_{}_{}_{node}",
            attrs.dtype("key_dtype")?,
            attrs.dtype("value_dtype")?
        ),
        shared => shared.to_owned(),
    };
    let handle = resources.handle(attrs.string("container")?, &name, Slot::new);
    handle.into_tensor().map(Some)
}

/// Makes the table behind a handle, or checks the one that is there.
fn open(handle: &Tensor, op: &str, node: &str, attrs: &Attrs, inputs: &[Tensor]) -> Result<()> {
    let slot = Handle::resolve::<Slot>(handle)?;
    let table = match slot.get() {
        Some(table) => table,
        None => {
            let table = Table::new(op, node, attrs, inputs)?;
            slot.get_or_init(|| table)
        }
    };
    table.check_types(attrs.dtype("key_dtype")?, attrs.dtype("value_dtype")?)
}

fn create(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (op, node) = (setup.op().to_owned(), setup.name().to_owned());
    let attrs = setup.attrs().clone();
    let named = named_handle(setup.resources(), &node, &attrs)?;
    kernel(move |_, inputs| {
        let handle = match &named {
            Some(handle) => handle.clone(),
            None => Handle::anonymous(&node, Slot::new()).into_tensor()?,
        };
        let inputs: Vec<_> = inputs.iter().cloned().collect();
        open(&handle, &op, &node, &attrs, &inputs)?;
        Ok(handle.into())
    })
}

/// A node that would fail stays, to say why.
fn fix_handle(editor: &mut Editor<'_>) -> Result<()> {
    let node = editor.current();
    let inputs = (0..node.inputs().len()).map(|input| constant_input(editor, input));
    if let Some(inputs) = inputs.collect::<Option<Vec<_>>>()
        && let Some(handle) = named_handle(editor.resources(), node.name(), node.attrs())?
        && open(&handle, node.op(), node.name(), node.attrs(), &inputs).is_ok()
    {
        editor.replace_with_constant(handle);
    }
    Ok(())
}

/// The shapes of a key and of a value are known once the planner has made the handle a constant.
fn found_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let known = || {
        let (handle, keys) = (cx.constant(0)?, cx.shape(1).dims()?);
        let table = Table::resolve(&handle).ok()?;
        let batch = &keys[..keys.len().checked_sub(table.key_shape.rank())?];
        let value = table.value_shape.iter().copied().map(Some);
        Some(PartialShape::new(batch.iter().copied().chain(value)))
    };
    Ok(vec![known().unwrap_or_default()])
}

fn write(change: fn(&Table, &Tensor, &Tensor) -> Result<()>) -> Result<Box<dyn Kernel>> {
    kernel(move |_, inputs| {
        change(Table::resolve(&inputs[0])?, &inputs[1], &inputs[2])?;
        Ok(Outputs::none())
    })
}

fn initialize(table: &Table, keys: &Tensor, values: &Tensor) -> Result<()> {
    keys.dims::<1>("the keys")?;
    table.initialize(keys, values)
}

fn remove(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        Table::resolve(&inputs[0])?.remove(&inputs[1])?;
        Ok(Outputs::none())
    })
}

fn export(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let attrs = setup.attrs();
    let (keys, values) = (attrs.dtype("Tkeys")?, attrs.dtype("Tvalues")?);
    kernel(move |_, inputs| {
        let table = Table::resolve(&inputs[0])?;
        table.check_types(keys, values)?;
        Ok(table.export()?.into())
    })
}
