//! Which file system serves each scheme.

use millrace_tensor::{Result, bail, ensure, error};
use parking_lot::RwLock;

use crate::confinement::{self, Access};
use crate::local::Local;
use crate::name::{is_scheme, split_scheme};
use crate::ram::Ram;
use crate::{FileSystem, shown};

type Entry = (Vec<u8>, &'static dyn FileSystem);

/// Nothing is ever taken out, so open files need not keep their file system alive.
static REGISTERED: RwLock<Vec<Entry>> = RwLock::new(Vec::new());

fn built_in(scheme: &[u8]) -> Option<&'static dyn FileSystem> {
    static RAM: Ram = Ram::new();
    match scheme {
        b"" | b"file" => Some(&Local),
        b"ram" => Some(&RAM),
        _ => None,
    }
}

fn among(registered: &[Entry], scheme: &[u8]) -> Option<&'static dyn FileSystem> {
    let entry = registered.iter().find(|(known, _)| known == scheme);
    entry.map(|(_, system)| *system)
}

/// The file system of a name that is only to be read.
pub(crate) fn system_to_read(name: &[u8]) -> Result<&'static dyn FileSystem> {
    system_for(name, Access::Read)
}

pub(crate) fn system_of(name: &[u8]) -> Result<&'static dyn FileSystem> {
    system_for(name, Access::Write)
}

/// The only way to a file system, and so the one place that confines untrusted models.
fn system_for(name: &[u8], access: Access) -> Result<&'static dyn FileSystem> {
    confinement::check(name, access)?;
    let (scheme, _) = split_scheme(name);
    let system = built_in(scheme).or_else(|| among(&REGISTERED.read(), scheme));
    system.ok_or_else(|| {
        let (scheme, name) = (shown(scheme), shown(name));
        error!(
            Unimplemented,
            "File system scheme '{scheme}' not implemented (file: '{name}')"
        )
    })
}

/// The file system of both names, if they have the same.
pub(crate) fn shared_system(
    first: &[u8],
    second: &[u8],
) -> Result<Option<&'static dyn FileSystem>> {
    let schemes = [first, second].map(|name| match split_scheme(name).0 {
        b"file" => b"",
        scheme => scheme,
    });
    let (system, _) = (system_of(first)?, system_of(second)?);
    Ok((schemes[0] == schemes[1]).then_some(system))
}

/// Says whether [`register`] would take these schemes now, before work is spent on their systems.
pub fn check_schemes(schemes: &[&[u8]]) -> Result<()> {
    check(&REGISTERED.read(), schemes)
}

fn check(registered: &[Entry], schemes: &[&[u8]]) -> Result<()> {
    for (position, scheme) in schemes.iter().enumerate() {
        let is_taken = built_in(scheme).or(among(registered, scheme)).is_some();
        if is_taken || schemes[..position].contains(scheme) {
            bail!(
                AlreadyExists,
                "File system for '{}' already registered",
                shown(scheme)
            );
        }
        ensure!(
            is_scheme(scheme),
            "'{}' cannot be a URI scheme, which is a letter and then letters, digits or dots",
            shown(scheme)
        );
    }
    Ok(())
}

/// Adds all of these file systems under their schemes for the life of the process, or none.
pub fn register(systems: Vec<(Vec<u8>, Box<dyn FileSystem>)>) -> Result<()> {
    let schemes: Vec<_> = systems.iter().map(|(scheme, _)| &scheme[..]).collect();
    let mut registered = REGISTERED.write();
    check(&registered, &schemes)?;
    let systems = systems.into_iter();
    registered.extend(systems.map(|(scheme, system)| (scheme, &*Box::leak(system))));
    Ok(())
}
