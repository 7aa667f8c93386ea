//! A private MinIO on loopback, which this process's environment points at while it runs.

use std::ffi::OsString;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};

use crate::scratch::Scratch;

const START_TIMEOUT: Duration = Duration::from_secs(30);
const BUCKET: &str = "logs";
const USER: &str = "bench-user";
const PASSWORD: &str = "bench-password";

/// Ends the server, and puts the environment back, when dropped.
pub struct Minio {
    server: Child,
    endpoint: String,
    replaced: Vec<(OsString, OsString)>,
    dir: Scratch,
}

impl Minio {
    pub fn start(dir: Scratch) -> Result<Self> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.to_string();
        let (data, output_path) = (dir.path().join("data"), dir.path().join("output"));
        fs::create_dir_all(data.join(BUCKET))?;
        let output = File::create(&output_path)?;
        let server = Command::new("minio")
            .args(["server", "--quiet", "--address", &address])
            .arg(data)
            .env_clear()
            .envs([("PATH", env::var_os("PATH").unwrap_or_default()), ("HOME", dir.path().into())])
            .envs([("MINIO_ROOT_USER", USER), ("MINIO_ROOT_PASSWORD", PASSWORD)])
            .envs(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|name| (name, "off")))
            .stdin(Stdio::null())
            .stderr(output.try_clone()?)
            .stdout(output)
            .spawn()
            .context("cannot start minio; install it, or leave these rows out with --only")?;
        let endpoint = format!("http://{address}");
        let own = [
            ("AWS_ENDPOINT", &*endpoint),
            ("AWS_ALLOW_HTTP", "true"),
            ("AWS_ACCESS_KEY_ID", USER),
            ("AWS_SECRET_ACCESS_KEY", PASSWORD),
        ];
        let replaced = replace_variables(own.map(|(name, value)| (name.into(), value.into())).into());
        let (mut minio, deadline) = (Self { server, endpoint, replaced, dir }, Instant::now() + START_TIMEOUT);
        while !curl().arg(format!("{}/minio/health/cluster", minio.endpoint)).output()?.status.success() {
            let is_starting = minio.server.try_wait()?.is_none() && Instant::now() < deadline;
            ensure!(is_starting, "MinIO did not start:\n{}", fs::read_to_string(&output_path)?);
            thread::sleep(Duration::from_millis(50));
        }
        Ok(minio)
    }

    pub fn url(&self, prefix: &str) -> String {
        format!("s3://{BUCKET}/{prefix}")
    }

    fn folder(&self, prefix: &str) -> PathBuf {
        self.dir.path().join("data").join(BUCKET).join(prefix)
    }

    /// Frees the disk of an archive that is no longer used.
    pub fn remove(&self, prefix: &str) -> Result<()> {
        Ok(fs::remove_dir_all(self.folder(prefix))?)
    }

    /// Downloads an archive's objects whole, over so many connections. Returns the bytes a second.
    pub fn download_rate(&self, prefix: &str, connections: usize) -> Result<f64> {
        let mut command = curl();
        command.args(["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &format!("{USER}:{PASSWORD}")]);
        command.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--write-out", "%{size_download}\n"]);
        command.args(["--parallel", "--parallel-immediate", "--parallel-max", &connections.to_string()]);
        for entry in self.folder(prefix).join("objects").read_dir()? {
            let url = format!("{}/{BUCKET}/{prefix}/objects/{}", self.endpoint, entry?.file_name().display());
            command.args(["--output", "/dev/null", &url]);
        }
        let started = Instant::now();
        let (output, seconds) = (command.output().context("cannot run curl")?, started.elapsed().as_secs_f64());
        ensure!(output.status.success(), "curl failed: {}", String::from_utf8_lossy(&output.stderr));
        let sizes = String::from_utf8(output.stdout)?;
        Ok(sizes.lines().map(str::parse::<f64>).sum::<Result<f64, _>>()? / seconds)
    }
}

fn curl() -> Command {
    let mut command = Command::new("curl");
    command.args(["--disable", "--no-progress-meter", "--fail", "--fail-early", "--noproxy", "*", "--max-time", "300"]);
    command
}

/// Sets these in place of all that could send the client elsewhere, and returns those.
fn replace_variables(new: Vec<(OsString, OsString)>) -> Vec<(OsString, OsString)> {
    let steers = |name: String| name.starts_with("AWS_") || name.ends_with("_PROXY");
    let old = Vec::from_iter(env::vars_os().filter(|(name, _)| steers(name.to_string_lossy().to_uppercase())));
    // SAFETY: suites run one at a time, and no log is open now, so no thread runs C code that reads the environment.
    unsafe {
        old.iter().for_each(|(name, _)| env::remove_var(name));
        new.iter().for_each(|(name, value)| env::set_var(name, value));
    }
    old
}

impl Drop for Minio {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
        replace_variables(std::mem::take(&mut self.replaced));
    }
}
