//! What opening a log calls on: it enrols a directory, and gives each handle its agent.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use hublog_core::internal::{lock, spawn_thread};
use hublog_core::replica::{self, Connector, Enrolment, NodeIdentity, Outcome, Pending, Replica, Uplink};
use hublog_core::{Log, Options};

use super::agent::Agent;
use super::enrolment::enrol;
use super::mailbox::Mailbox;
use crate::config::{Config, Role};
use crate::ledger::RequestId;
use crate::protocol::{Call, Reply};
use crate::{Error, ErrorKind, Result, Status};

/// Lets an opener use a replica's running node, and with a configuration, run that node.
pub fn connector(config: Option<Config>) -> Result<Arc<dyn Connector>> {
    if config.as_ref().is_some_and(|config| config.identity.role == Role::Admin) {
        return Err(Error::new(
            ErrorKind::InvalidArgument,
            "the field `role` has to be \"voter\" or \"edge\" to open a log",
        ));
    }
    Ok(Arc::new(Opener { config: AssertUnwindSafe(config), only_founds: false }))
}

/// Makes a directory the first replica of a new cluster, and starts no node. The first node does that by itself, unless
/// it is the only voter in its file and cannot strike `founder` out of that.
pub fn found(directory: impl AsRef<Path>, config: Config) -> Result<()> {
    let opener = Opener { config: AssertUnwindSafe(Some(config)), only_founds: true };
    Options::new().read_only(true).connector(Arc::new(opener)).open(directory)?.close()
}

/// The account that the log's node gives of its cluster. `None` for a standalone log.
pub fn status(log: &Log) -> Result<Option<Status>> {
    let uplink = replica::uplink_of(log)?.map(|uplink| uplink as Arc<dyn Any + Send + Sync>);
    let Some(attachment) = uplink.and_then(|uplink| uplink.downcast::<Attachment>().ok()) else { return Ok(None) };
    match attachment.mailbox.call(Call::Status)?.conclude(log.timeout())? {
        Reply::Status(status) => Ok(Some(status)),
        _ => Err(Error::new(ErrorKind::Incompatible, "the node gave no status; use the same version in every process")),
    }
}

#[derive(Debug)]
struct Opener {
    config: AssertUnwindSafe<Option<Config>>,
    only_founds: bool,
}

impl Connector for Opener {
    fn node(&self) -> Option<NodeIdentity> {
        let Config { cluster, identity, .. } = self.config.as_ref()?;
        let is_edge = identity.role == Role::Edge;
        Some(NodeIdentity { cluster: cluster.0, id: identity.id, name: identity.name.clone(), is_edge })
    }

    fn enrol(&self, has_log: bool, timeout: Duration) -> Result<Enrolment> {
        let missing = || Error::new(ErrorKind::Internal, "there is no configuration");
        enrol(self.config.as_ref().ok_or_else(missing)?, has_log, self.only_founds, timeout)
    }

    fn connect(&self, replica: Replica, timeout: Duration) -> Result<Arc<dyn Uplink>> {
        // At every start, since a deployment may put the file back, and version 0.1.0 left it as it was.
        self.config.iter().filter(|config| config.founder).for_each(|config| config.file.spend_founder());
        let config = self.config.clone().filter(|_| !self.only_founds);
        let mailbox = Arc::new(Mailbox::new(RequestId::session_for(replica::random()?, replica.is_edge())));
        let is_joining = replica.applied_index() == 0 && config.is_some();
        let awaits_node = config.is_none() && replica.awaits_node();
        let agent = Agent::new(config, replica.clone(), mailbox.clone());
        // A port that is taken, or a damaged directory, fails the open rather than the first append.
        let host = agent.try_to_host()?;
        let thread = spawn_thread("hublog-node", move || agent.run(host))?;
        let attachment = Attachment { mailbox, thread: Mutex::new(Some(thread)) };
        match if is_joining { attachment.mailbox.wait_joined(timeout) } else { Ok(()) } {
            // The copy goes on only while the log is open.
            Err(error) if error.kind() == ErrorKind::Timeout => {
                tracing::warn!("the replica {:?} is still being copied, and is empty until then", replica.path());
            }
            joined => joined.inspect_err(|_| attachment.close())?,
        }
        if awaits_node && let Err(error) = attachment.mailbox.wait_for_node(timeout) {
            attachment.close();
            let cause =
                "its node is not running, or is still copying the log; start `hublog serve`, or allow more time";
            let absent = Error::new(ErrorKind::Unavailable, format!("{:?} is a replica, and {cause}", replica.path()));
            return Err(if error.kind() == ErrorKind::Timeout { absent } else { error });
        }
        Ok(Arc::new(attachment))
    }
}

struct Attachment {
    mailbox: Arc<Mailbox>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Uplink for Attachment {
    fn submit(&self, request: Vec<u8>, timeout: Duration) -> Result<Box<dyn Pending<Outcome>>> {
        self.mailbox.submit(request, timeout)
    }

    fn catch_up(&self) -> Result<Box<dyn Pending<()>>> {
        Ok(Box::new(self.mailbox.call(Call::CatchUp)?))
    }

    fn flush(&self, timeout: Duration) -> Result<()> {
        self.mailbox.flush(timeout)
    }

    fn is_node_alive(&self, tag: u32) -> bool {
        self.mailbox.lock().live_tags.as_ref().is_none_or(|live| live.contains(&tag))
    }

    fn close(&self) {
        self.mailbox.lock().is_closed = true;
        self.mailbox.fail(&Error::new(ErrorKind::Closed, "the log is closed; open it again"), true);
        let thread = lock(&self.thread).take();
        drop(thread.map(JoinHandle::join));
    }
}
