//! The readers of TensorFlow 1, which take the names of files from a queue.

use std::collections::VecDeque;
use std::sync::Arc;

use millrace_exec::{Flow, Handle, Kernel, Outputs, Registry, Setup, kernel};
use millrace_files::Compression;
use millrace_graph::{Attrs, ShapeContext};
use millrace_kernels_core::grow::Grow;
use millrace_kernels_core::shapes;
use millrace_tensor::{DType, PartialShape, Result, TString, Tensor, ensure};
use parking_lot::Mutex;

use super::Queue;
use super::access::read;
use crate::element::{Element, stack};
use crate::records::{Layout, Records, lines, tf_records};
use crate::sharing::resource_name;

pub(super) fn register(registry: &mut Registry) {
    for op in [
        "FixedLengthRecordReaderV2",
        "IdentityReaderV2",
        "TFRecordReaderV2",
        "TextLineReaderV2",
        "WholeFileReaderV2",
    ] {
        registry.op(op).shape(shapes::scalars).kernel(create);
    }
    for op in [
        "ReaderNumRecordsProducedV2",
        "ReaderNumWorkUnitsCompletedV2",
    ] {
        registry.op(op).shape(shapes::scalars).kernel(count);
    }
    registry
        .op("ReaderReadV2")
        .shape(shapes::scalars)
        .flow(Flow::Irregular)
        .kernel(next);
    registry
        .op("ReaderReadUpToV2")
        .shape(vectors)
        .flow(Flow::Irregular)
        .kernel(next);
    registry.op("ReaderResetV2").kernel(reset);
}

fn vectors(_: &ShapeContext<'_>) -> Result<Vec<PartialShape>> {
    Ok(vec![PartialShape::new([None]); 2])
}

#[derive(Clone, Copy)]
enum Format {
    /// One record, which is the name itself.
    Identity,
    WholeFile,
    Lines {
        skipped: usize,
    },
    TfRecords(Compression),
    FixedLength(Layout, Compression),
}

impl Format {
    fn new(op: &str, attrs: &Attrs) -> Result<Self> {
        let size = |name| {
            let size = attrs.int(name)?;
            ensure!(size >= 0, "{name} must be at least 0, but is {size}");
            Ok(size as usize)
        };
        let compression = |name| Compression::from_name(attrs.bytes(name)?);
        Ok(match op {
            "IdentityReaderV2" => Self::Identity,
            "WholeFileReaderV2" => Self::WholeFile,
            "TextLineReaderV2" => Self::Lines {
                skipped: size("skip_header_lines")?,
            },
            "TFRecordReaderV2" => Self::TfRecords(compression("compression_type")?),
            _ => {
                let (record, hop) = (size("record_bytes")?, size("hop_bytes")?);
                ensure!(record > 0, "record_bytes must be above 0");
                let layout = Layout {
                    header: size("header_bytes")?,
                    record,
                    hop: if hop == 0 { record } else { hop },
                    footer: size("footer_bytes")?,
                };
                Self::FixedLength(layout, compression("encoding")?)
            }
        })
    }
}

#[derive(Default)]
struct Progress {
    /// Several runs may each have taken a name from the queue at once.
    names: VecDeque<Tensor>,
    current: Option<(Vec<u8>, Records)>,
    records: i64,
    files: i64,
}

struct Reader {
    format: Format,
    progress: Mutex<Progress>,
}

impl Reader {
    fn of(handle: &Tensor) -> Result<&Arc<Self>> {
        Handle::resolve(handle)
    }

    /// At most so many keys and values, all of one file; none if another name is needed.
    fn read(&self, most: usize) -> Result<Vec<Element>> {
        let (mut progress, mut pairs) = (self.progress.lock(), Vec::new());
        while pairs.len() < most {
            let Some((name, mut records)) = progress.current.take() else {
                let Some(name) = progress.names.pop_front_if(|_| pairs.is_empty()) else {
                    break;
                };
                self.begin(name, &mut progress, &mut pairs)?;
                continue;
            };
            let Some((number, value)) = records()? else {
                progress.files += 1;
                continue;
            };
            let key = Tensor::string([&name, format!(":{number}").as_bytes()].concat())?;
            pairs.put(vec![key, value])?;
            progress.current = Some((name, records));
        }
        progress.records += pairs.len() as i64;
        Ok(pairs)
    }

    /// Opens a file, or reads it if it is a single record.
    fn begin(&self, name: Tensor, progress: &mut Progress, pairs: &mut Vec<Element>) -> Result<()> {
        let key = name.reshaped(&[])?;
        let name = key.item::<TString>("a file's name")?.as_bytes();
        let records = match self.format {
            Format::Identity | Format::WholeFile => {
                let value = match self.format {
                    Format::Identity => key.clone(),
                    _ => Tensor::string(millrace_files::read(name)?)?,
                };
                progress.files += 1;
                return pairs.put(vec![key, value]);
            }
            Format::Lines { skipped } => {
                let mut lines = lines(name, Compression::None)?;
                (std::iter::from_fn(|| lines().transpose()).take(skipped))
                    .try_for_each(|line| line.map(drop))?;
                lines
            }
            Format::TfRecords(compression) => tf_records(name, compression, 0)?,
            Format::FixedLength(layout, compression) => layout.records(name, compression)?,
        };
        progress.current = Some((name.to_vec(), records));
        Ok(())
    }
}

fn create(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let (format, (container, name)) = (
        Format::new(setup.op(), setup.attrs())?,
        resource_name(setup)?,
    );
    let new = || {
        Arc::new(Reader {
            format,
            progress: Mutex::default(),
        })
    };
    let handle = setup
        .resources()
        .handle(container, &name, new)
        .into_tensor()?;
    kernel(move |_, _| Ok(handle.clone().into()))
}

fn next(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let (reader, queue) = (Reader::of(&inputs[0])?.clone(), Queue::of(cx, &inputs[1])?);
        queue
            .settings
            .spec
            .check_types([DType::String].into_iter())?;
        let most = inputs
            .get(2)
            .map(|most| most.int("num_records"))
            .transpose()?;
        ensure!(
            most.is_none_or(|most| most > 0),
            "num_records must be above 0"
        );
        Ok(Outputs::pending(async move {
            loop {
                let mut pairs = reader.read(most.unwrap_or(1) as usize)?;
                if !pairs.is_empty() {
                    let pair = if most.is_some() {
                        stack(&pairs)?
                    } else {
                        pairs.remove(0)
                    };
                    return Ok(pair.into_iter().collect());
                }
                let names = read(&queue, 1, false).await?;
                reader
                    .progress
                    .lock()
                    .names
                    .extend(names.into_iter().flatten());
            }
        }))
    })
}

fn count(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let of_records = setup.op() == "ReaderNumRecordsProducedV2";
    kernel(move |cx, inputs| {
        let progress = Reader::of(&inputs[0])?.progress.lock();
        let count = if of_records {
            progress.records
        } else {
            progress.files
        };
        Ok(cx.tensor(&[], &[count])?.into())
    })
}

fn reset(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|_, inputs| {
        *Reader::of(&inputs[0])?.progress.lock() = Progress::default();
        Ok(Outputs::none())
    })
}
