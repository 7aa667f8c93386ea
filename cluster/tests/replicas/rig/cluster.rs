//! A cluster's files and addresses. Each has a loopback address to itself, so ports are never contested.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use hublog_cluster::config::{Authority, Config, InitOptions};
use hublog_cluster::{Admin, NodeRole, Result};
use hublog_core::{Log, Options};

use super::{PATIENCE, Proxy, eventually, scratch};

/// The nodes' ports follow this one, and then the proxy's. All are below those that the kernel hands out.
const CLAIM_PORT: u16 = 21399;
const MAX_NODES: u16 = 16;

pub struct Cluster {
    /// What nodes are opened with.
    pub options: Options,
    root: tempfile::TempDir,
    claim: TcpListener,
    /// A node's number is its place here.
    names: Mutex<Vec<String>>,
    proxy: Option<Proxy>,
}

/// Where the node with this number dials to reach an address through the proxy, and whose address that is.
fn detour(dialler: u16, address: &str) -> (String, u16) {
    let (host, port) = address.rsplit_once(':').unwrap();
    let port: u16 = port.parse().unwrap();
    (format!("{host}:{}", port + MAX_NODES * (dialler + 1)), port - CLAIM_PORT - 1)
}

fn dialled(config: &mut Config) -> impl Iterator<Item = &mut String> {
    let id = config.identity.id;
    config.peers.iter_mut().filter(move |peer| peer.id != id).map(|peer| &mut peer.address).chain(&mut config.upstream)
}

/// Opens a node. Given its number, it dials through the proxy.
pub fn open_with(options: &Options, file: &Path, number: Option<u16>, directory: &Path) -> Result<Log> {
    let mut config = Config::load(file)?;
    if let Some(number) = number {
        dialled(&mut config).for_each(|address| *address = detour(number, address).0);
    }
    options.clone().connector(hublog_cluster::connector(Some(config))?).open(directory)
}

impl Cluster {
    /// On plain TCP, since keys and handshakes take most of a short test's time in a debug build.
    pub fn of(voters: &[&str]) -> Self {
        Self::with(voters, &InitOptions::new().plain(true))
    }

    pub fn secure(voters: &[&str]) -> Self {
        Self::with(voters, &InitOptions::default())
    }

    pub fn with(voters: &[&str], init: &InitOptions) -> Self {
        let claim = (0..100).find_map(|_| {
            let [x, y, z, ..] = hublog_core::replica::random().unwrap().to_le_bytes().map(|byte| 1 + byte % 250);
            TcpListener::bind((std::net::Ipv4Addr::new(127, x, y, z), CLAIM_PORT)).ok()
        });
        let (options, claim) = (Options::new().timeout(PATIENCE), claim.unwrap());
        let cluster = Self { options, root: scratch(), claim, names: Mutex::default(), proxy: None };
        cluster.init(voters, init);
        cluster
    }

    /// A cluster whose silent nodes lose their ephemeral keys soon.
    pub fn with_short_liveness(voters: &[&str]) -> Self {
        Self::with(voters, &InitOptions::new().plain(true).liveness_timeout(Duration::from_secs(1)))
    }

    /// Makes a new configuration in place of the old one.
    pub fn init(&self, voters: &[&str], init: &InitOptions) {
        let _ = std::fs::remove_dir_all(self.conf());
        let nodes: Vec<_> = voters.iter().map(|name| (name, self.address(name))).collect();
        Authority::init(self.conf(), &nodes, init).unwrap();
    }

    /// Has the nodes dial each other through a proxy. Only the admin, and voters that are added later, get past it.
    pub fn proxied(self) -> Self {
        Self { proxy: Some(Proxy::default()), ..self }
    }

    /// Changes what nodes are opened with.
    pub fn tuned(self, tune: impl FnOnce(Options) -> Options) -> Self {
        Self { options: tune(self.options), ..self }
    }

    fn number(&self, name: &str) -> u16 {
        let mut names = self.names.lock().unwrap();
        if names.iter().all(|known| known != name) {
            names.push(name.to_owned());
        }
        assert!(names.len() <= MAX_NODES.into());
        names.iter().position(|known| known == name).unwrap() as u16
    }

    pub fn address(&self, name: &str) -> String {
        format!("{}:{}", self.claim.local_addr().unwrap().ip(), CLAIM_PORT + 1 + self.number(name))
    }

    pub fn conf(&self) -> PathBuf {
        self.directory("conf")
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.conf().join(format!("{name}.toml"))
    }

    pub fn directory(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// With no `upstream`, it pulls from the voters.
    pub fn issue_edge(&self, name: &str, upstream: &[&str]) {
        let upstream: Vec<_> = upstream.iter().map(|name| self.address(name)).collect();
        Authority::open(self.conf()).unwrap().issue_edge(name, Some(&self.address(name)), &upstream).unwrap();
    }

    /// Readies the proxy for a node, if there is one, and returns the node's number for [`open_with`].
    pub fn route(&self, name: &str) -> Option<u16> {
        let (proxy, number) = (self.proxy.as_ref()?, self.number(name));
        for target in dialled(&mut Config::load(self.file(name)).unwrap()) {
            let (address, listener) = detour(number, target);
            proxy.route((number, listener), &address, target.clone());
        }
        Some(number)
    }

    pub fn try_open(&self, name: &str) -> Result<Log> {
        open_with(&self.options, &self.file(name), self.route(name), &self.directory(name))
    }

    #[track_caller]
    pub fn open(&self, name: &str) -> Log {
        self.try_open(name).unwrap()
    }

    /// The voters `a`, `b` and `c`, and a new edge named `edge`.
    pub fn open_with_edge(&self) -> [Log; 4] {
        self.issue_edge("edge", &[]);
        ["a", "b", "c", "edge"].map(|name| self.open(name))
    }

    pub fn admin(&self) -> Admin {
        Admin::open(self.conf()).unwrap().with_timeout(PATIENCE)
    }

    /// From then on the cluster can lose any one voter.
    pub fn await_three_voters(&self) {
        eventually("three nodes vote", || {
            let statuses = self.admin().status().unwrap_or_default().into_iter().flat_map(|(_, status)| status);
            statuses.filter(|status| matches!(status.role, NodeRole::Leader | NodeRole::Follower)).count() == 3
        });
    }

    /// Closes every connection of a node, and refuses new ones.
    pub fn cut_off(&self, name: &str) {
        (0..MAX_NODES).for_each(|other| self.proxy.as_ref().unwrap().cut(self.number(name), other));
    }

    /// Keeps back what one node sends to another.
    pub fn hold(&self, from: &str, to: &str) {
        self.proxy.as_ref().unwrap().hold(self.number(from), self.number(to));
    }

    /// Keeps back all that is sent to a node.
    pub fn deafen(&self, name: &str) {
        (0..MAX_NODES).for_each(|other| self.proxy.as_ref().unwrap().hold(other, self.number(name)));
    }

    /// Keeps back all that a node sends.
    pub fn mute(&self, name: &str) {
        (0..MAX_NODES).for_each(|other| self.proxy.as_ref().unwrap().hold(self.number(name), other));
    }

    pub fn proxy(&self) -> &Proxy {
        self.proxy.as_ref().unwrap()
    }

    pub fn heal(&self) {
        self.proxy.iter().for_each(Proxy::heal);
    }
}
