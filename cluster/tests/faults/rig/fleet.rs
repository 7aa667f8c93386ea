//! A cluster whose nodes are child processes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use hublog_cluster::NodeRole;
use hublog_cluster::config::{Authority, InitOptions};

use super::history::{self, Counts};
use super::mount::{Disk, Kind};
use super::puppet::Puppet;
use super::web::Server;
use super::{Cluster, Switch, assert_same, eventually, guest};

const DISK_BYTES: u64 = 96 << 20;

pub struct Fleet {
    /// The running nodes.
    pub nodes: BTreeMap<String, Puppet>,
    /// Each ends with its node.
    servers: BTreeMap<String, Server>,
    /// Commands that a process gets before it creates its directory.
    pub settings: Vec<String>,
    /// Workloads also set rules, schedule messages, erase and pack.
    pub has_chores: bool,
    pub cluster: Cluster,
    pub disks: BTreeMap<String, Disk>,
    switch: Option<Switch>,
    /// How many workloads have been started.
    workloads: usize,
}

impl Fleet {
    pub fn new(cluster: Cluster) -> Self {
        fs::create_dir(cluster.directory("history")).unwrap();
        let settings = vec!["segment_bytes 32768".to_owned()];
        Self {
            nodes: BTreeMap::new(),
            servers: BTreeMap::new(),
            settings,
            has_chores: false,
            cluster,
            disks: BTreeMap::new(),
            switch: None,
            workloads: 0,
        }
    }

    /// Gives each of these nodes a disk of its own. `None`, having said so, where mounting is not allowed.
    pub fn on_disks(cluster: Cluster, names: &[&str]) -> Option<Self> {
        let disks = names.iter().map(|name| Some((name.to_string(), Disk::mount(Kind::Ext4, DISK_BYTES)?)));
        Some(Self { disks: disks.collect::<Option<_>>()?, ..Self::new(cluster) })
    }

    /// Gives each node a host of its own, and the cluster a new configuration to match. `None`, having said so, where
    /// that is not allowed.
    pub fn on_hosts(self, voters: &[&str], edges: &[&str], init: &InitOptions) -> Option<Self> {
        let (switch, conf) = (Switch::join(&[voters, edges].concat())?, self.cluster.conf());
        fs::remove_dir_all(&conf).unwrap();
        let nodes: Vec<_> = voters.iter().map(|name| (name, switch.address(name))).collect();
        let authority = Authority::init(conf, &nodes, init).unwrap();
        edges.iter().for_each(|name| _ = authority.issue_edge(name, None, &[]).unwrap());
        Some(Self { switch: Some(switch), ..self })
    }

    pub fn switch(&self) -> &Switch {
        self.switch.as_ref().unwrap()
    }

    pub fn directory(&self, name: &str) -> PathBuf {
        self.disks.get(name).map_or_else(|| self.cluster.directory(name), |disk| disk.root().join("log"))
    }

    /// A process for a node's directory, and the command that opens it.
    pub fn prepare(&self, name: &str) -> (Puppet, String) {
        let start = || Puppet::start(&self.directory(name));
        let mut puppet = self.switch.as_ref().map_or_else(start, |switch| switch.on_host(name, start));
        // An opener with settings waits a moment for a leader.
        if !self.directory(name).exists() {
            self.settings.iter().for_each(|setting| _ = puppet.run(setting));
        }
        let route = self.cluster.route(name).map_or("directly".to_owned(), |number| number.to_string());
        (puppet, format!("open {} {route}", self.cluster.file(name).display()))
    }

    /// One more process that has the node's directory open.
    #[track_caller]
    pub fn spawn(&self, name: &str) -> Puppet {
        let (mut puppet, open) = self.prepare(name);
        puppet.run(&open);
        puppet
    }

    #[track_caller]
    pub fn start(&mut self, names: &[&str]) {
        for name in names {
            self.nodes.insert(name.to_string(), self.spawn(name));
        }
    }

    /// The command that has a process produce and subscribe.
    pub fn work_command(&mut self, name: &str) -> String {
        self.workloads += 1;
        format!("work {}/{name}-{} {}", self.cluster.directory("history").display(), self.workloads, self.has_chores)
    }

    #[track_caller]
    pub fn start_working(&mut self, names: &[&str]) {
        self.start(names);
        for name in names {
            let work = self.work_command(name);
            self.node(name).run(&work);
        }
    }

    /// Gives each of these nodes that is running an HTTP server, numbered by its place here.
    pub fn serve(&mut self, command: &Path, names: &[&str]) {
        for (nth, &name) in names.iter().enumerate().filter(|(_, name)| self.nodes.contains_key(**name)) {
            let (directory, said) = (self.directory(name), self.cluster.directory(&format!("{name}.said")));
            let start = || Server::start(command, &directory, nth, File::create(&said).unwrap());
            let is_running = self.servers.entry(name.to_owned()).or_insert_with(start).is_running();
            assert!(is_running, "the server of {name} has ended: {}", fs::read_to_string(&said).unwrap());
        }
    }

    pub fn node(&mut self, name: &str) -> &mut Puppet {
        self.nodes.get_mut(name).unwrap()
    }

    /// Waits until the producer on each of these nodes has had some more appends acknowledged.
    #[track_caller]
    pub fn await_progress(&mut self, names: &[&str]) {
        names.iter().for_each(|name| self.node(name).send("await_acks 20"));
        names.iter().for_each(|name| _ = self.node(name).finish());
    }

    pub fn kill(&mut self, names: &[&str]) {
        self.servers.retain(|name, _| !names.contains(&&**name));
        names.iter().filter_map(|name| self.nodes.remove(*name)).for_each(|puppet| drop(puppet.kill()));
    }

    /// Leaves the nodes stopped, and their disks ready.
    pub fn cut_power(&mut self, names: &[&str]) {
        names.iter().for_each(|name| self.disks[*name].cut_power());
        self.kill(names);
        names.iter().for_each(|name| self.disks[*name].restore_power());
    }

    /// The voter that leads in the highest term.
    pub fn leader(&self) -> String {
        let mut leader = None;
        eventually("there is a leader", || {
            let statuses = self.cluster.admin().status().unwrap().into_iter().filter_map(|(_, status)| status.ok());
            leader = statuses.filter(|status| status.role == NodeRole::Leader).max_by_key(|status| status.term);
            leader.is_some()
        });
        leader.unwrap().name
    }

    pub fn rest(&mut self) {
        self.nodes.values_mut().for_each(|puppet| puppet.send("rest"));
        self.nodes.values_mut().for_each(|puppet| _ = puppet.finish());
    }

    /// Heals the network, stops the workloads, and judges their history on each running node.
    #[track_caller]
    pub fn check(&mut self) -> Counts {
        self.cluster.heal();
        self.rest();
        let logs: Vec<_> = self.nodes.keys().map(|name| (&**name, guest(&self.directory(name)))).collect();
        assert_same(logs.iter().map(|(_, log)| log));
        history::check(&self.cluster.directory("history"), &logs)
    }
}
