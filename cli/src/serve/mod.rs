//! `hublog serve`

#[cfg(feature = "server")]
pub mod http;
#[cfg(not(feature = "server"))]
#[path = "no_http.rs"]
mod http;
mod node;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use hublog::cluster::Config;
use hublog::diagnostics::{self, Level};

use crate::failure::{Failure, Status};
use crate::output::announce;
use crate::signals::StopSignals;
use node::{Node, Opening};

const LOOK_FOR_SIGNAL_EVERY: Duration = Duration::from_millis(50);

const AFTER_HELP: &str = "\
Examples:
  hublog serve events --http 127.0.0.1:4437 --no-auth
  HUBLOG_HTTP_KEY=$(cat secret) hublog serve events --http 0.0.0.0:443 --tls-cert cert.pem --tls-key key.pem
  hublog serve /var/lib/hublog --cluster conf/a.toml --metrics 127.0.0.1:9400";

/// Serve a log over HTTP, or run a node of a cluster, or both
///
/// Programs on this host go on using the log by opening its directory. On an empty directory a node waits for its
/// cluster, and copies the log. SIGTERM and Ctrl-C stop it with status 0.
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Serve {
    /// The log's directory
    dir: PathBuf,
    /// The node's file, from `hublog cluster init`, `add` or `edge`
    #[arg(long, value_name = "FILE")]
    cluster: Option<PathBuf>,
    /// Wait until another process has made the directory a replica, and never create a log
    #[arg(long, conflicts_with = "cluster")]
    replica: bool,
    #[command(flatten)]
    http: http::Options,
}

impl Serve {
    pub fn run(self) -> Result<(), Failure> {
        let (signals, config) = (StopSignals::watch()?, self.cluster.as_ref().map(Config::load).transpose()?);
        let listeners = self.http.bind(config.as_ref().and_then(|config| config.metrics.as_deref()))?;
        if config.is_none() && listeners.is_empty() {
            return Err(Failure::new(Status::Usage, "there is nothing to serve; give --http, --metrics or --cluster"));
        }
        diagnostics::forward_to(|level, message| {
            announce(&format!("{}: {message}", if level == Level::Error { "error" } else { "warning" }));
        });
        if let Some(Config { identity, listen, .. }) = &config {
            let listening = listen.as_ref().map_or(String::new(), |address| format!(" on {address}"));
            announce(&format!("starting the {identity}{listening}, in {}", self.dir.display()));
        }
        let node = Arc::new(Node::new(config.map(|config| config.identity.name)));
        let opening = match self.cluster {
            Some(file) => Opening::Node(file),
            None if self.replica => Opening::Replica,
            None => node.open_now(&self.dir).map(|()| Opening::Done)?,
        };
        let server = listeners.serve(&node)?;
        // An open cannot be interrupted, so this thread is left behind if a signal comes during one. That does the
        // directory no more harm than a crash.
        let running = node.clone();
        let runner = spawn("hublog-serve", move || running.run(&self.dir, &opening))?;
        while !signals.flag().load(Ordering::Relaxed) && !runner.is_finished() && !server.has_failed() {
            thread::sleep(LOOK_FOR_SIGNAL_EVERY);
        }
        let served = server.stop();
        diagnostics::stop_forwarding();
        if runner.is_finished() {
            // Why the node ended matters more than how its log closes.
            drop(node.close());
            let ended = runner.join().map_err(|_| Failure::new(Status::Failed, "an internal error stopped the node"));
            let Err(failure) = ended?;
            return Err(failure);
        }
        node.close()?;
        served.inspect(|()| announce("stopped"))
    }
}

fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> hublog::Result<JoinHandle<T>> {
    let refused = |error| hublog::Error::new(hublog::ErrorKind::Io, format!("cannot start a thread: {error}"));
    thread::Builder::new().name(name.to_owned()).spawn(work).map_err(refused)
}
