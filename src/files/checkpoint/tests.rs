//! Tests on checkpoints that TensorFlow wrote; `fixtures/make.py` shows what they hold.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use millrace_proto::{BundleEntryProto, BundleHeaderProto, Message};
use millrace_tensor::{Bool, Complex32, Complex64, Element, TString, bf16, f16};
use tempfile::TempDir;

use super::*;
use crate::checksum::Checksum;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/checkpoint/fixtures");

fn fixture(name: &str) -> Checkpoint {
    Checkpoint::open(format!("{FIXTURES}/{name}")).unwrap()
}

fn read(checkpoint: &Checkpoint, name: &str, spec: &str) -> Result<Tensor> {
    checkpoint.read(name.as_bytes(), SliceSpec::parse(spec.as_bytes())?.as_ref())
}

fn strings(tensor: &Tensor) -> Vec<&[u8]> {
    tensor
        .values()
        .unwrap()
        .iter()
        .map(TString::as_bytes)
        .collect()
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, code: Code, fragment: &str) {
    let error = result.err().expect("an error");
    assert!(
        error.code() == code && error.message().contains(fragment),
        "{error:?}"
    );
}

#[test]
fn reads_every_type() {
    fn counts<T: Element + PartialEq>(name: &str, convert: fn(u8) -> T) {
        let tensor = read(&fixture("types"), name, "").unwrap();
        assert_eq!(**tensor.shape(), [2, 3]);
        assert!(
            tensor.values::<T>().unwrap() == [0, 1, 2, 3, 4, 5].map(convert),
            "{name}"
        );
    }
    counts("float16", f16::from);
    counts("bfloat16", bf16::from);
    counts("float32", f32::from);
    counts("float64", f64::from);
    counts("complex64", |n| Complex32::from(f32::from(n)));
    counts("complex128", |n| Complex64::from(f64::from(n)));
    counts("bool", |n| Bool::from(n != 0));
    counts("int8", u8::cast_signed);
    counts("int16", i16::from);
    counts("int32", i32::from);
    counts("int64", i64::from);
    counts("uint8", u8::from);
    counts("uint16", u16::from);
    counts("uint32", u32::from);
    counts("uint64", u64::from);

    let types = fixture("types");
    let get = |name| read(&types, name, "").unwrap();
    assert_eq!(get("qint8").dtype(), DType::QI8);
    assert_eq!(get("qint8").bytes().unwrap(), [0, 1, 2, 3, 4, 5]);
    assert_eq!(
        strings(&get("string")),
        [&b""[..], b"a\0b", &b"long".repeat(50)]
    );
    assert_eq!(get("scalar").values::<f32>().unwrap(), [2.5]);
    assert_eq!(**get("empty").shape(), [0, 3]);
    assert_fails(read(&types, "absent", ""), Code::NotFound, "absent");
    assert_fails(read(&types, "", ""), Code::NotFound, "types");
    assert_fails(Checkpoint::open("no/such"), Code::NotFound, "no/such.index");
}

#[test]
fn reads_any_slice_however_the_tensor_was_cut() {
    let sliced = fixture("sliced");
    let ranges =
        |size: i32| (0..size).flat_map(move |start| (start..=size).map(move |end| start..end));
    for name in ["grid", "whole"] {
        for (rows, columns) in ranges(4).flat_map(|r| ranges(6).map(move |c| (r.clone(), c))) {
            let spec = format!(
                "4 6 {},{}:{},{}",
                rows.start,
                rows.len(),
                columns.start,
                columns.len()
            );
            let tensor = read(&sliced, name, &spec).unwrap();
            assert_eq!(**tensor.shape(), [rows.len(), columns.len()]);
            let expected: Vec<_> = rows
                .flat_map(|r| columns.clone().map(move |c| r * 6 + c))
                .collect();
            assert_eq!(tensor.values::<i32>().unwrap(), expected, "{name} {spec}");
        }
    }
    let long = read(&sliced, "long", "").unwrap();
    assert_eq!(long.values::<i16>().unwrap(), Vec::from_iter(0..300));
    assert_eq!(
        strings(&read(&sliced, "words", "3 0,2").unwrap()),
        [b"one", b"two"]
    );
    assert_eq!(
        read(&sliced, "gappy", "4 1,1")
            .unwrap()
            .values::<f32>()
            .unwrap(),
        [1.0]
    );
    assert_fails(
        read(&sliced, "gappy", "4 -"),
        Code::InvalidArgument,
        "do not cover",
    );
    assert_fails(
        read(&sliced, "grid", "4 7 -:-"),
        Code::InvalidArgument,
        "[4,6]",
    );
    for spec in [
        "4",
        "4 6 -",
        "4 6 3,2:-",
        "4 6 -1,2:-",
        "4 x -:-",
        "4 6 1:-",
    ] {
        assert_fails(read(&sliced, "grid", spec), Code::InvalidArgument, "");
    }
}

/// A copy of the fixtures, to damage.
struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        for entry in fs::read_dir(FIXTURES).unwrap().map(Result::unwrap) {
            fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
        }
        Self(folder)
    }

    fn name(&self, file: &str) -> Vec<u8> {
        self.0
            .path()
            .join(file)
            .into_os_string()
            .into_encoded_bytes()
    }

    fn write(&self, file: &str, bytes: &[u8]) {
        fs::write(self.0.path().join(file), bytes).unwrap();
    }

    fn open(&self, name: &str) -> Result<Checkpoint> {
        Checkpoint::open(self.0.path().join(name).to_str().unwrap())
    }

    /// Every element of the checkpoint `sliced`, as text.
    fn contents(&self) -> Result<String> {
        let checkpoint = self.open("sliced")?;
        let mut text = format!("{:?}", strings(&read(&checkpoint, "words", "")?));
        for (name, spec) in [
            ("grid", ""),
            ("long", ""),
            ("whole", ""),
            ("gappy", "4 0,2"),
        ] {
            text += &format!("{:?}", read(&checkpoint, name, spec)?.bytes()?);
        }
        Ok(text)
    }

    /// Writes a checkpoint of two blocks, with right checksums around whatever it is given.
    fn craft(
        &self,
        header: &BundleHeaderProto,
        entry: &BundleEntryProto,
        data: &[u8],
    ) -> Result<Tensor> {
        fn append_block(file: &mut Vec<u8>, entries: &[(&str, Vec<u8>)]) -> Vec<u8> {
            let start = file.len();
            for (key, value) in entries {
                file.extend([0, key.len() as u8, value.len() as u8]);
                file.extend([key.as_bytes(), value].concat());
            }
            file.extend([0, 0, 0, 0, 1, 0, 0, 0]);
            let place = vec![start as u8, (file.len() - start) as u8];
            file.push(0);
            file.extend(Checksum::of(&file[start..]).masked().to_le_bytes());
            place
        }
        let mut index = Vec::new();
        let first = append_block(&mut index, &[("", header.encode_to_vec())]);
        let second = append_block(&mut index, &[("x", entry.encode_to_vec())]);
        let mut footer = append_block(&mut index, &[("a", first), ("y", second)]).repeat(2);
        footer.resize(40, 0);
        footer.extend(original("types.index").last_chunk::<8>().unwrap());
        self.write("crafted.index", &[index, footer].concat());
        self.write("crafted.data-00000-of-00001", data);
        read(&self.open("crafted")?, "x", "")
    }
}

fn original(file: &str) -> Vec<u8> {
    fs::read(Path::new(FIXTURES).join(file)).unwrap()
}

#[test]
fn every_cut_and_flipped_bit_is_noticed() {
    let scratch = Scratch::new();
    let intact = scratch.contents().unwrap();
    for (file, cut_code) in [
        ("sliced.index", Code::DataLoss),
        ("sliced.data-00000-of-00002", Code::OutOfRange),
        ("sliced.data-00001-of-00002", Code::OutOfRange),
    ] {
        let bytes = original(file);
        for at in 0..bytes.len() {
            scratch.write(file, &bytes[..at]);
            assert_fails(scratch.contents(), cut_code, file);
            let mut flipped = bytes.clone();
            flipped[at] ^= 1 << (at % 8);
            scratch.write(file, &flipped);
            match scratch.contents() {
                // The index has padding, and an empty block that nothing reads.
                Ok(contents) => assert!(file.ends_with("index") && contents == intact),
                damaged => assert_fails(damaged, Code::DataLoss, file),
            }
        }
        scratch.write(file, &bytes);
    }
}

#[test]
fn the_index_is_not_trusted() {
    let scratch = Scratch::new();
    // Long enough to be read in several pieces.
    let data: Vec<u8> = (0..700_001u32).map(|n| (n % 251) as u8).collect();
    let vector = |len: i64| {
        let mut shape = millrace_proto::TensorShapeProto::default();
        shape.dim.push(Default::default());
        shape.dim[0].size = len;
        BundleEntryProto {
            dtype: DType::U8.number(),
            shape: Some(shape),
            size: len,
            crc32c: Checksum::of(&data).masked(),
            ..Default::default()
        }
    };
    let good = || vector(data.len() as i64);
    let header = BundleHeaderProto {
        num_shards: 1,
        ..Default::default()
    };
    assert!(
        scratch
            .craft(&header, &good(), &data)
            .unwrap()
            .bytes()
            .unwrap()
            == data
    );

    for (entry, code, fragment) in [
        (vector(1 << 60), Code::OutOfRange, "ends after"),
        (vector(-1), Code::DataLoss, "-1"),
        (
            BundleEntryProto {
                size: 1,
                ..vector(1 << 60)
            },
            Code::DataLoss,
            "1 bytes",
        ),
        (
            BundleEntryProto {
                size: 1,
                dtype: 7,
                ..vector(1 << 50)
            },
            Code::DataLoss,
            "1 bytes",
        ),
        (
            BundleEntryProto {
                offset: -1,
                ..good()
            },
            Code::DataLoss,
            "negative",
        ),
        (
            BundleEntryProto {
                shard_id: 1,
                ..good()
            },
            Code::DataLoss,
            "shard 1",
        ),
        (
            BundleEntryProto {
                dtype: 99,
                ..good()
            },
            Code::DataLoss,
            "99",
        ),
        (
            BundleEntryProto {
                dtype: 21,
                ..good()
            },
            Code::Unimplemented,
            "variant",
        ),
    ] {
        assert_fails(scratch.craft(&header, &entry, &data), code, fragment);
    }
    let big_endian = BundleHeaderProto {
        endianness: 1,
        ..header.clone()
    };
    assert_fails(
        scratch.craft(&big_endian, &good(), &data),
        Code::Unimplemented,
        "endian",
    );
    let version = Some(VersionDef {
        producer: 3,
        min_consumer: 2,
        bad_consumers: vec![],
    });
    let newer = BundleHeaderProto { version, ..header };
    assert_fails(
        scratch.craft(&newer, &good(), &data),
        Code::InvalidArgument,
        "version 3",
    );
}

fn whole<'a>(name: &'a str, tensor: &'a Tensor) -> Saved<'a> {
    Saved::new(name.as_bytes(), None, tensor).unwrap()
}

#[test]
fn writes_the_entries_and_the_shard_that_tensorflow_does() -> Result<()> {
    let (scratch, types) = (Scratch::new(), fixture("types"));
    let theirs = Bundle::open(&scratch.name("types"))?.index;
    let mut names = types.names();
    names.sort_by_key(|name| {
        decode::<BundleEntryProto>(theirs.get(name).unwrap())
            .unwrap()
            .offset
    });
    let tensors: Vec<_> = names
        .iter()
        .map(|name| types.read(name, None).unwrap())
        .collect();
    let saved = names
        .iter()
        .zip(&tensors)
        .map(|(name, tensor)| Saved::new(name, None, tensor));
    Checkpoint::write(&scratch.name("copy"), &saved.collect::<Result<Vec<_>>>()?)?;

    let ours = Bundle::open(&scratch.name("copy"))?.index;
    assert_eq!(
        BTreeMap::from_iter(ours.entries()),
        BTreeMap::from_iter(theirs.entries())
    );
    let shard = |prefix| crate::read(bundle::shard_name(&scratch.name(prefix), 0, 1));
    assert_eq!(shard("copy")?, shard("types")?);
    Ok(())
}

#[test]
fn an_index_may_take_several_blocks() -> Result<()> {
    let (scratch, value) = (Scratch::new(), Tensor::scalar(7)?);
    let names: Vec<_> = (0..600).map(|n| format!("{n:04}").repeat(250)).collect();
    let saved: Vec<_> = names.iter().map(|name| whole(name, &value)).collect();
    Checkpoint::write(&scratch.name("wide"), &saved)?;
    Checkpoint::write_v1(&scratch.name("old"), &saved)?;
    for checkpoint in [scratch.open("wide")?, scratch.open("old")?] {
        assert!(
            checkpoint
                .names()
                .into_iter()
                .eq(names.iter().map(String::as_bytes))
        );
        assert_eq!(read(&checkpoint, &names[599], "")?.item("it"), Ok(&7));
    }
    Ok(())
}

#[test]
fn a_failed_write_or_merge_changes_no_file() -> Result<()> {
    let (scratch, value) = (Scratch::new(), Tensor::scalar(7)?);
    Checkpoint::write(&scratch.name("other"), &[whole("whole", &value)])?;
    let state = || {
        (
            fs::read_dir(&scratch.0).unwrap().count(),
            scratch.contents(),
        )
    };
    let before = state();

    let twice = [whole("grid", &value), whole("grid", &value)];
    let (sliced, other) = (scratch.name("sliced"), scratch.name("other"));
    assert_fails(
        Checkpoint::write(&sliced, &twice),
        Code::InvalidArgument,
        "twice",
    );
    let options = MergeOptions {
        skip_missing: false,
        remove_folders: true,
    };
    for parts in [[&*sliced, &*other], [&*sliced, &*sliced]] {
        let merged = Checkpoint::merge(&parts, &scratch.name("merged"), options);
        assert_fails(merged, Code::InvalidArgument, "twice");
    }
    assert_eq!(state(), before);
    Ok(())
}

#[test]
fn a_damaged_v1_file_is_never_read_wrongly() -> Result<()> {
    let (scratch, values) = (Scratch::new(), [1.5f32, 2.5]);
    Checkpoint::write_v1(
        &scratch.name("old"),
        &[whole("x", &Tensor::from_slice(&[2], &values)?)],
    )?;
    let sound = crate::read(scratch.name("old"))?;
    for position in 0..sound.len() {
        let mut damaged = sound.clone();
        damaged[position] ^= 0x11;
        scratch.write("old", &damaged);
        match scratch.open("old").and_then(|old| read(&old, "x", "")) {
            Ok(tensor) => assert_eq!(tensor.values::<f32>()?, values),
            Err(error) => assert_eq!(error.code(), Code::DataLoss, "{error}"),
        }
    }
    Ok(())
}
