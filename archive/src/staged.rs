//! What an upload to a directory leaves when its process is killed: a file `NAME#1`, which the client never lists.
//!
//! It may have records that are erased later. So it is listed as `NAME`, and deleted with that.

use std::path::PathBuf;
use std::{fs, io};

/// A head that was never finished must not look like the latest, and has no records.
pub(crate) const FOLDER: &str = "objects";

/// The archive's directory.
#[derive(Clone)]
pub(crate) struct Staged(pub PathBuf);

impl Staged {
    /// The names of the objects that such files were to become.
    pub async fn list(&self) -> object_store::Result<Vec<String>> {
        self.run(|files| Ok(files.into_iter().map(|(name, _)| name).collect())).await
    }

    pub async fn delete(&self, names: Vec<String>) -> object_store::Result<()> {
        let remove = |path| fs::remove_file(path).or_else(|error| absent(error, ()));
        let is_named = move |(name, _): &(String, _)| names.contains(&format!("{FOLDER}/{name}"));
        self.run(move |files| files.into_iter().filter(is_named).try_for_each(|(_, path)| remove(path))).await
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(Vec<(String, PathBuf)>) -> io::Result<T> + Send + 'static,
    ) -> object_store::Result<T> {
        let folder = self.0.join(FOLDER);
        let done = tokio::task::spawn_blocking(move || {
            let entries =
                fs::read_dir(folder).and_then(Iterator::collect).or_else(|error| absent(error, Vec::new()))?;
            let staged = |it: fs::DirEntry| Some((it.file_name().to_str()?.split_once('#')?.0.to_owned(), it.path()));
            work(entries.into_iter().filter_map(staged).collect())
        });
        let done = done.await.unwrap_or_else(|error| Err(io::Error::other(error)));
        done.map_err(|error| object_store::Error::Generic { store: "LocalFileSystem", source: error.into() })
    }
}

fn absent<T>(error: io::Error, nothing: T) -> io::Result<T> {
    if error.kind() == io::ErrorKind::NotFound { Ok(nothing) } else { Err(error) }
}
