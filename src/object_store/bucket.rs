//! One bucket's client, and the questions about keys that go through its cache.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};

use crate::cache::{Answer, Cache, Listing, Stat};
use crate::error::{Error, Result, error, if_found};
use crate::settings::{self, Limits, Variables};
use crate::uri::{Scheme, marker};

/// The requests that S3 and Google Cloud Storage share.
pub trait Store: ObjectStore + MultipartStore + PaginatedListStore {}

impl<T: ObjectStore + MultipartStore + PaginatedListStore> Store for T {}

/// What lies directly in a folder, as the server gave it.
#[derive(Default)]
pub struct Level {
    pub is_marked: bool,
    pub files: Vec<ObjectMeta>,
    pub folders: Vec<Path>,
}

impl Level {
    pub fn has_children(&self) -> bool {
        !(self.files.is_empty() && self.folders.is_empty())
    }
}

pub struct Bucket {
    pub store: Box<dyn Store>,
    pub cache: Cache,
    pub limits: Limits,
}

impl Bucket {
    /// Makes no request.
    pub fn new(scheme: Scheme, name: &str, variables: &Variables) -> Result<Self> {
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds in seconds"
        )]
        let cryptography = rustls::crypto::ring::default_provider();
        // This fails only if it has been done.
        _ = cryptography.install_default();
        let limits = Limits::new(scheme, variables)?;
        let unusable = |cause| error!(InvalidArgument, "{}", Error::from(cause).message);
        let store: Box<dyn Store> = match scheme {
            Scheme::S3 => {
                let builder = settings::s3(variables, &limits)?.with_bucket_name(name);
                Box::new(builder.build().map_err(unusable)?)
            }
            Scheme::Gs => {
                let builder = settings::gs(variables, &limits)?.with_bucket_name(name);
                Box::new(builder.build().map_err(unusable)?)
            }
        };
        Ok(Self {
            store,
            cache: Cache::new(limits.cache_age, limits.cache_entries),
            limits,
        })
    }

    /// What `key` is, if anything. An object hides a folder of the same name.
    pub async fn stat(&self, key: &Path) -> Result<Option<Stat>> {
        if let Some(stat) = self.cache.stat(key) {
            return Ok(Some(stat));
        }
        if let Some(object) = self.head(key).await? {
            return Ok(Some(stat_of(&object)));
        }
        Ok(self.is_folder(key).await?.then_some(Stat::Folder))
    }

    /// The present state of an object, whatever the cache says.
    pub async fn head(&self, key: &Path) -> Result<Option<ObjectMeta>> {
        if key.is_root() {
            return Ok(None);
        }
        let asked = self.cache.ask();
        let object = if_found(self.store.head(key).await.map_err(Error::from))?;
        if let Some(object) = &object {
            self.cache.keep(asked, key, Answer::Stat(stat_of(object)));
        }
        Ok(object)
    }

    /// Whether any key starts with `key/`. To be asked only when `key` is no object.
    pub async fn is_folder(&self, key: &Path) -> Result<bool> {
        let asked = self.cache.ask();
        let level = if_found(self.level(key, Some(1)).await)?;
        let found = level.is_some_and(|l| key.is_root() || l.is_marked || l.has_children());
        if found {
            self.cache.keep(asked, key, Answer::Stat(Stat::Folder));
        }
        Ok(found)
    }

    /// The children of something that is known to be a folder.
    pub async fn listing(&self, folder: &Path) -> Result<Arc<Listing>> {
        if let Some(listing) = self.cache.listing(folder) {
            return Ok(listing);
        }
        let asked = self.cache.ask();
        let level = self.level(folder, None).await?;
        let folders = level.folders.iter().map(|key| (key, Stat::Folder));
        let files = (level.files.iter()).map(|file| (&file.location, stat_of(file)));
        let named =
            (folders.chain(files)).filter_map(|(key, stat)| Some((key.filename()?.into(), stat)));
        let listing = Arc::new(named.collect::<Listing>());
        (self.cache).keep(asked, folder, Answer::Listing(listing.clone()));
        Ok(listing)
    }

    /// Lists a folder page by page, to the end or until it has `enough` keys.
    pub async fn level(&self, folder: &Path, enough: Option<usize>) -> Result<Level> {
        let prefix = (!folder.is_root()).then(|| format!("{folder}/"));
        let (mut level, mut page_token) = (Level::default(), None);
        loop {
            let options = PaginatedListOptions {
                delimiter: Some("/".into()),
                max_keys: enough,
                page_token: page_token.clone(),
                ..PaginatedListOptions::default()
            };
            let page = self
                .store
                .list_paginated(prefix.as_deref(), options)
                .await?;
            // The folder's marker comes without its last slash.
            for object in page.result.objects {
                match object.location == *folder {
                    true => level.is_marked = true,
                    false => level.files.push(object),
                }
            }
            let folders = page.result.common_prefixes.into_iter();
            level.folders.extend(folders.filter(|key| key != folder));
            let count = usize::from(level.is_marked) + level.files.len() + level.folders.len();
            if page.page_token.is_none() || enough.is_some_and(|enough| count >= enough) {
                return Ok(level);
            }
            if page.page_token == page_token {
                return Err(error!(DataLoss, "the server's listing does not advance"));
            }
            page_token = page.page_token;
        }
    }

    /// Awaits a request that changes `key`. Even one that fails may have taken effect.
    pub async fn change<T>(
        &self,
        key: &Path,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<()> {
        let outcome = request.await;
        self.cache.forget(key);
        Ok(outcome.map(drop)?)
    }

    pub async fn mark_folder(&self, folder: &Path) -> Result<()> {
        let marker = marker(folder);
        let request = self.store.put(&marker, <_>::default());
        self.change(folder, request).await
    }

    /// Deletes a marker, if there is one.
    pub async fn unmark_folder(&self, folder: &Path) -> Result<()> {
        let marker = marker(folder);
        if_found(self.change(folder, self.store.delete(&marker)).await).map(drop)
    }

    /// Deletes objects in bulk, and returns how many are left, with the reason if any is.
    pub async fn delete_all(&self, keys: Vec<Path>) -> (usize, Result<()>) {
        let (mut left, mut outcome) = (keys.len(), Ok(()));
        let mut deletions = (self.store).delete_stream(stream::iter(keys).map(Ok).boxed());
        while let Some(deletion) = deletions.next().await {
            match if_found(deletion.map_err(Error::from)) {
                Ok(_) => left = left.saturating_sub(1),
                Err(error) if error.is_outage() => {
                    outcome = Err(error);
                    break;
                }
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        self.cache.clear();
        (left, outcome)
    }
}

fn stat_of(object: &ObjectMeta) -> Stat {
    Stat::File {
        size: object.size,
        // Listings give fractions of a second, which a stat of the object itself lacks.
        modified_nanos: (object.last_modified.timestamp()).saturating_mul(1_000_000_000),
    }
}
