//! What kind of thing a path names, and what to do if it is not a model that Millrace reads.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use millrace_files::Checkpoint;
use millrace_proto::{
    Bytes, GraphDef, MetaGraphDef, SavedModel, decode, decode_or_default, from_text,
};
use millrace_tensor::Code;

const MODEL_FILES: [&str; 2] = ["saved_model.pb", "saved_model.pbtxt"];

pub enum Found {
    SavedModel {
        folder: Vec<u8>,
        metas: Vec<MetaGraphDef>,
    },
    /// The graph stands in an otherwise empty meta graph.
    GraphDef {
        file: Vec<u8>,
        meta: Box<MetaGraphDef>,
    },
    Checkpoint(Checkpoint),
}

/// A path as the library names it. It is absolute, so that no part of it is taken for a URI's scheme.
pub fn local_name(path: &Path) -> Result<Vec<u8>> {
    Ok(std::path::absolute(path)?
        .into_os_string()
        .into_encoded_bytes())
}

pub fn find(path: &Path) -> Result<Found> {
    identify(path).with_context(|| path.display().to_string())
}

fn identify(path: &Path) -> Result<Found> {
    if path.is_dir() {
        return in_folder(path);
    }
    if path.with_added_extension("index").is_file() {
        return checkpoint(path);
    }
    ensure!(
        path.exists() || !path.to_string_lossy().contains("://"),
        "the command reads only local files. Copy the model to this machine first"
    );
    let mut start = Vec::new();
    (File::open(path).and_then(|file| file.take(64).read_to_end(&mut start)))
        .context("cannot read it. Give a SavedModel's folder, a GraphDef's file or a checkpoint")?;
    let extension = path
        .extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    if let Some(advice) = advice(&extension, &start) {
        bail!(advice);
    }
    if MODEL_FILES.iter().any(|name| path.ends_with(name)) {
        return saved_model(&std::path::absolute(path)?.with_file_name(""));
    }
    if extension == "index" || extension.starts_with("data-") {
        return checkpoint(&path.with_extension(""));
    }
    let file = local_name(path)?;
    match read_graph_def(&file) {
        Ok(encoded) => {
            let graph_def = Some(decode(encoded)?);
            let meta = Box::new(MetaGraphDef {
                graph_def,
                ..Default::default()
            });
            Ok(Found::GraphDef { file, meta })
        }
        // A checkpoint in the oldest format is one file of any name.
        Err(error) => checkpoint(path).map_err(|_| error),
    }
}

/// The encoded `GraphDef` in a file of the binary or the text format.
pub fn read_graph_def(file: &[u8]) -> Result<Bytes> {
    let contents = Bytes::from(millrace_files::read(file)?);
    let has_nodes = |encoded: &Bytes| {
        decode_or_default::<GraphDef>(encoded.clone()).map(|graph| {
            !graph.node.is_empty() && graph.node.iter().all(|node| !node.op.is_empty())
        })
    };
    if has_nodes(&contents)? {
        return Ok(contents);
    }
    match from_text("GraphDef", &contents) {
        Ok(encoded) if has_nodes(&encoded)? => Ok(encoded),
        Err(error) if file.ends_with(b"txt") || error.code() == Code::ResourceExhausted => {
            Err(error.into())
        }
        _ => bail!(
            "it is not a GraphDef or a checkpoint, or it is cut short. For a SavedModel, give the \
             folder that holds saved_model.pb"
        ),
    }
}

fn saved_model(folder: &Path) -> Result<Found> {
    const DAMAGED: &str = "saved_model.pb is cut short or damaged. Copy or export the model again";
    let folder = local_name(folder)?;
    let (_, contents) = millrace_session::read_model(&folder)?;
    if let Some(advice) = advice("", &contents) {
        bail!("saved_model.pb: {advice}");
    }
    let model: SavedModel = decode(contents).context(DAMAGED)?;
    let metas = model.meta_graphs.into_iter().map(decode);
    let metas: Vec<_> = metas.collect::<Result<_, _>>().context(DAMAGED)?;
    ensure!(!metas.is_empty(), DAMAGED);
    Ok(Found::SavedModel { folder, metas })
}

fn checkpoint(prefix: &Path) -> Result<Found> {
    Ok(Found::Checkpoint(Checkpoint::open(local_name(prefix)?)?))
}

fn in_folder(folder: &Path) -> Result<Found> {
    let is_model = |folder: &Path| MODEL_FILES.iter().any(|name| folder.join(name).is_file());
    if is_model(folder) {
        return saved_model(folder);
    }
    let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut entries = entries.collect::<Result<Vec<PathBuf>>>()?;
    entries.sort();
    let has = |path: &Path, kinds: &[&str]| {
        (path.extension()).is_some_and(|its| kinds.iter().any(|kind| its == *kind))
    };
    let kinds = ["index", "pb", "pbtxt", "keras", "h5", "tflite", "onnx"];
    entries.retain(|entry| is_model(entry) || has(entry, &kinds));
    match &entries[..] {
        [only] if has(only, &["index"]) => checkpoint(&only.with_extension("")),
        [] => {
            bail!("the folder holds no saved_model.pb, GraphDef or checkpoint. Give one that does")
        }
        _ => {
            let paths = entries
                .iter()
                .map(|entry| format!("\n  {}", entry.display()));
            bail!(
                "the folder holds no saved_model.pb. Try one of:{}",
                String::from_iter(paths)
            )
        }
    }
}

/// What to do with a file of another format, known by its extension or its first bytes.
fn advice(extension: &str, start: &[u8]) -> Option<&'static str> {
    Some(if start.starts_with(b"version https://git-lfs") {
        "it is only a Git LFS pointer. Fetch the real file with `git lfs pull`"
    } else if matches!(extension, "keras" | "h5" | "hdf5") || start.starts_with(b"\x89HDF") {
        "it is a Keras file, which holds layers and weights but no graph. Export a SavedModel in \
         Python, and give its folder:\n  keras.models.load_model(FILE).export(\"saved_model\")\n\
         If the file has only weights, build the model and call load_weights(FILE) before export"
    } else if extension == "tflite" || start.get(4..8) == Some(b"TFL3") {
        "it is a TensorFlow Lite file. Give the SavedModel that it was converted from, or export \
         one from the original model in Python:\n  tf.saved_model.save(model, \"saved_model\")"
    } else if extension == "onnx" {
        "it is an ONNX file. Export a SavedModel from the original model with \
         tf.saved_model.save(model, \"saved_model\"), or convert this one with a tool such as onnx2tf"
    } else if extension == "meta" {
        "it is the graph of a TensorFlow 1 checkpoint. Give the .index file for the variables. To \
         run it, restore it in Python and export a SavedModel with tf.compat.v1.saved_model.simple_save"
    } else if start.starts_with(b"PK\x03\x04") || start.starts_with(b"\x1f\x8b") {
        "it is an archive. Unpack it, and give the folder that holds saved_model.pb"
    } else {
        return None;
    })
}
