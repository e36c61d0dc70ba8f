//! `ram://`: files in this process's memory.
//!
//! As in TensorFlow, there is no host, and a name needs no folders made for it: they appear with it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use millrace_compute::host::os::errno::{
    self, EEXIST, EINVAL, EISDIR, ENAMETOOLONG, ENOENT, ENOTDIR, ENOTEMPTY,
};
use millrace_tensor::{Error, Result, fallibly};
use parking_lot::{Mutex, RwLock};

use crate::name::{clean, split_scheme};
use crate::{FileSystem, Reader, Stat, Writer, io_error, read_from_slice, shown};

/// Each folder above a file has a key of its own, so memory grows with the square of this.
const LONGEST_NAME: usize = 4096;

pub(crate) struct Ram(Mutex<Tree>);

/// By keys such as `/a/b`. The root has the empty key, and no entry.
struct Tree(BTreeMap<Vec<u8>, Node>);

#[derive(Clone)]
enum Node {
    Folder,
    File(Shared),
}

/// A file, which lives on for those who have it open when it is deleted or replaced.
#[derive(Clone)]
struct Shared(Arc<RwLock<Contents>>);

struct Contents {
    bytes: Vec<u8>,
    modified: i64,
}

/// Failures are `errno` values, so that codes and messages are those of local files.
type Outcome<T> = Result<T, i32>;

fn now() -> i64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64
}

fn key_of(name: &[u8]) -> Outcome<Vec<u8>> {
    match clean(&[b"/", split_scheme(name).1].concat()) {
        key if key.len() > LONGEST_NAME => Err(ENAMETOOLONG),
        key if key.contains(&0) => Err(EINVAL),
        key if key == b"/" => Ok(Vec::new()),
        key => Ok(key),
    }
}

/// The keys of the folders between the root and `key`.
fn ancestors(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    (1..key.len())
        .filter(|&end| key[end] == b'/')
        .map(|end| &key[..end])
}

fn is_inside(key: &[u8], folder: &[u8]) -> bool {
    key.strip_prefix(folder)
        .is_some_and(|rest| rest.starts_with(b"/"))
}

impl Tree {
    /// `None` if the key is free.
    fn find(&self, key: &[u8]) -> Outcome<Option<Node>> {
        let is_file = |key| matches!(self.0.get(key), Some(Node::File(_)));
        match self.0.get(key) {
            None if key.is_empty() => Ok(Some(Node::Folder)),
            None if ancestors(key).any(is_file) => Err(ENOTDIR),
            node => Ok(node.cloned()),
        }
    }

    fn get(&self, key: &[u8]) -> Outcome<Node> {
        self.find(key)?.ok_or(ENOENT)
    }

    fn put(&mut self, key: &[u8], node: Node) {
        for folder in ancestors(key) {
            self.0.entry(folder.to_vec()).or_insert(Node::Folder);
        }
        self.0.insert(key.to_vec(), node);
    }

    /// The keys at any depth in a folder.
    fn inside<'a>(&'a self, folder: &'a [u8]) -> impl Iterator<Item = &'a Vec<u8>> {
        let keys = self.0.range([folder, b"/"].concat()..).map(|(key, _)| key);
        keys.take_while(move |key| is_inside(key, folder))
    }

    /// Removes a node and all in it, and gives them under the keys that they would have at `to`.
    fn lift(&mut self, from: &[u8], to: &[u8]) -> Vec<(Vec<u8>, Node)> {
        let keys = Vec::from_iter(self.inside(from).cloned().chain([from.to_vec()]));
        let lifted = keys.iter().filter_map(|key| self.0.remove_entry(key));
        lifted
            .map(|(key, node)| ([to, &key[from.len()..]].concat(), node))
            .collect()
    }

    fn open_to_write(&mut self, key: &[u8], keeps_old: bool) -> Outcome<Box<dyn Writer>> {
        match self.find(key)? {
            Some(Node::Folder) => Err(EISDIR),
            Some(Node::File(old)) if keeps_old => Ok(Box::new(old)),
            _ => {
                let (bytes, modified) = (Vec::new(), now());
                let file = Shared(Arc::new(RwLock::new(Contents { bytes, modified })));
                self.put(key, Node::File(file.clone()));
                Ok(Box::new(file))
            }
        }
    }

    fn rename(&mut self, from: &[u8], to: &[u8]) -> Outcome<()> {
        let moved = self.get(from)?;
        match (&moved, self.find(to)?) {
            _ if from == to => return Ok(()),
            (Node::File(_), Some(Node::Folder)) => return Err(EISDIR),
            (Node::Folder, Some(Node::File(_))) => return Err(ENOTDIR),
            _ if is_inside(to, from) => return Err(EINVAL),
            _ if self.inside(to).next().is_some() => return Err(ENOTEMPTY),
            _ => {}
        }
        let lifted = self.lift(from, to);
        self.put(to, moved);
        self.0.extend(lifted);
        Ok(())
    }

    fn exchange(&mut self, first: &[u8], second: &[u8]) -> Outcome<()> {
        self.get(first).and(self.get(second))?;
        if is_inside(first, second) || is_inside(second, first) {
            return Err(EINVAL);
        }
        if first != second {
            let lifted = [self.lift(first, second), self.lift(second, first)];
            self.0.extend(lifted.into_iter().flatten());
        }
        Ok(())
    }
}

impl Ram {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(Tree(BTreeMap::new())))
    }

    fn at<T>(&self, name: &[u8], act: impl FnOnce(&mut Tree, &[u8]) -> Outcome<T>) -> Result<T> {
        let outcome = key_of(name).and_then(|key| act(&mut self.0.lock(), &key));
        outcome.map_err(|number| failure(name, number))
    }
}

fn failure(name: &[u8], number: i32) -> Error {
    io_error(shown(name), &errno::error(number))
}

impl FileSystem for Ram {
    fn open(&self, name: &[u8]) -> Result<(Box<dyn Reader>, u64)> {
        let Node::File(file) = self.at(name, |tree, key| tree.get(key))? else {
            return Err(failure(name, EISDIR));
        };
        let size = file.0.read().bytes.len() as u64;
        Ok((Box::new(file), size))
    }

    fn create(&self, name: &[u8]) -> Result<Box<dyn Writer>> {
        self.at(name, |tree, key| tree.open_to_write(key, false))
    }

    fn open_to_append(&self, name: &[u8]) -> Result<Box<dyn Writer>> {
        self.at(name, |tree, key| tree.open_to_write(key, true))
    }

    fn stat(&self, name: &[u8]) -> Result<Stat> {
        let (size, modified, is_folder) = match self.at(name, |tree, key| tree.get(key))? {
            Node::Folder => (0, 0, true),
            Node::File(file) => {
                let contents = file.0.read();
                (contents.bytes.len() as u64, contents.modified, false)
            }
        };
        Ok(Stat {
            size,
            modified,
            is_folder,
        })
    }

    fn list(&self, folder: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.at(folder, |tree, key| {
            let Node::Folder = tree.get(key)? else {
                return Err(ENOTDIR);
            };
            let names = tree.inside(key).map(|inner| &inner[key.len() + 1..]);
            Ok(names
                .filter(|name| !name.contains(&b'/'))
                .map(Vec::from)
                .collect())
        })
    }

    fn create_folder(&self, name: &[u8]) -> Result<()> {
        self.at(name, |tree, key| {
            if tree.find(key)?.is_some() {
                return Err(EEXIST);
            }
            tree.put(key, Node::Folder);
            Ok(())
        })
    }

    fn delete_file(&self, name: &[u8]) -> Result<()> {
        self.at(name, |tree, key| match tree.get(key)? {
            Node::Folder => Err(EISDIR),
            Node::File(_) => Ok(tree.0.remove(key)),
        })
        .map(drop)
    }

    fn delete_folder(&self, name: &[u8]) -> Result<()> {
        self.at(name, |tree, key| match tree.get(key)? {
            Node::File(_) => Err(ENOTDIR),
            Node::Folder if tree.inside(key).next().is_some() => Err(ENOTEMPTY),
            Node::Folder => Ok(tree.0.remove(key)),
        })
        .map(drop)
    }

    fn rename(&self, from: &[u8], to: &[u8]) -> Result<()> {
        let renamed = self.at(from, |tree, from| tree.rename(from, &key_of(to)?));
        renamed.map_err(|error| error.within(format_args!("renaming to {}", shown(to))))
    }

    fn exchange(&self, first: &[u8], second: &[u8]) -> Result<()> {
        let exchanged = self.at(first, |tree, first| tree.exchange(first, &key_of(second)?));
        exchanged.map_err(|error| error.within(format_args!("exchanging with {}", shown(second))))
    }
}

impl Reader for Shared {
    fn read_at(&self, offset: u64, target: &mut [u8]) -> Result<usize> {
        Ok(read_from_slice(&self.0.read().bytes, offset, target))
    }
}

impl Writer for Shared {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let mut contents = self.0.write();
        fallibly("a file in ram://", || {
            contents.bytes.try_reserve(bytes.len())
        })?;
        contents.bytes.extend_from_slice(bytes);
        contents.modified = now();
        Ok(())
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
