//! Cut and bit-flipped copies of SavedModels and checkpoints.

use std::fmt::Debug;

use millrace_files::{Checkpoint, Saved, write};
use millrace_fuzz::{Answers, Folder, Model, Scratch, checkpoint_contents, sandbox};
use millrace_tensor::{Code, Result, Tensor};

use crate::watch::Watch;
use crate::{random, scaled};

/// Everything that the files in a folder give.
type Reader = fn(&Scratch) -> Result<Answers>;

#[derive(Clone, Copy, Debug)]
enum Damage {
    CutTo(usize),
    FlipBit(usize),
}

impl Damage {
    fn apply(self, file: &[u8]) -> Vec<u8> {
        let mut file = file.to_vec();
        match self {
            Self::CutTo(len) => file.truncate(len),
            Self::FlipBit(bit) => file[bit / 8] ^= 1 << (bit % 8),
        }
        file
    }
}

fn model(scratch: &Scratch) -> Result<Answers> {
    let mut options = scratch.options();
    // A flipped bit may make a loop endless.
    options.config.operation_timeout_in_ms = 10_000;
    Model::load(scratch.name().as_bytes(), &options)?.answers()
}

/// Whether an outcome is right for this damage, which may be in a part of a shard that nothing reads.
fn judge(
    name: &str,
    damage: Damage,
    is_unread: bool,
    got: Result<Answers>,
    sound: &Answers,
) -> Result<(), String> {
    let outcome = got
        .as_ref()
        .map(|got| got == sound)
        .map_err(|error| error.code());
    let is_right = match (outcome, damage) {
        // The graph has no checksum, so it may have become another.
        _ if name == "saved_model.pb" => true,
        (Ok(is_same), _) => is_same && (is_unread || name.ends_with(".index")),
        // A shard that ends early has TensorFlow's code.
        (Err(code), Damage::CutTo(_)) if name.contains(".data-") => code == Code::OutOfRange,
        (Err(code), _) => code == Code::DataLoss,
    };
    let outcome = got.map(|got| {
        if got == *sound {
            "the same"
        } else {
            "a wrong answer"
        }
    });
    is_right
        .then_some(())
        .ok_or_else(|| format!("{name}, {damage:?}: {outcome:?}"))
}

/// Reads `copies` damaged copies, and describes those that went wrong.
fn sweep(folder: &Folder, read: Reader, copies: usize) -> Vec<String> {
    sandbox();
    let (scratch, mut watch, mut random) = (Scratch::default(), Watch::new("damage"), random());
    folder.write(scratch.name().as_bytes());
    let sound = read(&scratch).unwrap();
    let is_read = |name: &str| {
        name.contains(".data-") || name.ends_with(".index") || name == "saved_model.pb"
    };
    let files: Vec<_> = folder
        .files
        .iter()
        .filter(|(name, _)| is_read(name))
        .collect();
    let mut faults = Vec::new();
    for (name, file) in files.into_iter().cycle().take(copies) {
        let damage = match random.below(4) {
            0 => Damage::CutTo(random.below(file.len())),
            _ => Damage::FlipBit(random.below(8 * file.len())),
        };
        let at = match damage {
            Damage::CutTo(len) => len,
            Damage::FlipBit(bit) => bit / 8,
        };
        write(scratch.at(name), &damage.apply(file)).unwrap();
        let got = watch.run(format!("{name}, {damage:?}").as_bytes(), || read(&scratch));
        let is_unread = at >= weights_len(&scratch, name, file);
        let verdict = got.map_err(|panic| format!("{name}, {damage:?}: {panic}"));
        faults.extend(
            verdict
                .and_then(|got| judge(name, damage, is_unread, got, &sound))
                .err(),
        );
        write(scratch.at(name), file).unwrap();
    }
    faults
}

/// A model's shard may end with Python's graph of objects, which is no weight and is not restored.
fn weights_len(scratch: &Scratch, name: &str, shard: &[u8]) -> usize {
    let of_weights = |checkpoint: Checkpoint| {
        let described = checkpoint
            .names()
            .into_iter()
            .flat_map(|name| checkpoint.describe(name));
        let sizes =
            described.map(|(dtype, shape)| dtype.size().map(|size| size * shape.elements()));
        let sizes: Vec<_> = sizes.collect();
        sizes.contains(&None).then(|| sizes.iter().flatten().sum())
    };
    let is_models = name.starts_with("variables/variables.data-");
    let checkpoint =
        is_models.then(|| Checkpoint::open(scratch.at("variables/variables")).unwrap());
    checkpoint.and_then(of_weights).unwrap_or(shard.len())
}

fn assert_none(faults: Vec<impl Debug>) {
    assert!(
        faults.is_empty(),
        "{} copies went wrong: {:#?}",
        faults.len(),
        &faults[..faults.len().min(10)]
    );
}

fn fixture(name: &str) -> Folder {
    let mut folder = Folder::of_repository("src/files/checkpoint/fixtures");
    folder.files.retain(|file, _| file.starts_with(name));
    folder
}

#[test]
fn a_damaged_checkpoint_is_refused_or_unchanged() {
    assert_none(sweep(
        &fixture("types"),
        |at| checkpoint_contents(&at.at("types")),
        scaled(1000),
    ));
    assert_none(sweep(
        &Folder::of_repository("capi-tests/models/tagged/variables"),
        |at| checkpoint_contents(&at.at("variables")),
        scaled(1000),
    ));
}

#[test]
fn a_damaged_model_never_gives_other_weights() {
    for name in [
        "capi-tests/models/functions",
        "capi-tests/models/tagged",
        "c-examples/digits-model",
    ] {
        assert_none(sweep(&Folder::of_repository(name), model, scaled(30)));
    }
}

#[test]
fn a_reader_without_checksums_is_found_out() {
    let scratch = Scratch::default();
    let weights = Tensor::from_slice(&[2], &[1f32, 2.]).unwrap();
    Checkpoint::write(
        &scratch.at("it"),
        &[Saved::new(b"w", None, &weights).unwrap()],
    )
    .unwrap();
    let careless: Reader = |at| {
        let shard = millrace_files::read(at.at("it.data-00000-of-00001"))?;
        Ok([("w".into(), shard)].into())
    };
    let faults = sweep(&Folder::read(scratch.name().as_bytes()), careless, 20);
    assert_eq!(faults.len(), 10, "{faults:?}");
    assert!(faults.iter().all(|fault| fault.contains("a wrong answer")));
}

/// A field that holds a message or a string.
fn field(number: u32, value: impl AsRef<[u8]>) -> Vec<u8> {
    let mut field = Vec::new();
    prost::encoding::bytes::encode(number, &value.as_ref().to_vec(), &mut field);
    field
}

/// Loads a model whose one node has these further fields.
fn load_node(fields: &[u8]) -> Result<()> {
    let node = [&field(1, "a")[..], &field(2, "NoOp"), fields].concat();
    let meta_graph = [field(1, field(4, "serve")), field(2, field(1, node))].concat();
    let scratch = Scratch::default();
    write(scratch.at("saved_model.pb"), &field(2, meta_graph))?;
    Model::load(scratch.name().as_bytes(), &scratch.options()).map(drop)
}

#[test]
fn messages_nest_only_so_deep() {
    let groups = |depth| [b"\xa3\x01".repeat(depth), b"\xa4\x01".repeat(depth)].concat();
    let entry = |value| [field(1, "f"), field(2, value)].concat();
    let functions = |depth| {
        field(
            5,
            (0..depth).fold(entry(Vec::new()), |inner, _| {
                entry(field(10, field(2, inner)))
            }),
        )
    };
    load_node(&groups(90)).unwrap();
    load_node(&functions(16)).unwrap();
    for (fields, code, cause) in [
        (groups(100_000), Code::DataLoss, "recursion limit"),
        (functions(17), Code::InvalidArgument, "16"),
        (functions(3000), Code::InvalidArgument, "16"),
    ] {
        let error = load_node(&fields).unwrap_err();
        assert!(
            error.code() == code && error.message().contains(cause),
            "{error:?}"
        );
    }
}
