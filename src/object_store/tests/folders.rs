use super::mock::PAGE;
use super::{Code, Fixture, code};
use crate::cache::Stat;
use crate::file_system::Undeleted;
use crate::uri::Uri;

#[test]
fn names_are_cleaned_or_refused() {
    let clean = |text| Uri::parse(text).map(|uri| uri.to_string());
    assert_eq!(clean("s3://b//x/./y/../z/").unwrap(), "s3://b/x/z");
    assert_eq!(clean("gs://b/../../c").unwrap(), "gs://b/c");
    assert_eq!(clean("gs://b").unwrap(), "gs://b/");
    for bad in [
        "s3://",
        "s3:///x",
        "s3://a b/x",
        "s3://../x",
        "s3://b?x",
        "ram://b",
    ] {
        assert_eq!(code(clean(bad)), Some(Code::InvalidArgument), "{bad}");
    }
    assert_eq!(code(clean("s3://b/x\ny")), Some(Code::FailedPrecondition));
}

#[test]
fn folders_are_marked_as_other_tools_mark_them() {
    for f in Fixture::of_each_scheme(&[]) {
        f.system.create_folders(&f.uri("a/b")).unwrap();
        assert_eq!(f.keys(), ["b/a/", "b/a/b/"]);
        assert_eq!(f.children("a"), ["b"]);
        assert!(f.children("a/b").is_empty());
        assert_eq!(
            code(f.system.create_folder(&f.uri("a"))),
            Some(Code::AlreadyExists)
        );
        assert_eq!(
            code(f.system.delete_folder(&f.uri("a"))),
            Some(Code::FailedPrecondition)
        );
        f.system.delete_folder(&f.uri("a/b")).unwrap();
        assert_eq!(f.keys(), ["b/a/"]);
        assert_eq!(code(f.system.stat(&f.uri("a/b"))), Some(Code::NotFound));
    }
}

#[test]
fn files_and_folders_are_not_mistaken_for_each_other() {
    for f in Fixture::of_each_scheme(&[]) {
        f.plant("implied/file", b"");
        let (system, folder, file) = (&f.system, &f.uri("implied"), &f.uri("implied/file"));
        assert_eq!(system.stat(folder).unwrap(), Stat::Folder);
        assert_eq!(code(system.stat(&f.uri("impl"))), Some(Code::NotFound));
        for refusal in [
            code(system.open(folder)),
            code(system.create(folder)),
            code(system.append_to(folder)),
            code(system.delete_file(folder)),
            code(system.copy(file, folder)),
            code(system.rename(folder, &f.uri("other"))),
            code(system.children(file)),
            code(system.delete_folder(file)),
            code(system.create_folders(&f.uri("implied/file/below"))),
            code(system.delete_folder(&f.uri(""))),
        ] {
            assert_eq!(refusal, Some(Code::FailedPrecondition));
        }
        assert_eq!(f.keys(), ["b/implied/file"]);
        let nowhere = format!("{}://missing", f.scheme.name());
        assert_eq!(code(system.children(&nowhere)), Some(Code::NotFound));
        assert_eq!(
            code(system.create_folders(&(nowhere + "/a"))),
            Some(Code::NotFound)
        );
    }
}

#[test]
fn a_long_listing_is_read_to_its_last_page() {
    for f in Fixture::of_each_scheme(&[]) {
        let names: Vec<_> = (100..100 + 3 * PAGE + 1).map(|n| n.to_string()).collect();
        for (name, ending) in names.iter().zip(["", "/x"].iter().cycle()) {
            f.plant(&format!("d/{name}{ending}"), b"");
        }
        assert_eq!(f.children("d"), names);
        let requests = f.server.requests();
        let later_pages = requests
            .iter()
            .filter(|r| r.query.contains_key("continuation-token"));
        assert_eq!(later_pages.count(), 3);
    }
}

#[test]
fn a_recursive_deletion_counts_what_it_must_leave() {
    for f in Fixture::of_each_scheme(&[]) {
        for key in ["t/", "t/a", "t/empty/", "t/sub/kept", "t/sub/z", "t2"] {
            f.plant(key, b"");
        }
        f.server.state().protected.insert("b/t/sub/kept".into());
        let (left, outcome) = f.system.delete_tree(&f.uri("t"));
        assert_eq!(
            left,
            Undeleted {
                files: 1,
                folders: 2
            }
        );
        assert_eq!(code(outcome), Some(Code::PermissionDenied));
        assert_eq!(f.keys(), ["b/t/", "b/t/sub/kept", "b/t2"]);

        f.server.state().protected.clear();
        let (left, outcome) = f.system.delete_tree(&f.uri("t"));
        assert_eq!((left, code(outcome)), (Undeleted::default(), None));
        assert_eq!(f.keys(), ["b/t2"]);
        let (left, outcome) = f.system.delete_tree(&f.uri("t"));
        assert_eq!(
            (left, code(outcome)),
            (Undeleted::ROOT, Some(Code::NotFound))
        );
    }
}

#[test]
fn files_are_renamed_within_and_between_buckets() {
    for f in Fixture::of_each_scheme(&[]) {
        let odd = "a b+c%d/é?#";
        f.write(odd, b"contents").unwrap();
        f.system.rename(&f.uri(odd), &f.uri("x")).unwrap();
        f.system.rename(&f.uri("x"), &f.uri("./x")).unwrap();
        assert_eq!(f.keys(), ["b/x"]);
        let other = format!("{}://c/y", f.scheme.name());
        f.system.rename(&f.uri("x"), &other).unwrap();
        assert_eq!(f.keys(), ["c/y"]);
        assert_eq!(f.server.state().objects["c/y"], b"contents");
        assert_eq!(
            code(f.system.rename(&f.uri("x"), &other)),
            Some(Code::NotFound)
        );
    }
}
