use std::time::Duration;

use super::mock::Fault;
use super::{Code, Fixture, Scheme, code, pattern};
use crate::error::Result;
use crate::reader::Reader;

const MIB: usize = 1 << 20;
const SMALL_BLOCKS: (&str, &str) = ("S3_MULTI_PART_DOWNLOAD_CHUNK_SIZE", "1024");
const NO_RETRIES: (&str, &str) = ("MILLRACE_STORE_RETRY_SECS", "0");

fn read(reader: &Reader, offset: usize, count: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.read(offset as u64, count as u64, &mut |piece| {
        bytes.extend_from_slice(piece);
        Ok(())
    })?;
    Ok(bytes)
}

fn opened(f: &Fixture, contents: &[u8]) -> Reader {
    f.plant("x", contents);
    let reader = f.system.open(&f.uri("x")).unwrap();
    f.server.requests();
    reader
}

#[test]
fn any_range_is_read_from_any_thread() {
    let (f, contents) = (Fixture::new(Scheme::S3, &[SMALL_BLOCKS]), pattern(30_000));
    let reader = opened(&f, &contents);
    std::thread::scope(|scope| {
        for count in [0, 1, 1023, 1024, 2049, usize::MAX] {
            let (reader, contents) = (&reader, &contents);
            scope.spawn(move || {
                for offset in [0, 1, 1024, 29_999, 5000, 30_000, usize::MAX] {
                    let rest = contents.get(offset..).unwrap_or_default();
                    let expected = &rest[..count.min(rest.len())];
                    assert_eq!(read(reader, offset, count).unwrap(), expected);
                }
            });
        }
    });
}

#[test]
fn a_large_read_asks_for_a_bounded_number_of_ranges_at_once() {
    let f = Fixture::new(
        Scheme::S3,
        &[SMALL_BLOCKS, ("MILLRACE_STORE_PARALLEL", "3")],
    );
    let reader = opened(&f, &pattern(6 * 1024));
    f.server
        .fail(|_| Some(Fault::Slow(Duration::from_millis(300))));
    assert_eq!(reader.read_all().unwrap(), pattern(6 * 1024));
    assert_eq!(f.server.requests().len(), 6);
    assert!((2..=3).contains(&f.server.state().most_at_once));
}

#[test]
fn small_reads_share_blocks_unless_they_are_scattered() {
    let (f, contents) = (
        Fixture::new(Scheme::S3, &[SMALL_BLOCKS]),
        pattern(40 * 1024),
    );
    let reader = opened(&f, &contents);
    let pieces = (0..contents.len())
        .step_by(100)
        .map(|offset| read(&reader, offset, 100).unwrap());
    assert_eq!(pieces.flatten().collect::<Vec<_>>(), contents);
    assert_eq!(f.server.requests().len(), 40);

    read(&reader, 5000, 10).unwrap();
    let ranges: Vec<_> = f
        .server
        .requests()
        .iter()
        .map(|r| r.headers["range"].clone())
        .collect();
    assert_eq!(ranges, ["bytes=5000-5009"]);
}

#[test]
fn versions_are_never_mixed() {
    for f in Fixture::of_each_scheme(&[]) {
        let reader = opened(&f, b"old");
        f.plant("x", b"new");
        assert_eq!(code(reader.read_all()), Some(Code::FailedPrecondition));
    }
}

#[test]
fn a_large_file_goes_up_in_parts_and_appears_whole() {
    for f in Fixture::of_each_scheme(&[]) {
        let contents = pattern(16 * MIB + 5);
        let mut writer = f.system.create(&f.uri("x")).unwrap();
        contents
            .chunks(3 * MIB + 1)
            .for_each(|chunk| writer.append(chunk).unwrap());
        assert!(f.keys().is_empty());
        writer.publish().unwrap();
        let requests = f.server.requests();
        assert_eq!(
            requests
                .iter()
                .filter(|r| r.query.contains_key("partNumber"))
                .count(),
            3
        );
        assert!(f.read("x").unwrap() == contents);

        writer.append(b"more").unwrap();
        writer.publish().unwrap();
        assert_eq!(writer.length(), contents.len() as u64 + 4);
        assert!(f.server.state().objects["b/x"] == [&contents[..], b"more"].concat());
    }
}

#[test]
fn a_file_grows_by_being_written_again() {
    for f in Fixture::of_each_scheme(&[]) {
        for (length, expected) in [(0, "abc"), (3, "abcabc")] {
            let mut writer = f.system.append_to(&f.uri("log")).unwrap();
            assert_eq!(writer.length(), length);
            for piece in ["a", "bc"] {
                writer.append(piece.as_bytes()).unwrap();
                writer.publish().unwrap();
            }
            f.server.requests();
            writer.publish().unwrap();
            assert!(f.server.requests().is_empty());
            assert_eq!(f.read("log").unwrap(), expected.as_bytes());
        }
    }
}

#[test]
fn a_failed_or_abandoned_upload_leaves_the_old_object_and_no_parts() {
    for f in Fixture::of_each_scheme(&[NO_RETRIES]) {
        f.plant("x", b"old");
        for fails in [false, true] {
            let mut writer = f.system.create(&f.uri("x")).unwrap();
            writer.append(&pattern(8 * MIB + 1)).unwrap();
            assert_eq!(f.server.state().uploads.len(), 1);
            if fails {
                f.server
                    .fail(|request| (request.method == "PUT").then_some(Fault::Status(500)));
                assert_eq!(code(writer.publish()), Some(Code::Unavailable));
                f.server.fail(|_| None);
                assert_eq!(code(writer.append(b"rest")), Some(Code::Unavailable));
                assert_eq!(code(writer.publish()), Some(Code::Unavailable));
            }
            drop(writer);
            assert!(f.server.state().uploads.is_empty());
            assert_eq!(f.read("x").unwrap(), b"old");
        }
    }
}

#[test]
fn passing_faults_are_retried() {
    for f in Fixture::of_each_scheme(&[]) {
        let mut faults = [
            Some(Fault::Status(503)),
            None,
            Some(Fault::Status(429)),
            None,
        ]
        .into_iter()
        .cycle();
        f.server.fail(move |_| faults.next()?);
        f.write("x", &pattern(1000)).unwrap();
        let reader = f.system.open(&f.uri("x")).unwrap();
        f.server.requests();
        let mut cut = Some(Fault::Cut);
        f.server.fail(move |_| cut.take());
        assert_eq!(reader.read_all().unwrap(), pattern(1000));
        assert_eq!(f.server.requests().len(), 2);
    }
}

#[test]
fn lasting_faults_get_their_codes() {
    let f = Fixture::new(Scheme::S3, &[("AWS_MAX_ATTEMPTS", "2")]);
    let reader = opened(&f, b"contents");
    for (status, expected, attempts) in [
        (503, Code::Unavailable, 2),
        (403, Code::PermissionDenied, 1),
        (401, Code::Unauthenticated, 1),
    ] {
        f.server.fail(move |_| Some(Fault::Status(status)));
        assert_eq!(code(reader.read_all()), Some(expected));
        assert_eq!(f.server.requests().len(), attempts);
        assert_eq!(code(f.system.children(&f.uri(""))), Some(expected));
        f.server.requests();
    }
    f.server.fail(|_| None);
    assert_eq!(reader.read_all().unwrap(), b"contents");

    let f = Fixture::new(Scheme::S3, &[NO_RETRIES, ("S3_REQUEST_TIMEOUT_MSEC", "50")]);
    f.server
        .fail(|_| Some(Fault::Slow(Duration::from_secs(60))));
    assert_eq!(
        code(f.system.stat(&f.uri("x"))),
        Some(Code::DeadlineExceeded)
    );
}

#[test]
fn the_threads_that_write_to_sockets_take_no_sigpipe() {
    let status = async { Ok(std::fs::read_to_string("/proc/thread-self/status").unwrap()) };
    let status = crate::runtime::run(status).unwrap();
    let blocked = status.lines().find_map(|line| line.strip_prefix("SigBlk:"));
    let blocked = u64::from_str_radix(blocked.unwrap().trim(), 16).unwrap();
    assert_ne!(blocked & 1 << (libc::SIGPIPE - 1), 0);
}
