//! `scheme://bucket/key`.

use std::fmt::{self, Display};

use object_store::path::Path;

use crate::error::{Result, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scheme {
    S3,
    Gs,
}

impl Scheme {
    pub const ALL: [Self; 2] = [Self::S3, Self::Gs];

    pub fn name(self) -> &'static str {
        match self {
            Self::S3 => "s3",
            Self::Gs => "gs",
        }
    }
}

/// The name of an object or a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Uri {
    pub scheme: Scheme,
    pub bucket: String,
    /// Without `.`, `..` or empty parts.
    pub key: Path,
}

impl Uri {
    pub fn parse(text: &str) -> Result<Self> {
        let strip = |scheme: Scheme| {
            let rest = text.strip_prefix(scheme.name())?.strip_prefix("://")?;
            Some((scheme, rest))
        };
        let (scheme, rest) = (Scheme::ALL.into_iter().find_map(strip))
            .ok_or_else(|| error!(InvalidArgument, "it starts with neither s3:// nor gs://"))?;
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        // The name becomes a part of a URL as it is.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if !(bucket.starts_with(|c: char| c.is_ascii_alphanumeric())
            && bucket.chars().all(is_plain))
        {
            return Err(error!(InvalidArgument, "'{bucket}' is not a bucket's name"));
        }
        let mut parts = Vec::new();
        for part in key.split('/') {
            match part {
                "" | "." => {}
                ".." => _ = parts.pop(),
                _ => parts.push(part),
            }
        }
        Ok(Self {
            scheme,
            bucket: bucket.to_owned(),
            key: Path::parse(parts.join("/")).map_err(object_store::Error::from)?,
        })
    }
}

impl Display for Uri {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}://{}/{}", self.scheme.name(), self.bucket, self.key)
    }
}

/// The folders that hold `key`, nearest first, without the bucket itself.
pub fn folders_above(key: &Path) -> impl Iterator<Item = Path> + use<> {
    std::iter::successors(key.parent(), Path::parent).take_while(|folder| !folder.is_root())
}

/// The key of the empty object, `folder/`, by which S3's and Google's own tools mark a folder.
pub fn marker(folder: &Path) -> Path {
    // Parsing would drop the last slash.
    folder.clone().join("")
}
