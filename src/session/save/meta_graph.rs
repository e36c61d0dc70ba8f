//! Composing `saved_model.pb`.
//!
//! Two encoded messages, one after the other, read as one that has the lists of both. So a loaded
//! meta graph keeps its bytes, with the fields that we do not know, and what is new follows it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use millrace_graph::{Attrs, Graph, ImportOptions, Node, NodeId, Output, split_output_name};
use millrace_proto::collection_def::{BytesList, Kind, NodeList};
use millrace_proto::meta_graph_def::MetaInfoDef;
use millrace_proto::{
    AssetFileDef, CollectionDef, FunctionDefLibrary, GraphDef, Message, MetaGraphDef, NodeDef,
    SavedModel, VariableDef, decode, without_fields,
};
use millrace_tensor::{DType, Result, ResultExt, ensure};

use super::options::{SaveOptions, tensor_info};
use super::saver::{Saver, Scope, State};
use super::source::{KERAS_METADATA, Kept, Source};
use super::wire::{replace_nodes, without_signature};
use crate::saved_model::{INIT_SIGNATURE, MAIN_OP, asset_defs, collection, init_op, tensor_name};

/// Field numbers of `SavedModel` and `MetaGraphDef`.
const META_GRAPHS: u32 = 2;
const META_INFO_DEF: u32 = 1;
const SAVER_DEF: u32 = 3;
const ASSET_FILE_DEF: u32 = 6;
const OBJECT_GRAPH_DEF: u32 = 7;

/// All of a model but the values of its variables.
pub(super) struct Export<'a> {
    /// The session's graph, and the saver's nodes.
    pub(super) graph: Graph,
    pub(super) saver: Option<Saver>,
    /// The contents of `saved_model.pb`.
    pub(super) encoded: Vec<u8>,
    /// The other files, by their names within the folder.
    pub(super) files: BTreeMap<Vec<u8>, Kept>,
    /// The loaded `saved_model.pb`, if it runs just as the new one does on the new checkpoint.
    pub(super) equivalent: Option<&'a [u8]>,
}

/// The difference between the loaded meta graph, which may be empty, and the new one.
struct Changes<'a> {
    graph: Graph,
    loaded: MetaGraphDef,
    options: &'a SaveOptions,
    added: MetaGraphDef,
    removed_fields: Vec<u32>,
    files: BTreeMap<Vec<u8>, Kept>,
}

impl<'a> Export<'a> {
    pub(super) fn new(
        graph: Graph,
        source: Option<&'a Source>,
        options: &SaveOptions,
    ) -> Result<Self> {
        ensure!(
            source.is_some() || !options.signatures.is_empty() || !options.prune,
            "pruning would leave nothing, since the model has no signature"
        );
        let nothing = Source::empty();
        let base = source.unwrap_or(&nothing);
        let mut changes = Changes {
            added: MetaGraphDef {
                signature_def: options.signature_defs(&graph)?,
                ..MetaGraphDef::default()
            },
            graph,
            loaded: decode(base.meta_graph.clone())?,
            options,
            removed_fields: Vec::new(),
            files: base.files.clone()?,
        };
        let mut nodes = changes.nodes_to_write(&base.nodes)?;
        let first_new = changes.graph.nodes().len();
        changes.set_tags(source.is_some());
        changes.add_assets()?;
        let saver = changes.add_saver(base, &nodes)?;
        let has_new_init_op = changes.set_init_op()?;
        nodes.extend(changes.graph.nodes()[first_new..].iter().map(|n| n.id()));
        let extended = changes.add_nodes(base, &nodes)?;

        let mut loaded = replace_nodes(&base.meta_graph, &extended)?;
        if has_new_init_op {
            loaded = without_signature(&loaded, INIT_SIGNATURE)?;
        }
        let mut meta_graph = without_fields(&loaded, &changes.removed_fields)?;
        meta_graph.extend(changes.added.encode_to_vec());
        let model = SavedModel {
            saved_model_schema_version: source.is_none().into(),
            meta_graphs: vec![meta_graph.into()],
        };
        if changes.added.graph_def.is_some() {
            check_loadable(&changes.graph, decode(model.meta_graphs[0].clone())?)?;
        }
        let mut encoded = without_fields(&base.file, &[META_GRAPHS])?;
        encoded.extend(model.encode_to_vec());
        ensure!(
            i32::try_from(encoded.len()).is_ok(),
            "the graph takes {} bytes, and TensorFlow reads at most 2 GB",
            encoded.len()
        );
        let is_equivalent = options.adds_nothing()
            && !changes.removed_fields.contains(&OBJECT_GRAPH_DEF)
            && decode::<SavedModel>(base.file.clone())?.meta_graphs.len() == 1;
        Ok(Self {
            graph: changes.graph,
            saver,
            encoded,
            files: changes.files,
            equivalent: source
                .filter(|_| is_equivalent)
                .map(|source| &source.file[..]),
        })
    }
}

impl Changes<'_> {
    fn node(&self, name: &str) -> Result<NodeId> {
        self.graph.require(split_output_name(name).0)
    }

    /// The nodes to write as the session has them, in the graph's order. A loaded node is among them
    /// only if it has gained outputs for a gradient, and when pruning only if those are needed.
    fn nodes_to_write(&self, loaded: &[Arc<Node>]) -> Result<Vec<NodeId>> {
        let all = self.graph.nodes();
        let is_new = |tensor: Output| {
            (loaded.get(tensor.node.index()))
                .is_none_or(|node| tensor.index >= node.output_types().len().max(1))
        };
        let mut pending = Vec::new();
        for name in self.options.mentions() {
            pending.push(self.node(name)?.output(split_output_name(name).1));
        }
        let mut is_needed = vec![!self.options.prune; all.len()];
        while let Some(tensor) = pending.pop() {
            if is_new(tensor) && !std::mem::replace(&mut is_needed[tensor.node.index()], true) {
                let node = self.graph.node(tensor.node);
                pending.extend(node.inputs());
                pending.extend(node.control_inputs().iter().map(|id| id.output(0)));
            }
        }
        let differs = |at: usize| (loaded.get(at)).is_none_or(|node| !Arc::ptr_eq(node, &all[at]));
        let written = (0..all.len()).filter(|&at| is_needed[at] && differs(at));
        Ok(written.map(|at| all[at].id()).collect())
    }

    fn set_tags(&mut self, was_loaded: bool) {
        let tags = match &self.options.tags {
            tags if !tags.is_empty() => tags.iter().cloned().collect(),
            _ if was_loaded => return,
            _ => vec!["serve".to_owned()],
        };
        self.removed_fields.push(META_INFO_DEF);
        self.added.meta_info_def = Some(MetaInfoDef {
            tags,
            ..self.loaded.meta_info_def.clone().unwrap_or_default()
        });
    }

    fn add_assets(&mut self) -> Result<()> {
        if self.options.assets.is_empty() {
            return Ok(());
        }
        // An older model lists its assets in a collection, which this field hides.
        let mut assets = asset_defs(&self.loaded)?;
        for (tensor, path) in &self.options.assets {
            let output = self.graph.find_output(tensor)?;
            let dtype = self.graph.output_type(output)?;
            ensure!(
                dtype == DType::String,
                "the asset's tensor '{tensor}' must be a string, but is {dtype}"
            );
            assets.retain(|asset| {
                let name = asset.tensor_info.as_ref().and_then(tensor_name);
                name.and_then(|name| self.graph.find_output(name).ok()) != Some(output)
            });
            let contents = Kept::read(path)?;
            let base = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path);
            let base = String::from_utf8_lossy(base);
            let place = |filename: &str| format!("assets/{filename}").into_bytes();
            let (mut filename, mut number) = (base.to_string(), 0);
            while (self.files.get(&place(&filename))).is_some_and(|other| *other != contents) {
                number += 1;
                filename = format!("{number}_{base}");
            }
            self.files.insert(place(&filename), contents);
            assets.push(AssetFileDef {
                tensor_info: Some(tensor_info(&self.graph, output)),
                filename,
            });
        }
        self.removed_fields.push(ASSET_FILE_DEF);
        self.added.asset_file_def = assets;
        Ok(())
    }

    /// Names the init op in a collection, and returns whether that takes the place of its signature.
    /// Without an object graph Python makes a function of every signature, which fails if an asset
    /// must be fed.
    fn set_init_op(&mut self) -> Result<bool> {
        let must_move = self.removed_fields.contains(&OBJECT_GRAPH_DEF)
            && self.loaded.signature_def.contains_key(INIT_SIGNATURE);
        if self.options.init_ops.is_empty() && !must_move {
            return Ok(false);
        }
        let names = self.options.init_ops.iter().map(String::as_str);
        let names = init_op(&self.loaded)?.into_iter().chain(names);
        let nodes = names.map(|name| self.node(name)).collect::<Result<_>>()?;
        let all = Scope::new(&mut self.graph).group(nodes)?;
        let value = vec![self.graph.node(all).name().to_string()];
        let kind = Some(Kind::NodeList(NodeList { value }));
        (self.added.collection_def).insert(MAIN_OP.to_owned(), CollectionDef { kind });
        Ok(true)
    }

    /// Only the model's own saver knows the keys that its object graph expects. So that one is kept,
    /// and extended to the state that was added.
    fn add_saver(&mut self, source: &Source, nodes: &[NodeId]) -> Result<Option<Saver>> {
        let own = (self.loaded.saver_def.as_ref())
            .filter(|_| source.has_checkpoint)
            .and_then(|definition| Saver::find(&self.graph, definition));
        // Python takes the signatures from the object graph, if there is one.
        if own.is_none() || !self.options.signatures.is_empty() {
            self.removed_fields.push(OBJECT_GRAPH_DEF);
            self.files.remove(KERAS_METADATA.as_bytes());
        }
        let loaded = source.nodes.len();
        let added = nodes.iter().copied().filter(|id| id.index() >= loaded);
        let nodes = Vec::from_iter(source.nodes.iter().map(|node| node.id()).chain(added));
        let states = State::all(&self.graph, &nodes, own.map_or(0, |_| loaded));
        if states.is_empty() && own.is_some() {
            return Ok(own);
        }
        self.removed_fields.push(SAVER_DEF);
        if states.is_empty() {
            return Ok(None);
        }
        let (saver, variables) = Scope::new(&mut self.graph).saver(&states, own)?;
        self.added.saver_def = Some(saver.definition(&self.graph));
        self.list_variables("variables", variables.iter())?;
        let trainable = variables.iter().filter(|variable| variable.trainable);
        self.list_variables("trainable_variables", trainable)?;
        Ok(Some(saver))
    }

    fn list_variables<'v>(
        &mut self,
        name: &str,
        variables: impl Iterator<Item = &'v VariableDef>,
    ) -> Result<()> {
        let mut value = match collection(&self.loaded, name) {
            Some(Kind::BytesList(list)) => list.value.clone(),
            _ => Vec::new(),
        };
        let listed = (value.iter().cloned())
            .map(|entry| Ok(decode::<VariableDef>(entry)?.variable_name))
            .collect::<Result<BTreeSet<_>>>()?;
        let new = variables.filter(|variable| !listed.contains(&variable.variable_name));
        value.extend(new.map(|variable| variable.encode_to_vec().into()));
        let kind = Some(Kind::BytesList(BytesList { value }));
        (self.added.collection_def).insert(name.to_owned(), CollectionDef { kind });
        Ok(())
    }

    /// Returns those that must replace loaded ones.
    fn add_nodes(&mut self, source: &Source, nodes: &[NodeId]) -> Result<Vec<NodeDef>> {
        let all = nodes.iter().map(|&id| self.graph.to_node_def(id));
        let mut all = all.collect::<Result<Vec<_>>>()?;
        let library = self.new_functions(source, &all)?;
        let node = all.split_off(nodes.partition_point(|id| id.index() < source.nodes.len()));
        if self.loaded.graph_def.is_none() || !node.is_empty() || !library.function.is_empty() {
            self.added.graph_def = Some(GraphDef {
                node,
                library: Some(library),
                versions: (self.loaded.graph_def.is_none()).then(|| self.graph.versions()),
                ..GraphDef::default()
            });
        }
        Ok(all)
    }

    /// The functions that were not loaded; when pruning, only those that `nodes` can reach.
    fn new_functions(&self, source: &Source, nodes: &[NodeDef]) -> Result<FunctionDefLibrary> {
        let (all, loaded) = (self.graph.functions(), &source.functions);
        let mut pending = Vec::new();
        for node in nodes {
            pending.extend(callees(node)?);
        }
        if !self.options.prune {
            pending.extend(all.iter().map(|function| function.name().to_string()));
        }
        let mut new = BTreeMap::new();
        while let Some(name) = pending.pop() {
            if let Some(function) = all.get(&name)
                && loaded.get(&name).is_none()
                && new.insert(name.clone(), function.encoded()).is_none()
            {
                for node in function.definition()?.node_def {
                    pending.extend(callees(&decode(node)?)?);
                }
                pending.extend(all.gradient(&name).map(str::to_owned));
            }
        }
        let is_written = |name: &String| new.contains_key(name) || loaded.get(name).is_some();
        let (mut library, known) = (all.to_proto(), loaded.to_proto().registered_gradients);
        library.gradient.retain(|pair| {
            loaded.gradient(&pair.function_name).is_none()
                && is_written(&pair.function_name)
                && is_written(&pair.gradient_func)
        });
        (library.registered_gradients)
            .retain(|entry| !known.contains(entry) && is_written(&entry.gradient_func));
        library.function = new.into_values().cloned().collect();
        Ok(library)
    }
}

/// The names by which a node may call functions.
fn callees(node: &NodeDef) -> Result<Vec<String>> {
    let (mut names, mut pending) = (vec![node.op.clone()], vec![Attrs::decode(&node.attr)?]);
    while let Some(attrs) = pending.pop() {
        for (_, value) in attrs.iter() {
            for function in value.function_refs() {
                names.push(function.name.to_string());
                pending.push(function.attrs.clone());
            }
        }
    }
    Ok(names)
}

/// An import is stricter than the building of a graph, about names for example.
fn check_loadable(graph: &Graph, meta: MetaGraphDef) -> Result<()> {
    let options = ImportOptions::default();
    (Graph::new(graph.ops().clone()))
        .import_graph_def(&meta.graph_def.unwrap_or_default(), &options)
        .map(drop)
        .within(|| "the model could not be loaded again")
}
