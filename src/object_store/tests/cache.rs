use std::time::Duration;

use object_store::path::Path;

use super::{Code, Fixture, Scheme, code};
use crate::cache::{Answer, Cache, Stat};

fn file(size: u64) -> Stat {
    Stat::File {
        size,
        modified_nanos: 1_000_000_000_000_000_000,
    }
}

#[test]
fn answers_are_reused_until_a_change_outdates_them() {
    for f in Fixture::of_each_scheme(&[("MILLRACE_STORE_CACHE_MAX_AGE", "3600")]) {
        let stat = |key| f.system.stat(&f.uri(key));
        f.plant("d/one", b"1");
        assert_eq!(f.children("d"), ["one"]);
        f.server.requests();
        assert_eq!(f.children("d"), ["one"]);
        assert_eq!(stat("d/one").unwrap(), file(1));
        assert!(f.server.requests().is_empty());

        f.write("d/one", b"123").unwrap();
        assert_eq!(stat("d/one").unwrap(), file(3));
        assert_eq!(f.children("d"), ["one"]);
        f.write("d/deep/er/two", b"").unwrap();
        assert_eq!(f.children("d"), ["deep", "one"]);
        f.system.delete_file(&f.uri("d/deep/er/two")).unwrap();
        assert_eq!(code(stat("d/deep")), Some(Code::NotFound));
        assert_eq!(f.children("d"), ["one"]);

        // What another client does: a new file is found, and an opened one is never stale.
        f.plant("d/new", b"");
        f.plant("d/one", b"12345");
        assert_eq!(stat("d/new").unwrap(), file(0));
        assert_eq!(f.read("d/one").unwrap(), b"12345");
        assert_eq!(f.children("d"), ["one"]);
        f.system.clear_caches();
        assert_eq!(f.children("d"), ["new", "one"]);
    }
}

#[test]
fn an_age_of_zero_turns_the_cache_off() {
    for (scheme, name) in [
        (Scheme::S3, "MILLRACE_STORE_CACHE_MAX_AGE"),
        (Scheme::Gs, "GCS_STAT_CACHE_MAX_AGE"),
    ] {
        let f = Fixture::new(scheme, &[(name, "0")]);
        for contents in ["a", "ab"] {
            f.plant("x", contents.as_bytes());
            assert_eq!(
                f.system.stat(&f.uri("x")).unwrap(),
                file(contents.len() as u64)
            );
        }
    }
}

fn keep(cache: &Cache, key: &str) {
    cache.keep(cache.ask(), &key.into(), Answer::Stat(file(0)));
}

fn has(cache: &Cache, key: &str) -> bool {
    cache.stat(&key.into()).is_some()
}

#[test]
fn the_least_recently_used_goes_first() {
    let cache = Cache::new(Duration::MAX, 3);
    ["a", "b", "c"].iter().for_each(|key| keep(&cache, key));
    assert!(has(&cache, "a"));
    keep(&cache, "d");
    assert_eq!(
        ["b", "c", "a", "d"].map(|key| has(&cache, key)),
        [false, true, true, true]
    );

    let listing = |count| {
        let names = (0..count).map(|n: u8| (n.to_string(), file(0)));
        Answer::Listing(std::sync::Arc::new(names.collect()))
    };
    cache.keep(cache.ask(), &"small".into(), listing(1));
    cache.keep(cache.ask(), &"large".into(), listing(3));
    let kept = ["a", "d", "small/0", "large"].map(|key| has(&cache, key));
    assert_eq!(kept, [false, true, true, false]);
}

#[test]
fn old_and_overtaken_answers_are_not_given() {
    let brief = Cache::new(Duration::from_millis(1), 10);
    keep(&brief, "a");
    std::thread::sleep(Duration::from_millis(2));
    assert!(!has(&brief, "a"));

    let (cache, key) = (Cache::new(Duration::MAX, 10), Path::from("a"));
    let asked = cache.ask();
    cache.forget(&key);
    cache.keep(asked, &key, Answer::Stat(file(0)));
    assert!(!has(&cache, "a"));
}
