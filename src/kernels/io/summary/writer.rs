//! The ops that write summaries to an event file, through a resource.

use std::time::Duration;

use millrace_exec::{
    Context, Handle, Inputs, Kernel, Outputs, Prepare, Registry, Setup, kernel, resource_name,
};
use millrace_kernels_core::shapes;
use millrace_proto::{GraphDef, decode, try_copy};
use millrace_tensor::{Code, Error, Result, Tensor, ensure, error};
use parking_lot::Mutex;

use super::event_file::{EventFile, wall_time};
use super::messages::{Event, Summary, Value, encode};
use super::{media, most, values};

pub(super) fn register(registry: &mut Registry) {
    registry
        .op("SummaryWriter")
        .shape(shapes::scalars)
        .kernel(handle);
    let ops: [(_, Prepare); _] = [
        ("CloseSummaryWriter", close),
        ("CreateSummaryFileWriter", create),
        ("FlushSummaryWriter", flush),
        ("ImportEvent", import),
        ("WriteAudioSummary", audio),
        ("WriteGraphSummary", graph),
        ("WriteHistogramSummary", histogram),
        ("WriteImageSummary", image),
        ("WriteRawProtoSummary", raw),
        ("WriteScalarSummary", scalar),
        ("WriteSummary", tensor),
    ];
    for (op, prepare) in ops {
        registry.op(op).spares_variables().kernel(prepare);
    }
}

/// It has a file from its creation until it is closed.
#[derive(Default)]
struct Writer(Mutex<Option<EventFile>>);

fn not_open() -> Error {
    error!(
        NotFound,
        "the summary writer has not been created, or has been closed"
    )
}

fn with_file(handle: &Tensor, act: impl FnOnce(&mut EventFile) -> Result<()>) -> Result<Outputs> {
    act(Handle::resolve::<Writer>(handle)?
        .0
        .lock()
        .as_mut()
        .ok_or_else(not_open)?)?;
    Ok(Outputs::none())
}

fn handle(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let container = setup.attrs().string("container")?.to_owned();
    let name = resource_name("", setup.attrs())?.map(str::to_owned);
    kernel(move |cx, _| {
        let handle = match &name {
            None => Handle::anonymous("summary writer", Writer::default()),
            Some(name) => cx.resources().handle(&container, name, Writer::default),
        };
        Ok(handle.into_tensor()?.into())
    })
}

/// A writer that has a file keeps it.
fn create(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let (folder, suffix) = (
            inputs[1].text("logdir")?,
            inputs[4].text("filename_suffix")?,
        );
        let most_pending = inputs[2].int("max_queue")?.try_into().unwrap_or(usize::MAX);
        let wait = inputs[3]
            .int("flush_millis")?
            .try_into()
            .map_or(Duration::MAX, Duration::from_millis);
        let mut file = Handle::resolve::<Writer>(&inputs[0])?.0.lock();
        if file.is_none() {
            *file = Some(EventFile::create(folder, suffix, most_pending, wait)?);
        }
        Ok(Outputs::none())
    })
}

fn flush(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| with_file(&inputs[0], EventFile::flush))
}

fn close(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let file = Handle::resolve::<Writer>(&inputs[0])?.0.lock().take();
        file.ok_or_else(not_open)?.flush()?;
        Ok(Outputs::none())
    })
}

fn corrupt(error: Error) -> Error {
    match error.code() {
        Code::InvalidArgument => error.with_code(Code::DataLoss),
        _ => error,
    }
}

fn import(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let event = inputs[1].text("the event")?;
        decode::<Event>(try_copy(event)?).map_err(corrupt)?;
        with_file(&inputs[0], |file| file.add(event))
    })
}

/// Writes an event at the step in input 1.
fn write(inputs: &Inputs<'_>, event: Event) -> Result<Outputs> {
    let event = encode(&Event {
        wall_time: wall_time(),
        step: inputs[1].int("the step")?,
        ..event
    })?;
    with_file(&inputs[0], |file| file.add(&event))
}

fn writing(
    summarize: impl Fn(&Context<'_>, &Inputs<'_>) -> Result<Summary> + Send + Sync + 'static,
) -> Result<Box<dyn Kernel>> {
    kernel(move |cx, inputs| {
        write(
            inputs,
            Event {
                summary: Some(summarize(cx, inputs)?),
                ..Event::default()
            },
        )
    })
}

fn graph(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        let graph = try_copy(inputs[2].text("the graph")?)?;
        decode::<GraphDef>(graph.clone()).map_err(corrupt)?;
        write(
            inputs,
            Event {
                graph_def: Some(graph),
                ..Event::default()
            },
        )
    })
}

fn raw(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    writing(|_, inputs| {
        let mut summary = Summary::default();
        summary.merge_all(&inputs[2], |_| Ok(())).map_err(corrupt)?;
        Ok(summary)
    })
}

/// As in TensorFlow, a tensor of several numbers stands for its first.
fn scalar(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    writing(|cx, inputs| {
        inputs[2].text("the tag")?;
        ensure!(!inputs[3].is_empty(), "the value is empty");
        values::scalars(cx, &inputs[2], &inputs[3])
    })
}

fn histogram(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    writing(|cx, inputs| values::histogram(cx, inputs[2].text("the tag")?, &inputs[3]))
}

fn image(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let most = most(setup, "max_images")?;
    writing(move |cx, inputs| {
        media::images(cx, inputs[2].text("the tag")?, &inputs[3], most, &inputs[4])
    })
}

fn audio(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let most = most(setup, "max_outputs")?;
    writing(move |_, inputs| {
        let rate = *inputs[4].item("sample_rate")?;
        media::sounds(inputs[2].text("the tag")?, &inputs[3], most, rate)
    })
}

fn tensor(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    writing(|_, inputs| {
        let metadata = Some(inputs[4].text("the metadata")?).filter(|encoded| !encoded.is_empty());
        values::tensor(
            Value::tagged(inputs[3].text("the tag")?)?,
            &inputs[2],
            metadata,
        )
    })
}
