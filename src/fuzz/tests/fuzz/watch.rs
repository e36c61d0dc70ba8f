//! Ends the process if a case hangs, and keeps each input on disk in case it crashes.

use std::fs::{self, File};
use std::io::{Write, stderr};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Duration;
use std::{process, thread};

use millrace_fuzz::without_panics;

use crate::setting;

pub struct Watch {
    path: PathBuf,
    file: File,
    kept: usize,
    /// Told `true` when a case starts, and `false` when it ends.
    is_running: Sender<bool>,
}

impl Watch {
    pub fn new(name: &str) -> Self {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}-{}", process::id()));
        fs::create_dir_all(env!("CARGO_TARGET_TMPDIR")).unwrap();
        // Far above any case that ends, even on a busy machine.
        let limit = Duration::from_secs(setting("FUZZ_HANG_SECONDS").unwrap_or(120));
        let (is_running, news) = channel();
        let complaint = format!("a case hangs; its input is {}\n", path.display());
        thread::spawn(move || {
            let mut is_running = false;
            loop {
                match news.recv_timeout(limit) {
                    Ok(now) => is_running = now,
                    Err(RecvTimeoutError::Timeout) if is_running => {
                        // Not `eprint`, which the test harness holds back.
                        _ = stderr().write_all(complaint.as_bytes());
                        process::exit(1);
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        });
        let file = File::create(&path).unwrap();
        Self {
            path,
            file,
            kept: 0,
            is_running,
        }
    }

    /// Runs a case that `input` describes, and describes any panic.
    pub fn run<T>(&mut self, input: &[u8], case: impl FnOnce() -> T) -> Result<T, String> {
        self.file.write_all_at(input, 0).unwrap();
        self.file.set_len(input.len() as u64).unwrap();
        let outcome = without_panics(|| {
            self.is_running.send(true).unwrap();
            case()
        });
        self.is_running.send(false).unwrap();
        outcome
    }

    /// Gives the last input a file of its own.
    pub fn keep(&mut self) -> PathBuf {
        self.kept += 1;
        let copy = self.path.with_extension(self.kept.to_string());
        fs::copy(&self.path, &copy).unwrap();
        copy
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}
