//! The JSON Web Tokens that `hublog serve --http` takes. `docs/reference/server.md` has their claims.

mod signatures;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use hublog::{Error, ErrorKind, Result};
use jsonwebtoken::errors::ErrorKind as Rejection;
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, EncodingKey, Header, Validation};
use serde::{Deserialize, Serialize};

use crate::{Grant, Refusal};

/// How long a token lasts unless its maker says.
pub const DEFAULT_LIFETIME: Duration = Duration::from_secs(3600);
/// RFC 7518, section 3.2.
const MIN_SECRET_BYTES: usize = 32;
/// How public keys begin in other forms than PEM. Taken for a secret, one would let anybody sign.
const OTHER_KEY_FORMS: [&str; 7] = ["{", "ssh-", "ecdsa-sha2-", "MII", "MFkw", "MHYw", "MCow"];
/// The issuer's clock may be ahead by this much.
const MAX_SKEW_SECONDS: f64 = 60.0;

/// What a token allows. It is the claim `hublog`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rights {
    /// Topics that may be read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub read_topics: Vec<String>,
    /// All topics under these may be read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub read_prefixes: Vec<String>,
    /// Topics that may be appended to, ended, and as streams created and deleted.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub write_topics: Vec<String>,
    /// The same for all topics under these.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub write_prefixes: Vec<String>,
    /// Shared caches may store what is read.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub public: bool,
    /// The metrics may be read.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub metrics: bool,
    /// Everything, and the console.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub admin: bool,
}

fn is_among(topic: &str, topics: &[String], prefixes: &[String]) -> bool {
    topics.iter().any(|own| own == topic) || prefixes.iter().any(|prefix| topic.starts_with(prefix))
}

impl Rights {
    /// Whether the topic may be read.
    pub fn may_read(&self, topic: &str) -> bool {
        self.admin || is_among(topic, &self.read_topics, &self.read_prefixes)
    }

    /// Whether the topic may be written.
    pub fn may_write(&self, topic: &str) -> bool {
        self.admin || is_among(topic, &self.write_topics, &self.write_prefixes)
    }

    /// Whether any topic may be written.
    pub fn may_write_any(&self) -> bool {
        self.admin || !self.write_topics.is_empty() || !self.write_prefixes.is_empty()
    }

    /// For a stream or a feed.
    pub fn grant(&self, lifetime: Option<Duration>) -> Grant {
        let prefixes = if self.admin { vec![String::new()] } else { self.read_prefixes.clone() };
        Grant { topics: self.read_topics.clone(), prefixes, public: self.public, lifetime }
    }
}

#[derive(Serialize, Deserialize)]
struct Claims<Time> {
    exp: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    nbf: Option<Time>,
    #[serde(default)]
    hublog: Rights,
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

/// The key without the white space that a file or a variable adds, and whether it is in PEM.
fn classify(key: &str) -> Result<(&[u8], bool)> {
    signatures::install();
    let key = key.trim_start_matches('\u{feff}').trim();
    if key.contains("-----BEGIN") {
        Ok((key.as_bytes(), true))
    } else if key.len() < MIN_SECRET_BYTES {
        Err(invalid(format!("a secret needs {MIN_SECRET_BYTES} bytes or more; `openssl rand -hex 32` makes one")))
    } else if key.len() >= 60 && OTHER_KEY_FORMS.iter().any(|start| key.starts_with(start)) {
        Err(invalid("the key looks like half of a key pair; give it in PEM, with its BEGIN and END lines"))
    } else {
        Ok((key.as_bytes(), false))
    }
}

/// Makes a token with a secret, or with a private key in PEM: RSA, P-256, P-384 or Ed25519.
pub fn sign(key: &str, rights: Rights, lifetime: Duration) -> Result<String> {
    if rights == (Rights { public: rights.public, ..Rights::default() }) {
        return Err(invalid("the token would allow nothing; name what it may read or write"));
    }
    if rights.public && rights.admin {
        return Err(invalid("an admin's token cannot be public: shared caches would store every topic"));
    }
    if rights.read_topics.iter().chain(&rights.write_topics).any(String::is_empty) {
        return Err(invalid("a topic must not be empty; the empty prefix allows all topics"));
    }
    let end = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().checked_add(lifetime);
    let end = end.filter(|end| !lifetime.is_zero() && end.as_secs() < 1 << 53);
    let exp = end.ok_or_else(|| invalid("a token's lifetime has to be above zero, and finite"))?.as_secs_f64().ceil();
    let claims = Claims { exp: exp as u64, nbf: None, hublog: rights };
    let (key, is_pem) = classify(key)?;
    type Way = (Algorithm, fn(&[u8]) -> jsonwebtoken::errors::Result<EncodingKey>);
    let ways: &[Way] = match is_pem {
        false => &[(Algorithm::HS256, EncodingKey::from_secret)],
        true => &[
            (Algorithm::RS256, EncodingKey::from_rsa_pem),
            (Algorithm::ES256, EncodingKey::from_ec_pem),
            (Algorithm::ES384, EncodingKey::from_ec_pem),
            (Algorithm::EdDSA, EncodingKey::from_ed_pem),
        ],
    };
    let signed =
        |(algorithm, read): &Way| jsonwebtoken::encode(&Header::new(*algorithm), &claims, &read(key).ok()?).ok();
    ways.iter().find_map(signed).ok_or_else(|| {
        invalid(
            "signing takes a secret, or a private key of RSA (2,048 bits or more), P-256, P-384 or Ed25519 with no \
             passphrase; `openssl pkcs8 -topk8 -nocrypt` converts one that begins with BEGIN EC PRIVATE KEY",
        )
    })
}

/// Checks tokens.
pub struct Verifier {
    key: DecodingKey,
    validation: Validation,
}

impl Verifier {
    /// Takes a secret, or a public key in PEM. The key decides the algorithms, and never a token.
    pub fn new(key: &str) -> Result<Self> {
        let key = match classify(key)? {
            (secret, false) => DecodingKey::from_secret(secret).ok(),
            (pem, true) if memchr::memmem::find(pem, b" PUBLIC KEY-----").is_some() => {
                let readers = [DecodingKey::from_rsa_pem, DecodingKey::from_ec_pem, DecodingKey::from_ed_pem];
                readers.iter().find_map(|read| read(pem).ok())
            }
            _ => None,
        };
        let key = key.ok_or_else(|| {
            invalid(
                "the key is in PEM, but is no public key of RSA, P-256, P-384 or Ed25519 with real line ends; `openssl \
                 pkey -pubout` makes one of a private key",
            )
        })?;
        let family: AlgorithmFamily = key.family();
        let mut validation = Validation::new_for_family(family);
        // Times are judged here, where the end is needed anyway.
        (validation.validate_exp, validation.validate_nbf) = (false, false);
        validation.required_spec_claims.clear();
        validation.set_audience(&["hublog"]);
        Ok(Self { key, validation })
    }

    /// What a token allows, and until when.
    pub fn verify(&self, token: &[u8]) -> std::result::Result<(Rights, SystemTime), Refusal> {
        let decoded = jsonwebtoken::decode::<Claims<f64>>(token, &self.key, &self.validation).map_err(|error| {
            unauthorized(match error.kind() {
                Rejection::InvalidSignature | Rejection::InvalidAlgorithm => {
                    "the token is not signed with this server's key".into()
                }
                Rejection::InvalidAudience => "the token's `aud` does not name \"hublog\"".into(),
                Rejection::Json(cause) if cause.is_data() => format!("the token's claims are malformed: {cause}"),
                _ => "the token is not a JSON Web Token".into(),
            })
        })?;
        let Claims { exp, nbf, hublog: rights } = decoded.claims;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        if exp <= now {
            return Err(unauthorized("the token has expired"));
        }
        if nbf.is_some_and(|nbf| nbf > now + MAX_SKEW_SECONDS) {
            return Err(unauthorized("the token is not valid yet"));
        }
        let public = rights.public && !rights.admin;
        Ok((Rights { public, ..rights }, UNIX_EPOCH + Duration::from_secs_f64(exp.min(1e12))))
    }
}

/// For a request without a valid token.
pub fn unauthorized(message: impl Into<String>) -> Refusal {
    Refusal::new(401, "unauthorized", message).with("www-authenticate", "Bearer")
}
