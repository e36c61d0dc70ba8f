//! The readers of whole files. An input is a byte that picks one, and a [`Folder`].

use millrace_files::{
    Checkpoint, Compression, MergeOptions, RecordWriter, Saved, SliceSpec, Stream,
};
use millrace_proto::Message;
use millrace_session::SaveOptions;
use millrace_tensor::{Code, Error, Result, Tensor};

use crate::sandbox::PATIENCE;
use crate::{Folder, Model, Scratch, Target, checkpoint_contents};

pub(super) const TARGET: Target = Target {
    name: "files",
    run: |input| _ = run(input),
    seeds,
    cases: 500,
};

const READERS: [fn(&Scratch) -> Result<()>; 3] = [model, checkpoint, records];

const COMPRESSIONS: [(&str, Compression); 3] = [
    ("plain", Compression::None),
    ("zlib", Compression::Zlib),
    ("gzip", Compression::Gzip),
];

fn run(input: &[u8]) -> Option<Result<()>> {
    let (&choice, folder) = input.split_first()?;
    let scratch = Scratch::default();
    Folder::decode(folder).ok()?.write(&scratch.at("in"));
    Some(READERS[usize::from(choice) % READERS.len()](&scratch))
}

fn model(scratch: &Scratch) -> Result<()> {
    let mut options = scratch.options();
    options.config.operation_timeout_in_ms = PATIENCE.as_millis() as i64;
    let model = Model::load(&scratch.at("in"), &options)?;
    _ = model.answers();
    (model.session).save_model(&scratch.at("out"), &SaveOptions::default())
}

/// Succeeds if any tensor can be read.
fn checkpoint(scratch: &Scratch) -> Result<()> {
    let prefix = scratch.at("in/it");
    let checkpoint = Checkpoint::open(&prefix)?;
    let read = |name| {
        checkpoint
            .read(name, None)
            .or(middle(&checkpoint, name))
            .map(drop)
    };
    let outcome = checkpoint.names().into_iter().map(read).reduce(Result::or);
    _ = checkpoint_contents(&prefix);
    let options = MergeOptions {
        skip_missing: false,
        remove_folders: true,
    };
    _ = Checkpoint::merge(&[&prefix], &scratch.at("out/it"), options);
    outcome.unwrap_or(Ok(()))
}

/// Reads the middle third of each axis.
fn middle(checkpoint: &Checkpoint, name: &[u8]) -> Result<Tensor> {
    let (_, shape) = checkpoint.describe(name)?;
    let sizes: Vec<_> = shape.iter().map(usize::to_string).collect();
    let parts: Vec<_> = (shape.iter())
        .map(|size| format!("{},{}", size / 3, size.div_ceil(3)))
        .collect();
    let spec = format!("{} {}", sizes.join(" "), parts.join(":"));
    checkpoint.read(name, SliceSpec::parse(spec.as_bytes())?.as_ref())
}

fn records(scratch: &Scratch) -> Result<()> {
    let read_all = |(name, compression)| -> Result<()> {
        let open = |offset| Stream::open(&scratch.at(&format!("in/{name}")), compression, offset);
        let (mut lines, mut records, mut bytes) = (open(3)?, open(0)?, Vec::new());
        while lines.read_line(&mut bytes) == Ok(true) {}
        while records.read_record(&mut bytes)? {}
        Ok(())
    };
    COMPRESSIONS.map(read_all).into_iter().collect()
}

fn seeds() -> Vec<Vec<u8>> {
    let models = ["functions", "tagged", "text"]
        .map(|name| Folder::of_repository(&format!("capi-tests/models/{name}")));
    let fixtures = Folder::of_repository("src/files/checkpoint/fixtures");
    let renamed = |prefix: &str| {
        let mut folder = Folder::default();
        folder
            .files
            .extend(fixtures.files.iter().filter_map(|(name, file)| {
                Some((format!("it{}", name.strip_prefix(prefix)?), file.clone()))
            }));
        folder
    };
    let mut folders = Vec::from(models.map(|model| (0, model.with_open_tables(true))));
    for checkpoint in [renamed("types"), renamed("sliced"), made_by(first_format)] {
        for as_entries in [true, true, false] {
            folders.push((1, checkpoint.clone().with_open_tables(as_entries)));
        }
        folders.push((1, checkpoint));
    }
    folders.push((2, made_by(record_files)));
    let seed = |(choice, folder): (u8, Folder)| {
        let seed = [vec![choice], folder.encode_to_vec()].concat();
        // A model may run out of patience on a busy machine.
        let is_late = |error: Error| error.code() == Code::DeadlineExceeded;
        let outcome = run(&seed).unwrap();
        assert!(outcome.clone().err().is_none_or(is_late), "{outcome:?}");
        seed
    };
    folders.into_iter().map(seed).collect()
}

fn made_by(write: fn(&Scratch) -> Result<()>) -> Folder {
    let scratch = Scratch::default();
    write(&scratch).unwrap();
    Folder::read(scratch.name().as_bytes())
}

fn first_format(scratch: &Scratch) -> Result<()> {
    let (half, text) = (
        Tensor::from_slice(&[2, 2], &[1f32, 2., 3., 4.])?,
        Tensor::string("mill")?,
    );
    let tensors = [
        Saved::new(b"grid", SliceSpec::parse(b"2 4 -:0,2")?, &half)?,
        Saved::new(b"grid", SliceSpec::parse(b"2 4 -:2,2")?, &half)?,
        Saved::new(b"text", None, &text)?,
    ];
    Checkpoint::write_v1(&scratch.at("it"), &tensors)
}

fn record_files(scratch: &Scratch) -> Result<()> {
    for (name, compression) in COMPRESSIONS {
        let mut writer = RecordWriter::create(&scratch.at(name), compression)?;
        [&b"mill\r\nrace\n"[..], b"", &[7; 300]]
            .iter()
            .try_for_each(|record| writer.write(record))?;
        writer.finish()?;
    }
    Ok(())
}
