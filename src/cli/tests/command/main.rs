//! The command as a user runs it, and the code in the docs.

mod bench;
mod docs;
mod inspect;
mod run;

use std::fs;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// A folder to work in, with links to the models `signatures`, `functions`, `tagged` and `digits`.
struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        for (name, target) in [
            ("signatures", "capi-tests/models/signatures"),
            ("functions", "capi-tests/models/functions"),
            ("tagged", "capi-tests/models/tagged"),
            ("digits", "c-examples/digits-model"),
            ("numpy", "src/cli/tests/command/numpy"),
        ] {
            std::os::unix::fs::symlink(format!("{ROOT}/{target}"), folder.path().join(name))
                .unwrap();
        }
        Self(folder)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    /// `line` is the arguments, split at spaces.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_millrace"));
        command.current_dir(&self.0).args(line.split(' '));
        command
    }

    /// What the command prints, which must exit with `code` and report no error.
    #[track_caller]
    fn prints(&self, line: &str, code: i32) -> String {
        let Output {
            status,
            stdout,
            stderr,
        } = self.command(line).output().unwrap();
        assert_eq!(
            (status.code(), &*String::from_utf8_lossy(&stderr)),
            (Some(code), ""),
            "{line}"
        );
        String::from_utf8(stdout).unwrap()
    }

    #[track_caller]
    fn json(&self, line: &str, code: i32) -> Value {
        serde_json::from_str(&self.prints(&format!("{line} --json"), code)).unwrap()
    }

    #[track_caller]
    fn fails(&self, line: &str, cause: &str) {
        let Output {
            status,
            stdout,
            stderr,
        } = self.command(line).output().unwrap();
        let message = String::from_utf8_lossy(&stderr);
        assert!(message.contains(cause), "{line}: {message}");
        assert_eq!((status.code(), stdout.len()), (Some(1), 0), "{line}");
    }
}

#[test]
fn a_closed_pipe_is_no_error_but_a_full_disk_is() {
    let scratch = Scratch::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let closed = scratch
        .command("inspect tagged")
        .stdout(writer)
        .output()
        .unwrap();
    assert_eq!((closed.status.code(), closed.stderr.len()), (Some(0), 0));

    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    let full = scratch
        .command("inspect tagged")
        .stdout(full)
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&full.stderr).contains("cannot write the result"));
    assert_eq!(full.status.code(), Some(1));
}
