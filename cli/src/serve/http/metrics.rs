//! `/metrics`. Every figure is read when it is asked for, and what is not known, as while a node joins, is left out.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hublog::Log;
use hublog::cluster::{NodeRole, NodeStatus, Status};
use hublog_http::{Refusal, Response};
use prometheus::proto::{self, LabelPair, Metric, MetricFamily, MetricType};

use super::Shared;
use super::routes::text;
use super::worker::Worker;
use crate::cluster::votes;
use crate::output::Escaped;

const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
const OWN_ROLES: [NodeRole; 5] =
    [NodeRole::Leader, NodeRole::Follower, NodeRole::Candidate, NodeRole::Learner, NodeRole::Edge];

type Labels = Vec<(&'static str, String)>;

#[derive(Default)]
struct Page(Vec<MetricFamily>);

pub async fn answer(worker: &Worker) -> Result<Response, Refusal> {
    let shared = worker.shared.clone();
    let page =
        tokio::task::spawn_blocking(move || prometheus::TextEncoder.encode_to_string(&Page::of(&shared).0)).await;
    let page = page.ok().and_then(Result::ok).ok_or_else(Refusal::internal)?;
    Ok(text(200, CONTENT_TYPE, page).with("cache-control", "no-store"))
}

impl Page {
    fn of(shared: &Shared) -> Self {
        let (mut page, node) = (Self::default(), &shared.node);
        let identity = vec![("node", node.name().unwrap_or_default()), ("version", hublog::VERSION.into())];
        page.family("node_info", "The node's name and version.", [(identity, 1.0)]);
        page.single("healthy", "1 if /health answers 200.", node.health().is_ok().into());
        if let Some(log) = node.log() {
            _ = (page.add_log(log), page.add_own_work(log), page.add_groups(log));
        }
        page.add_server(shared);
        if let Some(status) = node.status() {
            page.add_node(&status);
            page.add_peers(&status);
        }
        page
    }

    fn push(&mut self, name: &str, help: &str, kind: MetricType, metrics: Vec<Metric>) {
        let mut family = MetricFamily::default();
        family.set_name(format!("hublog_{name}"));
        family.set_help(help.into());
        family.set_field_type(kind);
        let has_samples = !metrics.is_empty();
        family.set_metric(metrics);
        self.0.extend(has_samples.then_some(family));
    }

    /// A counter if its name ends in `_total`, and otherwise a gauge.
    fn family(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (Labels, f64)>) {
        let metric = |(labels, value): (Labels, f64)| {
            let pair = |(name, text): (&str, String)| {
                let mut pair = LabelPair::default();
                pair.set_name(name.into());
                // For the terminal of whoever fetches the page.
                pair.set_value(Escaped(text.as_bytes()).to_string());
                pair
            };
            let (mut metric, mut gauge, mut counter) = <(Metric, proto::Gauge, proto::Counter)>::default();
            gauge.set_value(value);
            counter.set_value(value);
            metric.set_label(labels.into_iter().map(pair).collect());
            metric.set_gauge(gauge);
            metric.set_counter(counter);
            metric
        };
        let kind = if name.ends_with("_total") { MetricType::COUNTER } else { MetricType::GAUGE };
        self.push(name, help, kind, samples.into_iter().map(metric).collect());
    }

    fn single(&mut self, name: &str, help: &str, value: u64) {
        self.family(name, help, [(Vec::new(), value as f64)]);
    }

    fn add_log(&mut self, log: &Log) -> hublog::Result<()> {
        let ((records, bytes), info) = (log.totals()?, log.info()?);
        self.single("appended_records_total", "Records that any process or node has appended.", records);
        self.single("appended_bytes_total", "The size of all that has been appended.", bytes);
        self.single("first_offset", "The offset of the oldest retained record.", info.first_offset);
        self.single("next_offset", "The offset just past what this node's readers see.", info.next_offset);
        self.single("synced_offset", "The offset just past what is on the disk.", info.synced_offset);
        self.single("records", "Retained records.", info.records);
        self.single("segments", "Segment files.", info.segments);
        self.single("disk_bytes", "The size of the directory.", info.disk_bytes);
        if let Some(archive) = info.archive {
            self.single("archived_offset", "The offset at which a restore would end.", archive.next_offset);
            self.single("archive_bytes", "The size of the archive's objects.", archive.size_bytes);
            self.single("archive_failing", "1 if this host's last work with it failed.", archive.is_failing.into());
        }
        Ok(())
    }

    fn add_own_work(&mut self, log: &Log) -> hublog::Result<()> {
        let (metrics, (total, buckets)) = (log.metrics()?, log.sync_times()?);
        self.single("packed_segments_total", "Packed segments that this process has written.", metrics.packed_segments);
        self.single("packed_bytes_total", "Their size.", metrics.packed_bytes);
        self.single("archive_requests_total", "This process's requests to the archive.", metrics.archive_requests);
        self.single("downloaded_bytes_total", "The bytes that it has asked of the archive.", metrics.downloaded_bytes);
        self.single("uploaded_bytes_total", "The bytes that it has sent there.", metrics.uploaded_bytes);
        let (damaged, mended, scrubbed_bytes) = log.healing()?;
        self.single("damaged_files", "Files that are known to be damaged, up to five.", damaged.len() as u64);
        self.single("mended_files_total", "Damaged files that this process has seen become sound.", mended);
        self.single("scrubbed_bytes_total", "What this process has checked in the background.", scrubbed_bytes);
        let (mut histogram, mut metric, mut count) = (proto::Histogram::default(), Metric::default(), 0);
        let cumulative = buckets.into_iter().filter_map(|(bound, own)| {
            let mut bucket = proto::Bucket::default();
            count += own;
            bucket.set_upper_bound(bound.as_secs_f64());
            bucket.set_cumulative_count(count);
            (bound < Duration::MAX).then_some(bucket)
        });
        histogram.set_bucket(cumulative.collect());
        histogram.set_sample_count(count);
        histogram.set_sample_sum(total.as_secs_f64());
        metric.set_histogram(histogram);
        self.push("sync_seconds", "How long this process's syncs take.", MetricType::HISTOGRAM, vec![metric]);
        Ok(())
    }

    fn add_groups(&mut self, log: &Log) -> hublog::Result<()> {
        let groups = log.groups()?;
        let each = |value: fn(&hublog::Group) -> u64| {
            groups.iter().map(move |group| (vec![("group", group.name.clone())], value(group) as f64))
        };
        self.family("group_lag", "Records that a group has yet to finish.", each(|group| group.lag));
        self.family("group_members", "A group's members.", each(|group| group.members as u64));
        self.family("group_lost_total", "Records that retention has taken from a group.", each(|group| group.lost));
        Ok(())
    }

    fn add_server(&mut self, Shared { stats, settings, seats, .. }: &Shared) {
        let connections = settings.max_connections - seats.available_permits();
        self.single("http_connections", "Connections, and further streams of HTTP/2.", connections as u64);
        self.single("http_clients", "Open streams of events.", stats.clients.load(Relaxed));
        self.single("http_deliveries_total", "Records sent, counted for each client.", stats.deliveries.load(Relaxed));
        let answers = (1..)
            .zip(&stats.answers)
            .map(|(class, count)| (vec![("status", format!("{class}xx"))], count.load(Relaxed) as f64));
        self.family("http_answers_total", "Answers, by the class of their status.", answers);
        let expiry = settings.tls.as_ref().and_then(|tls| tls.expires()).map(|time| (Vec::new(), time as f64));
        self.family("http_certificate_expiry_timestamp_seconds", "When the certificate of --tls-cert expires.", expiry);
    }

    fn add_node(&mut self, status: &Status) {
        let roles = OWN_ROLES.map(|role| (vec![("role", role.name().into())], f64::from(role == status.role)));
        self.family("role", "1 for the role that this node has.", roles);
        self.single("term", "Rises with every election.", status.term);
        self.single("writable", "1 if this node has a way to a leader.", status.writable.into());
        let staleness = [(Vec::new(), status.staleness.map_or(f64::INFINITY, |time| time.as_secs_f64()))];
        self.family("staleness_seconds", "The time since this node was in touch with a majority.", staleness);
        let expiry = status.certificate.map(|certificate| (Vec::new(), certificate.expires as f64));
        self.family("certificate_expiry_timestamp_seconds", "When this node's certificate expires.", expiry);
    }

    fn add_peers(&mut self, status: &Status) {
        let each = |value: fn(&NodeStatus) -> Option<f64>| {
            let peers = status.nodes.iter().filter(|peer| peer.name != status.name);
            // A name can pass to a new edge while the old one is still remembered.
            peers.filter_map(move |peer| {
                Some((vec![("peer", peer.name.clone()), ("id", format!("{:016x}", peer.id))], value(peer)?))
            })
        };
        let lags = each(|peer| Some(peer.lag? as f64));
        self.family("peer_lag_offsets", "How far a node was behind this leader at its last report.", lags);
        let contacts = each(|peer| Some(peer.last_contact?.as_secs_f64()));
        self.family("peer_last_contact_seconds", "The time since a node was heard of.", contacts);
        let expiries = each(|peer| Some(peer.certificate?.expires as f64));
        self.family("peer_certificate_expiry_timestamp_seconds", "When a node's certificate expires.", expiries);
        let diverged = each(|peer| peer.has_diverged.then_some(1.0));
        self.family("peer_diverged", "1 for a node that has records which the cluster lacks.", diverged);
        let voters = status.nodes.iter().filter(|node| votes(node.role)).count();
        self.single("voters", "The voters that this node knows of.", voters as u64);
    }
}
