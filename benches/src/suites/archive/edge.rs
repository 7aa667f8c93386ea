//! A sole voter with a large archived log, and how soon a new edge serves it.

use std::net::{Ipv4Addr, TcpListener};
use std::time::Instant;

use anyhow::{Result, ensure};
use hublog::cluster::{Authority, InitOptions};
use hublog::{Batch, Durability, Log, Options, Query};

use super::{PATIENCE, options, push_all};
use crate::corpus;
use crate::minio::Minio;
use crate::report::figures::figure;
use crate::report::{Entrant, Row, Unit};
use crate::scratch::Scratch;
use crate::suites::Run;

pub const PREFIX: &str = "quakes";

pub struct Origin {
    pub log: Log,
    authority: Authority,
    data_bytes: u64,
    dir: Scratch,
}

impl Origin {
    /// Its last part is neither packed nor archived, as in a log that is in use.
    pub fn fill(run: &Run, minio: &Minio) -> Result<Self> {
        let (data_bytes, local_bytes, batch_bytes) =
            run.size((10_000_000_000, 1 << 30, 4 << 20), (8 << 20, 4 << 20, 1));
        let (dir, address) = (run.scratch.child()?, TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?);
        let authority =
            Authority::init(dir.path().join("conf"), &[("a", address.to_string())], &InitOptions::default())?;
        let log = options(run).durability(Durability::Sync).cluster(authority.node_file("a"));
        let log = log.archive(Some(&minio.url(PREFIX))).local_bytes(Some(local_bytes)).open(dir.path().join("a"))?;
        let (quakes, mut batch, mut done_bytes) = (corpus::earthquakes()?, Batch::new(), 0);
        let mut append_to = |end_bytes: u64| {
            while done_bytes < end_bytes {
                while batch.size_bytes() < batch_bytes || batch.is_empty() {
                    done_bytes += push_all(&mut batch, &quakes)?;
                }
                log.commit(&mut batch)?;
            }
            anyhow::Ok(())
        };
        append_to(data_bytes - local_bytes / 8)?;
        log.compact()?;
        append_to(data_bytes)?;
        log.wait_indexed()?;
        Ok(Self { log, authority, data_bytes, dir })
    }

    pub fn new_edge(&self, run: &Run) -> Result<Row> {
        let first = |log: &Log, query: Query| anyhow::Ok(log.read(query)?.try_next()?.map(|record| record.offset()));
        let ends = |log: &Log| anyhow::Ok([first(log, Query::new())?, first(log, Query::new().last(1))?]);
        let expected = ends(&self.log)?;
        let trial = |round: usize| {
            let (name, dir) = (format!("edge{round}"), self.dir.child()?);
            self.authority.issue_edge(&name, None, &[])?;
            dir.settle()?;
            let started = Instant::now();
            let edge = Options::new().timeout(PATIENCE).cluster(self.authority.node_file(&name)).open(dir.path())?;
            edge.catch_up()?;
            let (found, seconds) = (ends(&edge)?, started.elapsed().as_secs_f64());
            ensure!(found == expected, "the edge has other records");
            Ok(edge.close().map(|()| seconds)?)
        };
        let samples = (0..run.size(3, 1)).map(trial).collect::<Result<_>>()?;
        let work = format!("a new edge on a log of {}, until it serves", figure(self.data_bytes as f64, Unit::Bytes));
        Ok(Row::new("archive-edge", &work, Unit::Seconds, [(Entrant::Hublog, samples)]).at_most(3.0))
    }
}
