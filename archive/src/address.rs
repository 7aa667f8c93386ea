//! From an archive's URL to a client, which takes its credentials from the environment.

use std::time::Duration;

use hublog_core::{Error, ErrorKind, Result};
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;
use object_store::{ClientConfigKey, ObjectStore, ObjectStoreScheme, RetryConfig};
use url::Url;

use crate::staged::Staged;
use crate::{Bucket, failure};

/// The engine ends a request itself, by its size. The client's own 30 seconds would fail large ones.
const TIMEOUT: &str = "1day";
/// A reader waits for these, and the background tries again by itself.
const RETRIES: usize = 3;

pub(crate) fn connect(url: &str) -> Result<Bucket> {
    let refuse = |cause: &str| {
        let forms = "s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, az://CONTAINER/PREFIX or file:///DIRECTORY";
        Error::new(ErrorKind::InvalidArgument, format!("the archive {url:?} {cause}; give {forms}"))
    };
    let parsed = Url::parse(url).map_err(|_| refuse("is no URL"))?;
    let (scheme, prefix) = ObjectStoreScheme::parse(&parsed).map_err(|_| refuse("names no known store"))?;
    // It fails if the host has chosen a provider, and that one serves.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is small and quick to build from source")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let retry = RetryConfig { max_retries: RETRIES, retry_timeout: Duration::from_secs(10), ..Default::default() };
    macro_rules! cloud {
        ($builder:ty, $key:path) => {{
            let builder = <$builder>::from_env().with_url(url).with_retry(retry);
            let builder = builder.with_config($key(ClientConfigKey::Timeout), TIMEOUT);
            // A slim container has no certificates, and an endpoint without TLS needs none.
            let built = builder.clone().build().or_else(|error| match failure::has_plain_endpoint() {
                true => builder.with_config($key(ClientConfigKey::NoSystemCertificates), "true").build(),
                false => Err(error),
            });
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
    let staged = parsed.to_file_path().ok().filter(|_| scheme == ObjectStoreScheme::Local).map(Staged);
    Ok(Bucket { client: client.map_err(unusable)?, prefix, staged })
}
