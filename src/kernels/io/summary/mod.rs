//! Summaries for TensorBoard: the ops that give one as a string here, and those that write one
//! to an event file in [`writer`].

mod event_file;
mod media;
mod messages;
mod values;
mod writer;

use std::collections::HashSet;

use millrace_exec::{Context, Inputs, Kernel, Registry, Setup, kernel};
use millrace_kernels_core::shapes;
use millrace_kernels_core::types::REALS;
use millrace_tensor::{DType, Result, Tensor, ensure};

use messages::{Summary, Value, encode};

pub(crate) fn register(registry: &mut Registry) {
    let ops: [(_, millrace_exec::Prepare); _] = [
        ("AudioSummaryV2", audio),
        ("HistogramSummary", histogram),
        ("ImageSummary", image),
        ("MergeSummary", merge),
        ("ScalarSummary", scalar),
        ("TensorSummary", untagged_tensor),
        ("TensorSummaryV2", tensor),
    ];
    for (op, prepare) in ops {
        registry.op(op).shape(shapes::scalars).kernel(prepare);
    }
    for op in ["HistogramSummary", "ScalarSummary"] {
        registry.op(op).types("T", REALS);
    }
    writer::register(registry);
}

fn giving(
    summarize: impl Fn(&Context<'_>, &Inputs<'_>) -> Result<Summary> + Send + Sync + 'static,
) -> Result<Box<dyn Kernel>> {
    kernel(move |cx, inputs| Ok(Tensor::string(encode(&summarize(cx, inputs)?)?)?.into()))
}

/// The attribute that limits the items of a batch, which the signature keeps above zero.
fn most(setup: &Setup<'_>, attr: &str) -> Result<usize> {
    Ok(setup.attrs().int(attr)?.max(0) as usize)
}

fn scalar(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    giving(|cx, inputs| {
        let (tags, numbers) = (inputs[0].shape(), inputs[1].shape());
        ensure!(
            tags == numbers,
            "tags and values are not the same shape: {tags} != {numbers}"
        );
        values::scalars(cx, &inputs[0], &inputs[1])
    })
}

fn histogram(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    giving(|cx, inputs| values::histogram(cx, inputs[0].text("the tag")?, &inputs[1]))
}

fn image(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (most, bad_color) = (
        most(setup, "max_images")?,
        setup.attrs().tensor("bad_color")?,
    );
    ensure!(
        bad_color.dtype() == DType::U8,
        "bad_color must be uint8, unlike {bad_color:?}"
    );
    giving(move |cx, inputs| {
        media::images(cx, inputs[0].text("the tag")?, &inputs[1], most, &bad_color)
    })
}

fn audio(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let most = most(setup, "max_outputs")?;
    giving(move |_, inputs| {
        let rate = *inputs[2].item("sample_rate")?;
        media::sounds(inputs[0].text("the tag")?, &inputs[1], most, rate)
    })
}

/// TensorFlow keeps `description`, `labels` and `display_name` out of the summary too.
fn untagged_tensor(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let name = setup.name().to_owned();
    giving(move |_, inputs| {
        let value = Value {
            node_name: name.clone(),
            ..Value::default()
        };
        values::tensor(value, &inputs[0], None)
    })
}

fn tensor(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    giving(|_, inputs| {
        let value = Value::tagged(inputs[0].text("the tag")?)?;
        values::tensor(value, &inputs[1], Some(inputs[2].text("the metadata")?))
    })
}

fn merge(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    giving(|_, inputs| {
        let (mut merged, mut tags) = (Summary::default(), HashSet::new());
        for input in inputs.iter() {
            merged.merge_all(input, |tag| {
                ensure!(
                    tag.is_empty() || tags.insert(tag.clone()),
                    "Duplicate tag {} found in summary inputs",
                    String::from_utf8_lossy(&tag)
                );
                Ok(())
            })?;
        }
        Ok(merged)
    })
}
