//! The host's standard output and error.

use std::time::Duration;

use parking_lot::Mutex;

use super::os;

/// One of the host's two streams of text.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Console {
    Output,
    Error,
}

impl Console {
    /// Writes all of `text`, unmixed with that of the library's other threads. A stream that is
    /// closed or has no reader is the host's choice: the text is lost, and no `SIGPIPE` is raised.
    pub fn write(self, text: &[u8]) {
        static TURNS: [Mutex<()>; 2] = [const { Mutex::new(()) }; 2];
        let _inside = super::enter();
        // After a torn fork, the turn may be that of a thread which is gone.
        let _turn = TURNS[self as usize].try_lock_for(Duration::from_secs(1));
        os::write_without_signal(self, text);
    }
}
