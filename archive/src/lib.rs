//! Carries out the engine's requests to an archive, through the `object_store` crate.

mod address;
mod failure;
mod runtime;
mod staged;

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use hublog_core::Result;
use hublog_core::archive::{ObjectStore, ObjectStores, Payload, Reply, Request, Response};
use object_store::path::Path;
use object_store::{GetOptions, PutMode};

use self::runtime::Runtime;
use self::staged::Staged;

/// S3 and the stores that speak its protocol, Google Cloud Storage, Azure Blob Storage, and directories.
#[derive(Debug)]
pub struct Stores;

impl ObjectStores for Stores {
    fn open(&self, url: &str) -> Result<Arc<dyn ObjectStore>> {
        let bucket = Some(Arc::new(address::connect(url)?));
        Ok(Arc::new(Store { runtime: Runtime::of_process()?, bucket }))
    }
}

struct Store {
    runtime: Arc<Runtime>,
    bucket: Option<Arc<Bucket>>,
}

impl ObjectStore for Store {
    fn start(&self, request: Request, reply: Reply) -> Box<dyn Send + Sync> {
        let bucket = self.bucket.clone();
        Box::new(self.runtime.spawn(async move {
            if let Some(bucket) = bucket {
                reply.send(bucket.answer(request).await.map_err(|error| failure::describe(&error)));
            }
        }))
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if self.runtime.is_inherited() {
            // Its connections are the parent's.
            std::mem::forget(self.bucket.take());
        }
    }
}

struct Bucket {
    client: Box<dyn object_store::ObjectStore>,
    prefix: Path,
    /// For an archive in a directory.
    staged: Option<Staged>,
}

struct Part(Payload);

impl AsRef<[u8]> for Part {
    fn as_ref(&self) -> &[u8] {
        (*self.0).as_ref()
    }
}

impl Bucket {
    fn path(&self, name: &str) -> Path {
        self.prefix.parts().chain(Path::from(name).parts()).collect()
    }

    async fn answer(&self, request: Request) -> object_store::Result<Response> {
        use object_store::Error::{AlreadyExists, NotFound, Precondition};
        match request {
            Request::Get { name, range } => {
                match self.client.get_opts(&self.path(&name), GetOptions::new().with_range(range)).await {
                    Err(NotFound { .. }) => Ok(Response::Missing),
                    found => Ok(Response::Bytes(found?.bytes().await?.into())),
                }
            }
            Request::Create { name, parts } => {
                let payload = parts.into_iter().map(|part| Bytes::from_owner(Part(part))).collect();
                match self.client.put_opts(&self.path(&name), payload, PutMode::Create.into()).await {
                    Ok(_) | Err(AlreadyExists { .. } | Precondition { .. }) => Ok(Response::Done),
                    Err(error) => Err(error),
                }
            }
            Request::List { folder } => {
                let listed = self.client.list_with_delimiter(Some(&self.path(folder))).await?;
                let names = listed.objects.iter().filter_map(|object| object.location.filename());
                let mut names: Vec<_> = names.map(str::to_owned).collect();
                if let Some(staged) = self.staged.as_ref().filter(|_| folder == staged::FOLDER) {
                    names.extend(staged.list().await?);
                }
                Ok(Response::Names(names))
            }
            Request::Delete { names } => {
                let paths: Vec<_> = names.iter().map(|name| Ok(self.path(name))).collect();
                if let Some(staged) = &self.staged {
                    staged.delete(names).await?;
                }
                let deletions = self.client.delete_stream(stream::iter(paths).boxed());
                let done = deletions.map(|deleted| match deleted {
                    Ok(_) | Err(NotFound { .. }) => Ok(()),
                    Err(error) => Err(error),
                });
                done.try_collect().await.map(|()| Response::Done)
            }
        }
    }
}
