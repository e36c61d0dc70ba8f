//! Recent answers about one bucket's objects and folders.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lru::LruCache;
use object_store::path::Path;
use parking_lot::Mutex;

use crate::uri::folders_above;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stat {
    File { size: u64, modified_nanos: i64 },
    Folder,
}

/// What a folder holds, by name.
pub type Listing = BTreeMap<String, Stat>;

#[derive(Clone)]
pub enum Answer {
    Stat(Stat),
    Listing(Arc<Listing>),
}

impl Answer {
    /// How many entries it counts as.
    fn weight(&self) -> usize {
        match self {
            Self::Stat(_) => 1,
            Self::Listing(listing) => 1 + listing.len(),
        }
    }
}

/// When a question was put to the server.
#[derive(Clone, Copy)]
pub struct Asked {
    at: Instant,
    changes: u64,
}

struct Contents {
    answers: LruCache<Path, (Instant, Answer)>,
    weight: usize,
    changes: u64,
}

impl Contents {
    fn remove(&mut self, key: &Path) {
        self.weight -= self.answers.pop(key).map_or(0, |(_, old)| old.weight());
    }
}

/// That something is missing is never kept, so a program that waits for a file sees it at once.
pub struct Cache {
    max_age: Duration,
    max_entries: usize,
    contents: Mutex<Contents>,
}

impl Cache {
    pub fn new(max_age: Duration, max_entries: usize) -> Self {
        let contents = Contents {
            answers: LruCache::unbounded(),
            weight: 0,
            changes: 0,
        };
        Self {
            max_age,
            max_entries,
            contents: Mutex::new(contents),
        }
    }

    /// The listing of its folder serves too, which spares a walk one request for each file.
    pub fn stat(&self, key: &Path) -> Option<Stat> {
        match self.get(key) {
            Some(Answer::Stat(stat)) => Some(stat),
            Some(Answer::Listing(_)) => Some(Stat::Folder),
            None => self.listing(&key.parent()?)?.get(key.filename()?).copied(),
        }
    }

    pub fn listing(&self, folder: &Path) -> Option<Arc<Listing>> {
        match self.get(folder)? {
            Answer::Listing(listing) => Some(listing),
            Answer::Stat(_) => None,
        }
    }

    fn get(&self, key: &Path) -> Option<Answer> {
        let mut contents = self.contents.lock();
        let (asked_at, answer) = contents.answers.get(key)?;
        (asked_at.elapsed() < self.max_age).then(|| answer.clone())
    }

    /// To be called before the request whose answer is to be kept.
    pub fn ask(&self) -> Asked {
        Asked {
            at: Instant::now(),
            changes: self.contents.lock().changes,
        }
    }

    /// Keeps an answer, unless a change may have overtaken it.
    pub fn keep(&self, asked: Asked, key: &Path, answer: Answer) {
        let mut contents = self.contents.lock();
        contents.remove(key);
        let weight = answer.weight();
        if self.max_age.is_zero() || weight > self.max_entries || asked.changes != contents.changes
        {
            return;
        }
        contents.weight += weight;
        contents.answers.put(key.clone(), (asked.at, answer));
        while contents.weight > self.max_entries
            && let Some((_, (_, oldest))) = contents.answers.pop_lru()
        {
            contents.weight -= oldest.weight();
        }
    }

    /// Forgets what a change to `key` outdates. Folders come and go with their contents.
    pub fn forget(&self, key: &Path) {
        let mut contents = self.contents.lock();
        contents.changes += 1;
        for outdated in folders_above(key).chain([key.clone(), Path::ROOT]) {
            contents.remove(&outdated);
        }
    }

    pub fn clear(&self) {
        let mut contents = self.contents.lock();
        contents.changes += 1;
        contents.answers.clear();
        contents.weight = 0;
    }
}
