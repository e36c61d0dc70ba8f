//! Files and folders, made of objects.
//!
//! A folder exists while some key starts with its name and a slash, if only its marker's. So a
//! file may be written anywhere, and its parents are implied.

use std::collections::HashMap;
use std::sync::Arc;

use object_store::ObjectStoreExt;
use object_store::path::Path;
use parking_lot::Mutex;

use crate::bucket::Bucket;
use crate::cache::{Listing, Stat};
use crate::error::{Code, Error, Result, error};
use crate::reader::Reader;
use crate::runtime::run;
use crate::settings::Variables;
use crate::uri::{Scheme, Uri, folders_above};
use crate::writer::Writer;

/// The server's own copy is one request, which for more than this might outlast its timeout.
const LARGEST_SERVER_COPY: u64 = 1 << 30;

/// What a recursive deletion left behind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Undeleted {
    pub files: u64,
    pub folders: u64,
}

impl Undeleted {
    /// What TensorFlow counts when a deletion cannot start.
    pub const ROOT: Self = Self {
        files: 0,
        folders: 1,
    };
}

pub struct FileSystem {
    /// Asked when a bucket is first used, so that a program may set variables after loading us.
    variables: Box<dyn Fn() -> Variables + Send + Sync>,
    buckets: Mutex<HashMap<(Scheme, String), Arc<Bucket>>>,
}

impl FileSystem {
    pub fn new(variables: impl Fn() -> Variables + Send + Sync + 'static) -> Self {
        Self {
            variables: Box::new(variables),
            buckets: Mutex::default(),
        }
    }

    fn locate(&self, uri: &str) -> Result<(Arc<Bucket>, Path)> {
        let Uri {
            scheme,
            bucket,
            key,
        } = Uri::parse(uri)?;
        let (mut buckets, name) = (self.buckets.lock(), (scheme, bucket));
        if !buckets.contains_key(&name) {
            let bucket = Bucket::new(scheme, &name.1, &(self.variables)())?;
            buckets.insert(name.clone(), Arc::new(bucket));
        }
        Ok((buckets[&name].clone(), key))
    }

    /// Runs `work` with the bucket and the key of `uri`.
    fn at<T: Send + 'static, F>(
        &self,
        uri: &str,
        work: impl FnOnce(Arc<Bucket>, Path) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let (bucket, key) = self.locate(uri)?;
        run(work(bucket, key))
    }

    pub fn stat(&self, uri: &str) -> Result<Stat> {
        self.at(uri, async |bucket, key| {
            bucket.stat(&key).await?.ok_or_else(missing)
        })
    }

    pub fn children(&self, uri: &str) -> Result<Arc<Listing>> {
        self.at(uri, async |bucket, key| {
            require_folder(&bucket, &key).await?;
            bucket.listing(&key).await
        })
    }

    pub fn open(&self, uri: &str) -> Result<Reader> {
        self.at(uri, async |bucket, key| {
            open(bucket, &key).await?.ok_or_else(missing)
        })
    }

    pub fn create(&self, uri: &str) -> Result<Writer> {
        self.at(uri, async |bucket, key| {
            refuse_folder(&bucket, &key).await?;
            Ok(Writer::new(bucket, key, None))
        })
    }

    pub fn append_to(&self, uri: &str) -> Result<Writer> {
        self.at(uri, async |bucket, key| {
            let earlier = open(bucket.clone(), &key).await?;
            Ok(Writer::new(bucket, key, earlier))
        })
    }

    pub fn create_folder(&self, uri: &str) -> Result<()> {
        self.at(uri, async |bucket, key| match bucket.stat(&key).await? {
            Some(_) => Err(error!(AlreadyExists, "it exists")),
            None => create_folders(&bucket, key).await,
        })
    }

    pub fn create_folders(&self, uri: &str) -> Result<()> {
        self.at(uri, async |bucket, key| create_folders(&bucket, key).await)
    }

    pub fn delete_file(&self, uri: &str) -> Result<()> {
        self.at(uri, async |bucket, key| match bucket.stat(&key).await? {
            Some(Stat::File { .. }) => bucket.change(&key, bucket.store.delete(&key)).await,
            Some(Stat::Folder) => Err(is_a_folder()),
            None => Err(missing()),
        })
    }

    pub fn delete_folder(&self, uri: &str) -> Result<()> {
        self.at(uri, async |bucket, key| {
            require_folder(&bucket, &key).await?;
            if key.is_root() {
                return Err(error!(FailedPrecondition, "a bucket cannot be deleted"));
            }
            delete_if_empty(&bucket, &key).await
        })
    }

    /// Goes on past what the server refuses to delete. A bucket is only emptied.
    pub fn delete_tree(&self, uri: &str) -> (Undeleted, Result<()>) {
        let outcome = self.at(uri, async |bucket, key| {
            let (files, folders) = match bucket.stat(&key).await?.ok_or_else(missing)? {
                Stat::File { .. } => (vec![key], Vec::new()),
                Stat::Folder => walk(&bucket, key).await?,
            };
            let (files, mut outcome) = bucket.delete_all(files).await;
            let mut left = Undeleted {
                files: files as u64,
                folders: 0,
            };
            for folder in folders.iter().rev() {
                let step = match &outcome {
                    Ok(()) => bucket.unmark_folder(folder).await,
                    Err(error) if error.is_outage() => Err(error.clone()),
                    Err(_) => delete_if_empty(&bucket, folder).await,
                };
                left.folders += u64::from(step.is_err());
                outcome = outcome.and(step);
            }
            Ok((left, outcome))
        });
        outcome.unwrap_or_else(|error| (Undeleted::ROOT, Err(error)))
    }

    pub fn copy(&self, from: &str, to: &str) -> Result<()> {
        let reader = self.open(from)?;
        let ((source, from_key), (target, to_key)) = (self.locate(from)?, self.locate(to)?);
        let mut writer = self.create(to)?;
        let is_within_bucket = Arc::ptr_eq(&source, &target);
        if is_within_bucket && from_key == to_key {
            return Ok(());
        }
        if is_within_bucket && reader.size() <= LARGEST_SERVER_COPY {
            return run(async move {
                let request = target.store.copy(&from_key, &to_key);
                target.change(&to_key, request).await
            });
        }
        reader.read(0, reader.size(), &mut |piece| writer.append(piece))?;
        writer.publish()
    }

    /// The new name appears in one step, and the old one goes after that.
    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.copy(from, to)?;
        match Uri::parse(from)? == Uri::parse(to)? {
            true => Ok(()),
            false => self.delete_file(from),
        }
    }

    pub fn clear_caches(&self) {
        (self.buckets.lock().values()).for_each(|bucket| bucket.cache.clear());
    }
}

fn missing() -> Error {
    error!(NotFound, "No such file or directory")
}

fn is_a_folder() -> Error {
    error!(FailedPrecondition, "Is a directory")
}

async fn require_folder(bucket: &Bucket, key: &Path) -> Result<()> {
    match bucket.stat(key).await?.ok_or_else(missing)? {
        Stat::Folder => Ok(()),
        Stat::File { .. } => Err(error!(FailedPrecondition, "Not a directory")),
    }
}

async fn refuse_folder(bucket: &Bucket, key: &Path) -> Result<()> {
    match bucket.stat(key).await {
        Ok(Some(Stat::Folder)) => Err(is_a_folder()),
        Ok(None) if key.is_root() => Err(missing()),
        // Some keys may only write.
        Err(error) if error.code != Code::PermissionDenied => Err(error),
        _ => Ok(()),
    }
}

async fn open(bucket: Arc<Bucket>, key: &Path) -> Result<Option<Reader>> {
    match bucket.head(key).await? {
        Some(object) => Ok(Some(Reader::new(bucket, object))),
        None if bucket.is_folder(key).await? => Err(is_a_folder()),
        None if key.is_root() => Err(missing()),
        None => Ok(None),
    }
}

/// Marks each missing folder, so that it stays when those within it have gone.
async fn create_folders(bucket: &Bucket, key: Path) -> Result<()> {
    let above = folders_above(&key);
    let mut unmarked = Vec::new();
    for folder in std::iter::once(key).chain(above) {
        match bucket.stat(&folder).await? {
            Some(Stat::Folder) => break,
            Some(_) => return Err(error!(FailedPrecondition, "{folder} is not a directory")),
            None if folder.is_root() => return Err(error!(NotFound, "there is no such bucket")),
            None => unmarked.push(folder),
        }
    }
    for folder in unmarked.iter().rev() {
        bucket.mark_folder(folder).await?;
    }
    Ok(())
}

async fn delete_if_empty(bucket: &Bucket, folder: &Path) -> Result<()> {
    // The marker may be the first key.
    match bucket.level(folder, Some(2)).await?.has_children() {
        true => Err(error!(FailedPrecondition, "the folder is not empty")),
        false => bucket.unmark_folder(folder).await,
    }
}

/// The files and the folders of a tree, each folder before those within it. A flat listing would
/// not tell a marker from an empty file.
async fn walk(bucket: &Bucket, root: Path) -> Result<(Vec<Path>, Vec<Path>)> {
    let (mut files, mut folders, mut unvisited) = (Vec::new(), Vec::new(), vec![root]);
    while let Some(folder) = unvisited.pop() {
        let level = bucket.level(&folder, None).await?;
        files.extend(level.files.into_iter().map(|file| file.location));
        unvisited.extend(level.folders);
        folders.extend(Some(folder).filter(|folder| !folder.is_root()));
    }
    Ok((files, folders))
}
