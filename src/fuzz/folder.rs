//! A folder's files as one message.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;

use millrace_files::{is_folder, join, list, name, read, shown, write};
use millrace_proto::{Bytes, Message};
use prost::encoding::{decode_varint, encode_varint};

use crate::in_repository;

/// Files by their names within a folder.
#[derive(Clone, Message, PartialEq)]
pub struct Folder {
    /// Those that are written as they are.
    #[prost(btree_map = "string, bytes", tag = 1)]
    pub files: BTreeMap<String, Bytes>,
    /// Sorted tables, which get right checksums, or a mutation would reach nothing behind those.
    #[prost(btree_map = "string, message", tag = 2)]
    tables: BTreeMap<String, Table>,
}

/// A table of one block.
#[derive(Clone, Message, PartialEq)]
struct Table {
    #[prost(message, repeated, tag = 1)]
    entries: Vec<Entry>,
    /// What follows the entries in the block. It may spell more of them.
    #[prost(bytes = "vec", tag = 2)]
    tail: Vec<u8>,
}

#[derive(Clone, Message, PartialEq)]
struct Entry {
    #[prost(bytes = "vec", tag = 1)]
    key: Vec<u8>,
    #[prost(bytes = "vec", tag = 2)]
    value: Vec<u8>,
}

const MAGIC: [u8; 8] = 0xdb47_7524_8b80_fb57_u64.to_le_bytes();
const FOOTER_LEN: usize = 48;
/// A block's end: one place at which a search may start, and the count of those.
const RESTARTS: [u8; 8] = [0, 0, 0, 0, 1, 0, 0, 0];

impl Folder {
    /// The files below a folder of the repository.
    pub fn of_repository(name: &str) -> Self {
        Self::read(in_repository(name).as_os_str().as_bytes())
    }

    /// The files below a folder of any scheme.
    pub fn read(root: &[u8]) -> Self {
        let (mut folder, mut pending) = (Self::default(), list(root).unwrap());
        while let Some(name) = pending.pop() {
            let whole = join(root, &name);
            if is_folder(&whole).unwrap() {
                pending.extend(list(whole).unwrap().iter().map(|child| join(&name, child)));
            } else {
                (folder.files).insert(shown(&name).into(), read(whole).unwrap().into());
            }
        }
        folder
    }

    /// Writes the files below `root`, except those whose names cannot be there.
    pub fn write(&self, root: &[u8]) {
        let tables = (self.tables.iter()).map(|(name, table)| (name, table.to_file().into()));
        let files = (self.files.iter()).map(|(name, file)| (name, file.clone()));
        for (name, contents) in files.chain(tables) {
            if !name::climbs(name.as_bytes()) {
                _ = write(join(root, ["./", name].concat()), &contents);
            }
        }
    }

    /// The same with its small tables taken apart, into entries or else into their bare blocks.
    pub(crate) fn with_open_tables(mut self, as_entries: bool) -> Self {
        let tables = self.files.extract_if(.., |_, file| file.ends_with(&MAGIC));
        self.tables = (tables.map(|(name, file)| (name, Table::of(&file, as_entries)))).collect();
        self
    }
}

impl Table {
    fn of(file: &[u8], as_entries: bool) -> Self {
        let number = |bytes: &mut &[u8]| decode_varint(bytes).unwrap() as usize;
        // The footer starts with the offset of the second block, which follows the first's checksum.
        let block = &file[..number(&mut &file[file.len() - FOOTER_LEN..]) - 5];
        let (mut entries, mut key, mut tail) = (Vec::new(), Vec::new(), block.to_vec());
        if as_entries {
            let (rest, &restarts) = block.split_last_chunk().unwrap();
            let mut rest = &rest[..rest.len() - 4 * u32::from_le_bytes(restarts) as usize];
            while !rest.is_empty() {
                let [kept, added, len] = [(); 3].map(|()| number(&mut rest));
                key = [&key[..kept], rest.split_off(..added).unwrap()].concat();
                let (key, value) = (key.clone(), rest.split_off(..len).unwrap().to_vec());
                entries.push(Entry { key, value });
            }
            tail = RESTARTS.into();
        }
        Self { entries, tail }
    }

    fn to_file(&self) -> Vec<u8> {
        let mut file = Vec::new();
        let value = self.append_to(&mut file);
        let of_index = |entries| Self {
            entries,
            tail: RESTARTS.into(),
        };
        let mut footer = of_index(Vec::new()).append_to(&mut file);
        footer.extend(
            of_index(vec![Entry {
                key: vec![0xff],
                value,
            }])
            .append_to(&mut file),
        );
        footer.resize(FOOTER_LEN - MAGIC.len(), 0);
        [&file[..], &footer, &MAGIC].concat()
    }

    /// Appends the block, and gives its encoded place.
    fn append_to(&self, file: &mut Vec<u8>) -> Vec<u8> {
        let put = |numbers: &[usize], to: &mut Vec<u8>| {
            numbers
                .iter()
                .for_each(|&number| encode_varint(number as u64, to));
        };
        let (start, mut place) = (file.len(), Vec::new());
        for Entry { key, value } in &self.entries {
            put(&[0, key.len(), value.len()], file);
            file.extend([&key[..], value].concat());
        }
        file.extend(&self.tail);
        put(&[start, file.len() - start], &mut place);
        // No compression.
        file.push(0);
        let masked = (crc32c::crc32c(&file[start..]).rotate_right(15)).wrapping_add(0xa282_ead8);
        file.extend(masked.to_le_bytes());
        place
    }
}
