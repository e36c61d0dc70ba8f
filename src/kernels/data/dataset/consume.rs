//! The ops that use a dataset without an iterator.

use millrace_exec::{Kernel, Outputs, Registry, Setup, kernel};
use millrace_files::{Compression, RecordWriter};
use millrace_kernels_core::grow::Grow;
use millrace_kernels_core::shapes;
use millrace_kernels_text::Table;
use millrace_tensor::{DType, Result, TString, bail, ensure};

use super::iterator::declared_shapes;
use super::operands::only_scalar;
use super::{Dataset, Operands};
use crate::element::{Spec, stack};

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("DatasetCardinality")
        .shape(shapes::scalars)
        .kernel(cardinality);
    registry
        .op("DatasetToSingleElement")
        .shape(declared_shapes)
        .kernel(single_element);
    registry.op("DatasetToTFRecord").kernel(to_tf_record);
    registry.op("InitializeTableFromDataset").kernel(to_table);
    registry
        .op("ReduceDataset")
        .shape(declared_shapes)
        .kernel(reduce);
    // They hide a dataset from copies between devices, of which there are none.
    for op in ["UnwrapDatasetVariant", "WrapDatasetVariant"] {
        (registry.op(op).shape(shapes::scalars)).kernel(|_| {
            kernel(|_, inputs| Ok(Dataset::of(&inputs[0])?.clone().into_tensor()?.into()))
        });
    }
}

/// `cardinality_options` allows an effort that is never made: the answer may be "unknown".
fn cardinality(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let number = Dataset::of(&inputs[0])?.cardinality().number();
        Ok(cx.tensor(&[], &[number])?.into())
    })
}

fn single_element(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let spec = Spec::declared(setup.attrs())?;
    kernel(move |cx, inputs| {
        let mut elements = Dataset::of(&inputs[0])?.open(cx)?;
        let Some(element) = elements.next(cx, 1)? else {
            bail!(InvalidArgument, "Dataset was empty.");
        };
        ensure!(
            elements.next(cx, 1)?.is_none(),
            "Dataset had more than one element."
        );
        spec.check(&element)?;
        Ok(element.into_iter().collect())
    })
}

fn reduce(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (attrs, spec) = (setup.attrs().clone(), Spec::declared(setup.attrs())?);
    kernel(move |cx, inputs| {
        let inputs = (0..inputs.count())
            .map(|index| inputs.take(index))
            .collect();
        let mut op = Operands::new(cx, "ReduceDataset", &attrs, &spec, inputs);
        let (mut elements, mut state) = (op.dataset()?.open(cx)?, op.list("Tstate")?);
        let function = op.function("f", "Targuments")?;
        while let Some(element) = elements.next(cx, usize::MAX)? {
            state.extend(element);
            state = function.call(cx, state)?;
        }
        spec.check(&state)?;
        Ok(state.into_iter().collect())
    })
}

fn to_tf_record(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let dataset = Dataset::of(&inputs[0])?;
        ensure!(
            dataset.spec.dtypes == [DType::String],
            "the elements must be single strings"
        );
        let name = inputs[1].item::<TString>("filename")?.as_bytes();
        let compression = inputs[2].item::<TString>("compression_type")?.as_bytes();
        let mut writer = RecordWriter::create(name, Compression::from_name(compression)?)?;
        let mut elements = dataset.open(cx)?;
        while let Some(element) = elements.next(cx, usize::MAX)? {
            let record = only_scalar(element, "a record")?;
            writer.write(record.item::<TString>("a record")?.as_bytes())?;
        }
        writer.finish()?;
        Ok(Outputs::none())
    })
}

fn to_table(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let (mut elements, mut entries) = (Dataset::of(&inputs[1])?.open(cx)?, Vec::new());
        while let Some(entry) = elements.next(cx, usize::MAX)? {
            entries.put(entry)?;
        }
        let [keys, values] = &stack(&entries)?[..] else {
            bail!(
                InvalidArgument,
                "the dataset must have elements, each a key and a value"
            );
        };
        Table::resolve(&inputs[0])?.initialize(keys, values)?;
        Ok(Outputs::none())
    })
}
