//! The formats that ops decode from a string.

use millrace_graph::AttrValue;
use millrace_proto::tensor_header;
use millrace_tensor::{DType, PartialShape, Result, TString, Tensor};

use super::{Parser, call, choose, near, run_one_of, seeds_of, strings};
use crate::{Target, recorded};

pub(super) const TARGET: Target = Target {
    name: "decoders",
    run: |input| run_one_of(PARSERS, input),
    seeds: || seeds_of(PARSERS),
    cases: 3000,
};

const PARSERS: &[Parser] = &[
    Parser {
        parse: jpeg,
        examples: || near("Jpeg"),
    },
    Parser {
        parse: cropped_jpeg,
        examples: || near("Jpeg"),
    },
    Parser {
        parse: png,
        examples: || near("DecodePng"),
    },
    Parser {
        parse: |_, file| plainly("DecodeGif", &[], file),
        examples: || near("DecodeGif"),
    },
    Parser {
        parse: bmp,
        examples: || near("DecodeBmp"),
    },
    Parser {
        parse: any_image,
        examples: || near("DecodeImage"),
    },
    Parser {
        parse: wav,
        examples: || near("DecodeWav"),
    },
    Parser {
        parse: compressed,
        examples: || near("DecodeCompressed"),
    },
    Parser {
        parse: csv,
        examples: || near("DecodeCSV"),
    },
    Parser {
        parse: example,
        examples: || near("ParseExample"),
    },
    Parser {
        parse: sequence_example,
        examples: || near("SequenceExample"),
    },
    Parser {
        parse: tensor,
        examples: tensors,
    },
    Parser {
        parse: unicode,
        examples: || near("Unicode"),
    },
    Parser {
        parse: summary,
        examples: summaries,
    },
];

const TYPES: [DType; 3] = [DType::I64, DType::F32, DType::String];

fn plainly(op: &str, attrs: &[(&str, AttrValue)], contents: &[u8]) -> Result<()> {
    call(op, attrs, &[&[Tensor::string(contents)?]]).map(drop)
}

fn jpeg_attrs(mut options: u8) -> [(&'static str, AttrValue); 5] {
    let options = &mut options;
    [
        ("channels", choose(options, &[0i64, 1, 3]).into()),
        ("ratio", choose(options, &[1i64, 2, 4, 8]).into()),
        ("fancy_upscaling", choose(options, &[true, false]).into()),
        (
            "try_recover_truncated",
            choose(options, &[false, true]).into(),
        ),
        (
            "dct_method",
            choose(options, &["", "INTEGER_ACCURATE"]).into(),
        ),
    ]
}

fn jpeg(options: u8, file: &[u8]) -> Result<()> {
    _ = plainly("ExtractJpegShape", &[], file);
    plainly("DecodeJpeg", &jpeg_attrs(options), file)
}

fn cropped_jpeg(options: u8, file: &[u8]) -> Result<()> {
    let window = Tensor::from_slice(&[4], &[1, 2, 5, 3])?;
    let arguments: [&[_]; 2] = [&[Tensor::string(file)?], &[window]];
    call("DecodeAndCropJpeg", &jpeg_attrs(options), &arguments).map(drop)
}

fn png(mut options: u8, file: &[u8]) -> Result<()> {
    let attrs = [
        ("channels", choose(&mut options, &[0i64, 1, 3, 4]).into()),
        (
            "dtype",
            choose(&mut options, &[DType::U8, DType::U16]).into(),
        ),
    ];
    plainly("DecodePng", &attrs, file)
}

fn bmp(mut options: u8, file: &[u8]) -> Result<()> {
    let channels = choose(&mut options, &[0i64, 1, 3, 4]);
    plainly("DecodeBmp", &[("channels", channels.into())], file)
}

fn any_image(mut options: u8, file: &[u8]) -> Result<()> {
    let options = &mut options;
    let attrs = [
        ("channels", choose(options, &[0i64, 1, 3, 4]).into()),
        (
            "dtype",
            choose(options, &[DType::U8, DType::U16, DType::F32]).into(),
        ),
        ("expand_animations", choose(options, &[true, false]).into()),
    ];
    plainly("DecodeImage", &attrs, file)
}

fn wav(mut options: u8, file: &[u8]) -> Result<()> {
    let attrs = ["desired_channels", "desired_samples"]
        .map(|name| (name, choose(&mut options, &[-1i64, 1, 3]).into()));
    plainly("DecodeWav", &attrs, file)
}

fn compressed(_: u8, packed: &[u8]) -> Result<()> {
    let unpack = |kind: &str| {
        plainly(
            "DecodeCompressed",
            &[("compression_type", kind.into())],
            packed,
        )
    };
    unpack("ZLIB").or(unpack("GZIP")).or(unpack("ZSTD"))
}

fn csv(mut options: u8, line: &[u8]) -> Result<()> {
    let options = &mut options;
    let attrs = [("use_quote_delim", choose(options, &[true, false]).into())];
    let first = choose(
        options,
        &[
            DType::String,
            DType::I32,
            DType::I64,
            DType::F32,
            DType::F64,
        ],
    );
    let commas = line.iter().filter(|&&byte| byte == b',').count();
    let mut defaults = vec![Tensor::zeros(first, &[choose(options, &[1, 0])])?];
    let others = commas.saturating_sub(choose(options, &[0, 1])).min(32);
    defaults.resize(1 + others, Tensor::zeros(DType::String, &[1])?);
    call("DecodeCSV", &attrs, &[&[strings(&[line])?], &defaults]).map(drop)
}

/// What may be the key of a feature: the text after a tag of field 1 and a short length.
fn keys(example: &[u8]) -> Vec<&[u8]> {
    let key = |at: usize| match &example[at..] {
        [0x0a, len @ 1..=16, rest @ ..] => {
            (rest.get(..usize::from(*len))).filter(|key| key.iter().all(u8::is_ascii_graphic))
        }
        _ => None,
    };
    let mut keys: Vec<_> = (0..example.len()).filter_map(key).collect();
    keys.push(b"absent");
    keys
}

/// A request for one feature of an example, as a dense, a sparse or a ragged tensor.
struct Wanted {
    /// For the three forms, in the order of the ops' arguments: sparse, dense, ragged.
    keys: [Tensor; 3],
    types: [Vec<DType>; 3],
    splits: Vec<DType>,
    defaults: Vec<Tensor>,
    shapes: Vec<PartialShape>,
}

impl Wanted {
    fn new(options: &mut u8, key: &[u8], may_vary: bool) -> Result<Self> {
        let (form, dtype) = (choose(options, &[0, 1, 2]), choose(options, &TYPES));
        let count = |of: usize| usize::from(form == of);
        let size = choose(options, &[Some(1), Some(2), (!may_vary).then_some(3)]);
        let keys = |of| strings(&[key][..count(of)]);
        Ok(Self {
            keys: [keys(0)?, keys(1)?, keys(2)?],
            types: [0, 1, 2].map(|of| vec![dtype; count(of)]),
            splits: vec![DType::I32; count(2)],
            defaults: vec![Tensor::zeros(dtype, size.as_slice())?; count(1)],
            shapes: vec![PartialShape::new([size]); count(1)],
        })
    }
}

fn example(mut options: u8, example: &[u8]) -> Result<()> {
    let keys = keys(example);
    let key = keys[choose(&mut options, &[0, 1, 2, 3, 4, 5]) % keys.len()];
    let wanted = Wanted::new(&mut options, key, true)?;
    let ([sparse, dense, ragged], [sparse_types, _, ragged_types]) = (wanted.keys, wanted.types);
    let attrs = [
        ("num_sparse", (sparse_types.len() as i64).into()),
        ("sparse_types", sparse_types.into()),
        ("ragged_value_types", ragged_types.into()),
        ("ragged_split_types", wanted.splits.into()),
        ("dense_shapes", wanted.shapes.into()),
    ];
    let (batch, names) = ([strings(&[example, b"", example])?], [strings(&[])?]);
    let arguments = [
        &batch[..],
        &names,
        &[sparse],
        &[dense],
        &[ragged],
        &wanted.defaults,
    ];
    call("ParseExampleV2", &attrs, &arguments).map(drop)
}

fn sequence_example(mut options: u8, example: &[u8]) -> Result<()> {
    let keys = keys(example);
    let key = keys[choose(&mut options, &[0, 1, 2, 3, 4, 5, 6, 7, 8]) % keys.len()];
    let wanted = Wanted::new(&mut options, key, false)?;
    let ([sparse, dense, ragged], [sparse_types, dense_types, ragged_types]) =
        (wanted.keys, wanted.types);
    let may_lack = [Tensor::zeros(DType::Bool, &[dense_types.len()])?];
    let attrs = [
        ("Nfeature_list_sparse", (sparse_types.len() as i64).into()),
        ("Nfeature_list_dense", (dense_types.len() as i64).into()),
        ("feature_list_sparse_types", sparse_types.into()),
        ("feature_list_dense_types", dense_types.into()),
        ("feature_list_ragged_value_types", ragged_types.into()),
        ("feature_list_ragged_split_types", wanted.splits.into()),
        ("feature_list_dense_shapes", wanted.shapes.into()),
    ];
    let (batch, none) = ([strings(&[example, example])?], [strings(&[])?]);
    let arguments = [
        &batch[..],
        &none,
        &none,
        &none,
        &none,
        &[sparse],
        &[dense],
        &[ragged],
        &may_lack,
        &[],
    ];
    call("ParseSequenceExampleV2", &attrs, &arguments).map(drop)
}

fn tensor(_: u8, encoded: &[u8]) -> Result<()> {
    let (dtype, _) = tensor_header(encoded.to_vec().into())?;
    plainly("ParseTensor", &[("out_type", dtype.into())], encoded)
}

fn tensors() -> Vec<Vec<u8>> {
    let runs = recorded::ALL.iter().flat_map(|scenario| &scenario.runs);
    let feeds = runs.flat_map(|run| run.feeds.values());
    feeds.map(|feed| feed.to_vec()).collect()
}

fn unicode(mut options: u8, text: &[u8]) -> Result<()> {
    let options = &mut options;
    let encodings = [
        "UTF-8",
        "UTF-16-BE",
        "UTF-16",
        "UTF-32-BE",
        "Shift_JIS",
        "ISO-8859-1",
    ];
    let attrs = [
        ("input_encoding", choose(options, &encodings).into()),
        (
            "errors",
            choose(options, &["replace", "ignore", "strict"]).into(),
        ),
        (
            "replace_control_characters",
            choose(options, &[false, true]).into(),
        ),
        (
            "output_encoding",
            choose(options, &["UTF-8", "UTF-16-BE", "UTF-32-BE"]).into(),
        ),
    ];
    _ = plainly("DecodeBase64", &[], text);
    plainly("UnicodeTranscode", &attrs, text).and(plainly(
        "UnicodeDecodeWithOffsets",
        &attrs[..3],
        text,
    ))
}

fn summary(_: u8, summary: &[u8]) -> Result<()> {
    plainly("MergeSummary", &[], summary)
}

fn summaries() -> Vec<Vec<u8>> {
    let made_by = |op| -> Result<_> {
        let arguments: [&[_]; 2] = [&[Tensor::string("tag")?], &[Tensor::scalar(0.5f32)?]];
        let summary = call(op, &[], &arguments)?.remove(0);
        Ok(summary.item::<TString>(op)?.as_bytes().to_vec())
    };
    ["ScalarSummary", "HistogramSummary"]
        .map(made_by)
        .map(Result::unwrap)
        .into()
}
