//! Loading a SavedModel folder: choosing a meta graph, restoring variables, running the init op.

use std::collections::BTreeSet;
use std::sync::Arc;

use millrace_exec::Registry;
use millrace_files::{Access, exists, join, name};
use millrace_graph::{Graph, ImportOptions, Output, split_output_name};
use millrace_proto::collection_def::Kind;
use millrace_proto::tensor_info::Encoding;
use millrace_proto::{
    AssetFileDef, Bytes, MetaGraphDef, RunOptions, SavedModel, TensorInfo, decode, from_text,
};
use millrace_tensor::{Code, Result, ResultExt, Tensor, bail, ensure, error};
use parking_lot::RwLock;

use crate::save::Source;
use crate::{Request, Session, SessionOptions};

/// The prefix of the checkpoint within a model's folder.
pub(crate) const CHECKPOINT: &str = "variables/variables";
pub(crate) const INIT_SIGNATURE: &str = "__saved_model_init_op";
/// The collection that names the init op where no signature does.
pub(crate) const MAIN_OP: &str = "saved_model_main_op";

/// A model that is ready to run.
pub struct LoadedModel {
    /// The session, with its variables restored and its tables filled.
    pub session: Session,
    /// The encoded `MetaGraphDef` that the tags chose, which holds the signatures.
    pub meta_graph: Bytes,
}

/// Loads the meta graph that has exactly these `tags` into `graph`, which must be empty, and stays
/// so on failure. Nothing is read from `folder` afterwards, except by the model's own file ops.
pub fn load_saved_model(
    registry: Arc<Registry>,
    graph: Arc<RwLock<Graph>>,
    options: &SessionOptions,
    run_options: Option<&RunOptions>,
    folder: &[u8],
    tags: &[&str],
) -> Result<LoadedModel> {
    let mut destination = graph.write();
    ensure!(destination.nodes().is_empty(), "Graph is non-empty.");
    let mut options = options.clone();
    if options.trust.confinement().is_some() {
        let own = if folder.is_empty() { b"." } else { folder };
        options.trust.folders.allow(own, Access::Read)?;
    }
    // Any of the model's files may be a link.
    let _confined = options.trust.confinement().map(|folders| folders.enter());
    let (file, contents) = read_model(folder)?;
    let in_file = || String::from_utf8_lossy(&file);
    let (encoded, meta) = choose(contents.clone(), tags).within(in_file)?;

    let mut imported = Graph::new(destination.ops().clone());
    let definition = (meta.graph_def.as_ref())
        .ok_or_else(|| error!(DataLoss, "{}: the meta graph holds no graph", in_file()))?;
    imported
        .import_graph_def(definition, &ImportOptions::default())
        .within(in_file)?;
    let mut session = Session::new(registry, Arc::new(RwLock::new(imported)), &options)?;
    session.extend();

    let assets = asset_feeds(&meta, folder).within(in_file)?;
    let variables = join(folder, CHECKPOINT);
    // A model without variables has no checkpoint.
    let has_checkpoint = meta.saver_def.is_some() && exists([&variables[..], b".index"].concat())?;
    if let Some(saver) = meta.saver_def.as_ref().filter(|_| has_checkpoint) {
        let mut feeds = assets.clone();
        feeds.push((
            saver.filename_tensor_name.clone(),
            Tensor::string(&variables)?,
        ));
        run_target(&session, &saver.restore_op_name, &feeds, run_options)?;
    }
    if let Some(init_op) = init_op(&meta).within(in_file)? {
        run_target(&session, init_op, &assets, run_options)?;
    }

    std::mem::swap(&mut *destination, &mut *session.graph.write());
    let source = Source::new(
        folder,
        contents,
        encoded.clone(),
        &destination,
        has_checkpoint,
    );
    drop(destination);
    session.source = Some(Box::new(source));
    session.graph = graph;
    Ok(LoadedModel {
        session,
        meta_graph: encoded,
    })
}

/// The name of the model's file, and its contents in the binary format.
pub fn read_model(folder: &[u8]) -> Result<(Vec<u8>, Bytes)> {
    let file = join(folder, "saved_model.pb");
    if exists(&file)? {
        let contents = millrace_files::read(&file)?;
        return Ok((file, contents.into()));
    }
    let file = join(folder, "saved_model.pbtxt");
    if exists(&file)? {
        let contents = from_text("SavedModel", &millrace_files::read(&file)?).map_err(|error| {
            error
                .with_code(Code::DataLoss)
                .within(String::from_utf8_lossy(&file))
        })?;
        return Ok((file, contents));
    }
    let name = String::from_utf8_lossy(folder);
    bail!(
        NotFound,
        "Could not find SavedModel .pb or .pbtxt at supplied export directory path: {name}"
    )
}

fn choose(file: Bytes, tags: &[&str]) -> Result<(Bytes, MetaGraphDef)> {
    let corrupt = |error: millrace_tensor::Error, code| match error.code() {
        Code::InvalidArgument => error.with_code(code).within("the file is cut or corrupt"),
        _ => error,
    };
    let describe =
        |tags: &BTreeSet<&str>| format!("{{ {} }}", Vec::from_iter(tags.iter().copied()).join(" "));
    let wanted = tags.iter().copied().collect();
    let mut others = Vec::new();
    // The outer message is little but lengths. If it starts well, with its first field's tag, and
    // does not parse, the file ends early, which TensorFlow tells from corruption.
    let outer_code = match file.first() {
        Some(0x08) => Code::OutOfRange,
        _ => Code::DataLoss,
    };
    let model: SavedModel = decode(file).map_err(|error| corrupt(error, outer_code))?;
    for encoded in model.meta_graphs {
        let meta: MetaGraphDef =
            decode(encoded.clone()).map_err(|error| corrupt(error, Code::DataLoss))?;
        let its = meta
            .meta_info_def
            .iter()
            .flat_map(|info| &info.tags)
            .map(String::as_str)
            .collect();
        if its == wanted {
            return Ok((encoded, meta));
        }
        others.push(describe(&its));
    }
    let others = if others.is_empty() {
        "none".into()
    } else {
        others.join(", ")
    };
    let wanted = describe(&wanted);
    bail!(
        NotFound,
        "Could not find meta graph def matching supplied tags: {wanted}. The model has: {others}"
    )
}

/// The assets, from either of the places where they have been listed.
pub(crate) fn asset_defs(meta: &MetaGraphDef) -> Result<Vec<AssetFileDef>> {
    let mut assets = meta.asset_file_def.clone();
    if assets.is_empty()
        && let Some(Kind::AnyList(list)) = collection(meta, "saved_model_assets")
    {
        let decoded = list
            .value
            .iter()
            .map(|any| decode::<AssetFileDef>(any.value.clone()));
        assets = decoded.collect::<Result<_>>()?;
    }
    Ok(assets)
}

/// The name of each asset's tensor, with the path of its file.
fn asset_feeds(meta: &MetaGraphDef, folder: &[u8]) -> Result<Vec<(String, Tensor)>> {
    let feed = |asset: &AssetFileDef| {
        ensure!(
            !name::climbs(asset.filename.as_bytes()),
            "the name of the asset '{}' may not have '..' as a part",
            asset.filename
        );
        let name = (asset.tensor_info.as_ref().and_then(tensor_name)).ok_or_else(|| {
            error!(
                InvalidArgument,
                "the asset {} has no tensor", asset.filename
            )
        })?;
        Ok((
            name.to_owned(),
            Tensor::string(join(join(folder, "assets"), &asset.filename))?,
        ))
    };
    asset_defs(meta)?.iter().map(feed).collect()
}

/// The op that fills tables and the like, under any of the names that it has had.
pub fn init_op(meta: &MetaGraphDef) -> Result<Option<&str>> {
    if let Some(signature) = meta.signature_def.get(INIT_SIGNATURE) {
        let name = signature.outputs.get(INIT_SIGNATURE).and_then(tensor_name);
        return name
            .map(Some)
            .ok_or_else(|| error!(FailedPrecondition, "{INIT_SIGNATURE} names no op"));
    }
    match collection(meta, MAIN_OP).or_else(|| collection(meta, "legacy_init_op")) {
        None => Ok(None),
        Some(Kind::NodeList(list)) if list.value.len() == 1 => Ok(Some(&list.value[0])),
        Some(_) => bail!(FailedPrecondition, "Expected exactly one main op"),
    }
}

pub(crate) fn collection<'a>(meta: &'a MetaGraphDef, name: &str) -> Option<&'a Kind> {
    meta.collection_def.get(name)?.kind.as_ref()
}

pub(crate) fn tensor_name(info: &TensorInfo) -> Option<&str> {
    match info.encoding.as_ref()? {
        Encoding::Name(name) => Some(name),
        _ => None,
    }
}

fn run_target(
    session: &Session,
    target: &str,
    feeds: &[(String, Tensor)],
    options: Option<&RunOptions>,
) -> Result<()> {
    let graph = session.graph.read();
    let target = (graph.find(split_output_name(target).0))
        .ok_or_else(|| error!(NotFound, "the model lacks its node '{target}'"))?;
    let outputs = feeds.iter().map(|(name, _)| graph.find_output(name));
    let outputs = outputs.collect::<Result<Vec<Output>>>()?;
    drop(graph);
    let values: Vec<_> = feeds.iter().map(|(_, value)| value).collect();
    let request = Request {
        feeds: &outputs,
        values: &values,
        fetches: &[],
        targets: &[target],
    };
    session.run_once(request, options)
}
