//! From an archive's URL to a client, which takes its credentials from the environment.

use std::time::Duration;

use hublog_core::{Error, ErrorKind, Result};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ClientConfigKey, ObjectStore, ObjectStoreScheme, RetryConfig};
use url::Url;

use crate::failure;

/// The engine ends a request itself, by its size. The client's own 30 seconds would fail large ones.
const TIMEOUT: &str = "1day";
/// A reader waits for these, and the background tries again by itself.
const RETRIES: usize = 3;

pub(crate) fn connect(url: &str) -> Result<(Box<dyn ObjectStore>, Path)> {
    let refuse = |cause: &str| {
        let forms = "s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, az://CONTAINER/PREFIX or file:///DIRECTORY";
        Error::new(ErrorKind::InvalidArgument, format!("the archive {url:?} {cause}; give {forms}"))
    };
    let parsed = Url::parse(url).map_err(|_| refuse("is no URL"))?;
    let (scheme, prefix) = ObjectStoreScheme::parse(&parsed).map_err(|_| refuse("names no known store"))?;
    // It fails if the host has chosen a provider, and that one serves.
    let _ = rustls::crypto::ring::default_provider().install_default();
    let retry = RetryConfig { max_retries: RETRIES, retry_timeout: Duration::from_secs(10), ..Default::default() };
    macro_rules! cloud {
        ($builder:ty, $key:path) => {{
            let builder = <$builder>::from_env().with_url(url).with_retry(retry);
            let built = builder.with_config($key(ClientConfigKey::Timeout), TIMEOUT).build();
            built.map(|client| Box::new(client) as Box<dyn ObjectStore>)
        }};
    }
    let client = match scheme {
        ObjectStoreScheme::AmazonS3 => cloud!(AmazonS3Builder, object_store::aws::AmazonS3ConfigKey::Client),
        ObjectStoreScheme::GoogleCloudStorage => {
            cloud!(GoogleCloudStorageBuilder, object_store::gcp::GoogleConfigKey::Client)
        }
        ObjectStoreScheme::MicrosoftAzure => cloud!(MicrosoftAzureBuilder, object_store::azure::AzureConfigKey::Client),
        // Local files are dropped on its word.
        ObjectStoreScheme::Local => Ok(Box::new(LocalFileSystem::new().with_fsync(true)) as _),
        _ => return Err(refuse("names no store that can hold a log")),
    };
    let unusable = |error| {
        let cause = failure::describe(&error);
        Error::new(ErrorKind::InvalidArgument, format!("the environment does not suit the archive {url:?}: {cause}"))
    };
    Ok((client.map_err(unusable)?, prefix))
}
