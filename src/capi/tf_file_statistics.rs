//! `tensorflow/c/tf_file_statistics.h`: what is known of a file.

use millrace_files::Stat;

/// What is known of a file or directory.
#[repr(C)]
#[derive(Default)]
pub struct TF_FileStatistics {
    /// The size in bytes.
    pub length: i64,
    /// When it last changed, in nanoseconds since 1970.
    pub mtime_nsec: i64,
    /// Whether it is a directory.
    pub is_directory: bool,
}

impl From<Stat> for TF_FileStatistics {
    fn from(stat: Stat) -> Self {
        Self {
            length: stat.size.cast_signed(),
            mtime_nsec: stat.modified,
            is_directory: stat.is_folder,
        }
    }
}

impl From<TF_FileStatistics> for Stat {
    fn from(stats: TF_FileStatistics) -> Self {
        Self {
            size: stats.length.cast_unsigned(),
            modified: stats.mtime_nsec,
            is_folder: stats.is_directory,
        }
    }
}
