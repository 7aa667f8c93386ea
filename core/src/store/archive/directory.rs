//! An archive for tests of the engine alone: `file://` and a directory, with faults.
//!
//! Each request is a [step](crate::faults) under that directory: `get`, `put`, `list` or `delete`, and `stored` or `deleted`
//! after a change. A file there makes every process's requests fail: `down` at once, `hung` never answers, and `garbled` flips a bit
//! in all that is read.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::{ObjectStore, ObjectStores, Reply, Request, Response};
use crate::sys::{faults, random};
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct Directories;

struct Directory(PathBuf);

impl ObjectStores for Directories {
    fn open(&self, url: &str) -> Result<Arc<dyn ObjectStore>> {
        let path = url.strip_prefix("file://").ok_or_else(|| Error::invalid("tests have only file:// archives"))?;
        Ok(Arc::new(Directory(path.into())))
    }
}

impl ObjectStore for Directory {
    fn start(&self, request: Request, reply: Reply) -> Box<dyn Send + Sync> {
        if self.0.join("hung").exists() {
            return Box::new(reply);
        }
        reply.send(match self.answer(request) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Response::Missing),
            answer => answer.map_err(|error| error.to_string()),
        });
        Box::new(())
    }
}

impl Directory {
    fn step(&self, step: &'static str, name: &str) -> io::Result<PathBuf> {
        let path = self.0.join(name);
        if self.0.join("down").exists() {
            Err(io::Error::other("it is down"))
        } else {
            faults::step(step, &path).map(|()| path)
        }
    }

    fn answer(&self, request: Request) -> io::Result<Response> {
        match request {
            Request::Get { name, range } => {
                let mut bytes = fs::read(self.step("get", &name)?)?;
                if let Some(range) = range {
                    bytes.truncate(range.end as usize);
                    bytes.drain(..bytes.len().min(range.start as usize));
                }
                if self.0.join("garbled").exists() {
                    bytes.iter_mut().skip(9).step_by(100).for_each(|byte| *byte ^= 1);
                }
                Ok(Response::Bytes(bytes))
            }
            Request::Create { name, parts } => {
                let (path, unfinished) =
                    (self.step("put", &name)?, self.0.join(random().map_err(io::Error::other)?.to_string()));
                path.parent().map_or(Ok(()), fs::create_dir_all)?;
                fs::write(&unfinished, parts.iter().map(|part| (**part).as_ref()).collect::<Vec<_>>().concat())?;
                let _ = fs::hard_link(&unfinished, path);
                fs::remove_file(unfinished).and_then(|()| self.step("stored", &name)).map(|_| Response::Done)
            }
            Request::List { folder } => {
                let entries = fs::read_dir(self.step("list", folder)?).into_iter().flatten().flatten();
                Ok(Response::Names(entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()))
            }
            Request::Delete { names } => {
                for name in &names {
                    let _ = fs::remove_file(self.step("delete", name)?);
                    self.step("deleted", name)?;
                }
                Ok(Response::Done)
            }
        }
    }
}
