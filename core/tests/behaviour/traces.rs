//! What a directory's files have in them, compressed or not.

use std::path::{Path, PathBuf};

/// The files under a directory, with their sizes.
pub fn files_in(directory: &Path) -> Vec<(PathBuf, u64)> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let each = entries.filter_map(|entry| Some((entry.path(), entry.metadata().ok()?)));
    each.flat_map(|(path, about)| if about.is_dir() { files_in(&path) } else { vec![(path, about.len())] }).collect()
}

/// The files whose bytes pass a test, or those of a compressed frame in them.
pub fn files_where(directory: &Path, test: impl Fn(&[u8]) -> bool) -> Vec<PathBuf> {
    let holds = |path: &PathBuf| {
        let bytes = std::fs::read(path).unwrap_or_default();
        let mut frames = memchr::memmem::find_iter(&bytes, &[0x28, 0xb5, 0x2f, 0xfd]).filter_map(|at| {
            let size = zstd::zstd_safe::find_frame_compressed_size(&bytes[at..]).ok()?;
            zstd::decode_all(&bytes[at..at + size]).ok()
        });
        test(&bytes) || frames.any(|frame| test(&frame))
    };
    files_in(directory).into_iter().map(|(path, _)| path).filter(holds).collect()
}
