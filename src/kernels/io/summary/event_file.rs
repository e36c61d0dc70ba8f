//! The file of events that TensorBoard follows.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, UNIX_EPOCH};

use millrace_compute::host::os::HOST_NAME_FILE;
use millrace_exec::log::{self, Severity};
use millrace_files::{Compression, GrowingFile, Stream, create_folders, frame_record, join};
use millrace_tensor::Result;

use super::messages::{Event, SourceMetadata, encode};

/// The time that an event carries.
pub(super) fn wall_time() -> f64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// An open file, and the events that are yet to be written to it. Dropping it writes them.
pub(super) struct EventFile {
    file: GrowingFile,
    pending: Vec<u8>,
    pending_count: usize,
    most_pending: usize,
    flushed_at: Instant,
    longest_wait: Duration,
}

impl EventFile {
    /// Starts a file with a new name in `folder`.
    pub(super) fn create(
        folder: &[u8],
        suffix: &[u8],
        most_pending: usize,
        longest_wait: Duration,
    ) -> Result<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        create_folders(folder)?;
        let (wall_time, host) = (wall_time(), host_name());
        let (seconds, process, count) = (
            wall_time as u64,
            std::process::id(),
            COUNT.fetch_add(1, Relaxed),
        );
        let dot = if suffix.starts_with(b".") { "" } else { "." };
        let name = format!("events.out.tfevents.{seconds:010}.{host}.{process}.{count}{dot}");
        let mut file = Self {
            file: GrowingFile::create(join(folder, [name.as_bytes(), suffix].concat()))?,
            pending: Vec::new(),
            pending_count: 0,
            most_pending,
            flushed_at: Instant::now(),
            longest_wait,
        };
        file.add(&encode(&Event {
            wall_time,
            file_version: Some("brain.Event:2".into()),
            source_metadata: Some(SourceMetadata {
                writer: "millrace".into(),
            }),
            ..Event::default()
        })?)?;
        file.flush()?;
        Ok(file)
    }

    /// Adds an encoded event, and flushes if too many have waited, or for too long.
    pub(super) fn add(&mut self, event: &[u8]) -> Result<()> {
        frame_record(event, &mut self.pending)?;
        self.pending_count += 1;
        if self.pending_count > self.most_pending || self.flushed_at.elapsed() > self.longest_wait {
            self.flush()?;
        }
        Ok(())
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        self.file.append(&self.pending)?;
        self.pending.clear();
        (self.pending_count, self.flushed_at) = (0, Instant::now());
        Ok(())
    }
}

impl Drop for EventFile {
    fn drop(&mut self) {
        if let Err(error) = self.flush() {
            log::write(Severity::Error, format_args!("summaries are lost: {error}"));
        }
    }
}

/// It keeps apart the files of machines that share a folder.
fn host_name() -> String {
    let mut name = Vec::new();
    // Read as any other file is, so that a confined model does not learn it.
    let read =
        |file: &str| Stream::open(file.as_bytes(), Compression::None, 0)?.read_line(&mut name);
    match HOST_NAME_FILE.map(read) {
        Some(Ok(true)) => String::from_utf8_lossy(&name).replace('/', "_"),
        _ => "localhost".into(),
    }
}
