//! Ops that read and write checkpoints.

use std::slice::from_ref;

use millrace_exec::{Context, Inputs, Kernel, Outputs, Registry, Setup, kernel};
use millrace_files::{Checkpoint, MergeOptions, Saved, SliceSpec};
use millrace_graph::ShapeContext;
use millrace_tensor::{DType, PartialShape, Result, TString, Tensor, ensure};

use crate::array::indices::try_collect;

/// Fewer elements than this are read sooner than a pool's threads can be started.
const LEAST_SHARED: usize = 1 << 18;

pub(crate) fn register(registry: &mut Registry) {
    registry
        .op("RestoreV2")
        .shape(restore_shapes)
        .kernel(restore);
    registry.op("Restore").kernel(restore_one);
    registry
        .op("RestoreSlice")
        .shape(slice_shape)
        .kernel(restore_one);
    registry.op("SaveV2").kernel(|_| kernel(save));
    registry.op("MergeV2Checkpoints").kernel(merge);
    for op in ["Save", "SaveSlices"] {
        registry.op(op).kernel(save_slices);
    }
}

/// A `shape_and_slices` that is constant gives the shape of each tensor that is read as a slice.
fn restore_shapes(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let Some(specs) = cx.constant(2) else {
        return Ok(vec![PartialShape::unknown(); cx.output_count()]);
    };
    one_for_each(&specs, cx.output_count(), "shape_and_slices")?
        .iter()
        .map(shape_of)
        .collect()
}

fn slice_shape(cx: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    let spec = cx
        .constant(2)
        .map(|spec| shape_of(spec.item("shape_and_slice")?));
    Ok(vec![spec.transpose()?.unwrap_or_default()])
}

fn shape_of(spec: &TString) -> Result<PartialShape> {
    match SliceSpec::parse(spec.as_bytes())? {
        Some(spec) => Ok((&spec.slice_shape()?).into()),
        None => Ok(PartialShape::unknown()),
    }
}

fn one_for_each<'a>(strings: &'a Tensor, count: usize, what: &str) -> Result<&'a [TString]> {
    let [len] = strings.dims(what)?;
    ensure!(
        len == count,
        "{what} has {len} elements, but there are {count} tensors"
    );
    strings.values()
}

fn restore(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtypes = setup.attrs().dtypes("dtypes")?.to_vec();
    kernel(move |cx, inputs| {
        let prefix = inputs[0].item::<TString>("prefix")?;
        let names = one_for_each(&inputs[1], dtypes.len(), "tensor_names")?;
        let specs = one_for_each(&inputs[2], dtypes.len(), "shape_and_slices")?;
        read_all(
            cx,
            &Checkpoint::open(prefix.as_bytes())?,
            names,
            specs,
            &dtypes,
        )
    })
}

/// `preferred_shard` only says which file to open first.
fn restore_one(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let dtype = setup.attrs().dtype("dt")?;
    kernel(move |cx, inputs| {
        let checkpoint = Checkpoint::open(inputs[0].item::<TString>("file_pattern")?.as_bytes())?;
        let (name, whole) = (inputs[1].item("tensor_name")?, TString::default());
        let spec = (inputs.get(2)).map_or(Ok(&whole), |spec| spec.item("shape_and_slice"))?;
        read_all(cx, &checkpoint, from_ref(name), from_ref(spec), &[dtype])
    })
}

/// The tensors from input `first` on, with the names in input 1 and the specs, if any, in input 2.
fn to_save<'a>(inputs: &'a Inputs<'_>, first: usize) -> Result<Vec<Saved<'a>>> {
    let count = inputs.count() - first;
    let names = one_for_each(&inputs[1], count, "tensor_names")?;
    let specs = (first > 2).then(|| one_for_each(&inputs[2], count, "shape_and_slices"));
    let specs = specs.transpose()?.unwrap_or_default();
    let saved = |index: usize| {
        let spec = specs.get(index).map_or(&[][..], TString::as_bytes);
        Saved::new(
            names[index].as_bytes(),
            SliceSpec::parse(spec)?,
            &inputs[first + index],
        )
    };
    (0..count).map(saved).collect()
}

fn save(_: &Context<'_>, inputs: &mut Inputs<'_>) -> Result<Outputs> {
    let prefix = inputs[0].item::<TString>("prefix")?;
    Checkpoint::write(prefix.as_bytes(), &to_save(inputs, 3)?)?;
    Ok(Outputs::none())
}

fn save_slices(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let first = setup.input_count() - setup.attrs().dtypes("T")?.len();
    kernel(move |_, inputs| {
        let name = inputs[0].item::<TString>("filename")?;
        Checkpoint::write_v1(name.as_bytes(), &to_save(inputs, first)?)?;
        Ok(Outputs::none())
    })
}

fn merge(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let options = MergeOptions {
        skip_missing: setup.attrs().bool("allow_missing_files")?,
        remove_folders: setup.attrs().bool("delete_old_dirs")?,
    };
    kernel(move |_, inputs| {
        inputs[0].dims::<1>("checkpoint_prefixes")?;
        inputs[1].dims::<0>("destination_prefix")?;
        let parts = inputs[0].values()?.iter().map(TString::as_bytes);
        let parts = try_collect(parts.len(), parts)?;
        let whole = inputs[1].item::<TString>("destination_prefix")?;
        Checkpoint::merge(&parts, whole.as_bytes(), options)?;
        Ok(Outputs::none())
    })
}

fn read_all(
    cx: &Context<'_>,
    checkpoint: &Checkpoint,
    names: &[TString],
    specs: &[TString],
    dtypes: &[DType],
) -> Result<Outputs> {
    let (mut wanted, mut elements) = (Vec::new(), 0_usize);
    for ((name, spec), &asked) in names.iter().zip(specs).zip(dtypes) {
        let (dtype, shape) = checkpoint.describe(name.as_bytes())?;
        ensure!(
            dtype == asked,
            "the tensor {name:?} is to be {asked}, but the checkpoint holds {dtype}"
        );
        wanted.push((name.as_bytes(), SliceSpec::parse(spec.as_bytes())?));
        elements = elements.saturating_add(shape.elements());
    }
    let tensors = checkpoint.read_all(&wanted, |count, read| match elements >= LEAST_SHARED {
        true => cx.pool().run(count, |task, _| read(task)),
        false => (0..count).for_each(read),
    })?;
    tensors.into_iter().map(Ok).collect()
}

#[cfg(test)]
mod tests {
    use millrace_tensor::Code;

    use super::*;
    use crate::testing::run;

    const SLICED: &str = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../files/checkpoint/fixtures/sliced"
    );

    fn restored(names: &[&str], specs: &[&str], dtypes: &[DType]) -> Result<Vec<Tensor>> {
        let strings = |items: &[&str]| {
            let items = items.iter().map(|item| TString::new(item.as_bytes()));
            let items = items.collect::<Result<Vec<_>>>()?;
            Tensor::from_slice(&[items.len()], &items)
        };
        let inputs = [Tensor::string(SLICED)?, strings(names)?, strings(specs)?];
        run("RestoreV2", &[("dtypes", dtypes.to_vec().into())], &inputs)
    }

    #[test]
    fn restores_tensors_and_slices_in_the_order_asked() {
        let types = [DType::I32, DType::I16];
        let tensors = restored(&["grid", "long"], &["4 6 0,2:1,2", ""], &types).unwrap();
        assert_eq!(**tensors[0].shape(), [2, 2]);
        assert_eq!(tensors[0].values::<i32>().unwrap(), [1, 2, 7, 8]);
        assert_eq!(tensors[1].values::<i16>().unwrap(), Vec::from_iter(0..300));
    }

    #[test]
    fn restores_enough_to_share_among_threads() {
        let count = LEAST_SHARED.div_ceil(300);
        let specs: Vec<_> = (0..count).map(|n| format!("300 {},1", n % 300)).collect();
        let specs: Vec<_> = specs.iter().map(String::as_str).collect();
        let tensors = restored(&vec!["long"; count], &specs, &vec![DType::I16; count]).unwrap();
        for (n, tensor) in tensors.iter().enumerate() {
            assert_eq!(tensor.values::<i16>().unwrap(), [(n % 300) as i16]);
        }
    }

    #[test]
    fn refuses_what_the_checkpoint_does_not_hold() {
        let code =
            |name, specs: &[&str], dtype| restored(&[name], specs, &[dtype]).unwrap_err().code();
        assert_eq!(code("absent", &[""], DType::I32), Code::NotFound);
        assert_eq!(code("grid", &[""], DType::F32), Code::InvalidArgument);
        assert_eq!(code("grid", &["", ""], DType::I32), Code::InvalidArgument);
        assert_eq!(
            code("grid", &["6 4 -:-"], DType::I32),
            Code::InvalidArgument
        );
    }
}
