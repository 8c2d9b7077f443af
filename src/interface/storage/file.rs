//! Reads files, and replaces them atomically.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use super::envelope::{HEADER_BYTES, declared_len};
use crate::error::{Result, error};
use crate::memory;

/// Reads a saved file, and no more of any other than its first bytes.
pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    let failed = |cause: io::Error| error!(Io, "{cause}: {}", path.display());
    let mut file = File::open(path).map_err(failed)?;
    let mut bytes = Vec::new();
    (&mut file).take(HEADER_BYTES as u64).read_to_end(&mut bytes).map_err(failed)?;
    // One byte more than declared shows whether the file goes on.
    let rest = declared_len(&bytes)? - HEADER_BYTES as u64 + 1;
    memory::reserve(&mut bytes, rest.min(file.metadata().map_err(failed)?.len()) as usize)?;
    file.take(rest).read_to_end(&mut bytes).map_err(failed)?;
    Ok(bytes)
}

pub(super) fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    write_beside_and_rename(path, bytes).map_err(|cause| error!(Io, "{cause}: saving {}", path.display()))
}

fn write_beside_and_rename(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // Follow a link, so that its target is replaced and the link stays.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let old = fs::metadata(&path).ok();
    let folder = path.parent().filter(|_| old.as_ref().is_none_or(fs::Metadata::is_file));
    let folder = folder.ok_or_else(|| io::Error::other("not a regular file"))?;

    let mut temporary = tempfile::Builder::new().prefix(".experior-").make_in(folder, |path| File::create_new(path))?;
    if let Some(old) = old {
        temporary.as_file().set_permissions(old.permissions())?;
    }
    temporary.write_all(bytes)?;
    temporary.as_file().sync_all()?;
    temporary.persist(&path)?;
    // Makes the rename survive a loss of power. The file is in place even where this is not offered.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}
