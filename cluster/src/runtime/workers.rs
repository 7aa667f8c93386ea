//! The threads that wait for the disk, so that the node's own never does: one writes, one feeds other replicas, and one
//! looks up conditions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use hublog_core::internal::{catch_panic, spawn_thread, timed};
use hublog_core::replica::{Feed, Findings, FrameMark, Image, Journal, Question, Replica};

use crate::ledger::Entry;
use crate::net::{LinkId, Waker};
use crate::node::{Done, Fetched, MAX_PULL_BYTES, Read, Write};
use crate::{ErrorKind, Result};

const TIDY_EVERY: Duration = Duration::from_millis(100);
/// A lookup that meets damage waits for the mender so many times. Then the node starts again, so that another can lead.
const LOOKUP_RETRIES: u32 = 100;
const LOOK_UP_AGAIN_AFTER: Duration = Duration::from_millis(50);
/// A sync is not put off for ever by writes that keep coming.
const MAX_WRITES_PER_SYNC: usize = 1024;

pub(super) enum WriteJob {
    Write(Write),
    Checkpoint(Box<FrameMark>, Vec<u8>),
}

pub(super) struct ReadJob {
    pub link: LinkId,
    pub job: Read,
    /// As of when the node asked.
    pub committed: FrameMark,
}

#[derive(Clone)]
struct Reporter {
    results: Sender<Result<Done>>,
    waker: Waker,
    is_stopping: Arc<AtomicBool>,
}

impl Reporter {
    fn report(&self, result: Result<Done>) {
        let _ = self.results.send(result);
        self.waker.wake();
    }

    /// Serves jobs whose results nobody needs once the node stops.
    fn serve<T>(&self, jobs: &Receiver<T>, mut work: impl FnMut(T) -> Result<Option<Done>>) {
        for job in jobs.iter().take_while(|_| !self.is_stopping.load(Ordering::Relaxed)) {
            catch_panic(|| work(job)).transpose().into_iter().for_each(|result| self.report(result));
        }
    }
}

struct Senders {
    writes: Sender<WriteJob>,
    reads: Sender<ReadJob>,
    questions: Sender<(u64, Question)>,
}

pub(super) struct Workers {
    senders: Option<Senders>,
    pub results: Receiver<Result<Done>>,
    is_stopping: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Workers {
    pub fn start(replica: &Replica, journal: Journal, waker: Waker) -> Result<Self> {
        let (writes, reads, questions, results) = (mpsc::channel(), mpsc::channel(), mpsc::channel(), mpsc::channel());
        let reporter = Reporter { results: results.0, waker, is_stopping: Arc::default() };
        let senders = Some(Senders { writes: writes.0, reads: reads.0, questions: questions.0 });
        let mut workers =
            Self { senders, results: results.1, is_stopping: reporter.is_stopping.clone(), threads: Vec::new() };

        let (own, reader) = (reporter.clone(), replica.clone());
        workers.threads.push(spawn_thread("hublog-feed", move || {
            let mut feeds = BTreeMap::new();
            own.serve(&reads.1, |read| feed(&reader, &mut feeds, read));
        })?);
        let (own, reader) = (reporter.clone(), replica.clone());
        workers.threads.push(spawn_thread("hublog-judge", move || {
            own.serve(&questions.1, |(number, question)| {
                Ok(Some(Done::LookedUp { number, findings: look_up(&reader, &question, &own.is_stopping)? }))
            });
        })?);
        workers.threads.push(spawn_thread("hublog-write", move || keep_journal(journal, &writes.1, &reporter))?);
        Ok(workers)
    }

    pub fn write(&self, job: WriteJob) {
        self.senders.as_ref().inspect(|senders| drop(senders.writes.send(job)));
    }

    pub fn read(&self, read: ReadJob) {
        self.senders.as_ref().inspect(|senders| drop(senders.reads.send(read)));
    }

    pub fn look_up(&self, number: u64, question: Question) {
        self.senders.as_ref().inspect(|senders| drop(senders.questions.send((number, question))));
    }
}

/// Finishes the writes that were asked for, and releases the node lock.
impl Drop for Workers {
    fn drop(&mut self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        self.senders = None;
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

fn keep_journal(mut journal: Journal, writes: &Receiver<WriteJob>, reporter: &Reporter) {
    if let Err(error) = catch_panic(|| write_until_stopped(&mut journal, writes, reporter)) {
        reporter.report(Err(error));
    }
    // The lock is held until the node has stopped, or a second one could start beside it.
    writes.iter().for_each(drop);
}

fn write_until_stopped(journal: &mut Journal, writes: &Receiver<WriteJob>, reporter: &Reporter) -> Result<()> {
    let conclude = |journal: &mut Journal, number: Option<u64>| {
        journal.sync().map(|()| number.into_iter().for_each(|number| reporter.report(Ok(Done::Persisted { number }))))
    };
    let mut tidy_at = Instant::now();
    loop {
        let now = Instant::now();
        if now >= tidy_at {
            journal.tidy()?;
            tidy_at = now + TIDY_EVERY;
        }
        let first = match timed::receive(writes, tidy_at - now) {
            Ok(job) => job,
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => return journal.note_install(),
        };
        let mut unreported = None;
        for job in std::iter::once(first).chain(writes.try_iter().take(MAX_WRITES_PER_SYNC)) {
            if !matches!(job, WriteJob::Write(Write::Persist { .. })) {
                conclude(journal, unreported.take())?;
            }
            match job {
                WriteJob::Write(Write::Persist { number, vote, entries }) => {
                    vote.map_or(Ok(()), |(term, vote)| journal.vote(term, vote))?;
                    entries.iter().try_for_each(|entry| journal.append(&entry.frame()))?;
                    unreported = Some(number);
                }
                WriteJob::Write(Write::Install { token, piece }) => {
                    let (restored, bookmark) = (journal.install(&piece)?, journal.bookmark()?.into());
                    reporter.report(Ok(restored.map_or(Done::Staged { token, bookmark }, Done::Installed)));
                    // Pieces keep coming, and would put off the note of how far they have got.
                    if Instant::now() >= tidy_at {
                        break;
                    }
                }
                WriteJob::Write(Write::AbandonInstall) => journal.abandon_install()?,
                WriteJob::Checkpoint(mark, ledger) => journal.checkpoint(&mark, &ledger)?,
                WriteJob::Write(Write::Recovering(is_recovering)) => journal.set_recovering(is_recovering)?,
            }
        }
        conclude(journal, unreported)?;
    }
}

fn look_up(replica: &Replica, question: &Question, is_stopping: &AtomicBool) -> Result<Findings> {
    for _ in (0..LOOKUP_RETRIES).take_while(|_| !is_stopping.load(Ordering::Relaxed)) {
        match replica.look_up(question.clone()) {
            Err(error) if error.kind() == ErrorKind::Corrupt => replica.suspect(&error),
            found => return found,
        }
        std::thread::sleep(LOOK_UP_AGAIN_AFTER);
    }
    replica.look_up(question.clone())
}

fn feed(replica: &Replica, feeds: &mut BTreeMap<LinkId, (Feed, Option<Image>)>, read: ReadJob) -> Result<Option<Done>> {
    let ReadJob { link, job, committed } = read;
    let (feed, image) = feeds.entry(link).or_default();
    let next_piece = |image: &mut Option<Image>, mut sending: Image| {
        let (bytes, is_last) = sending.next_piece()?;
        *image = (!is_last).then_some(sending);
        Ok(Fetched::Piece { bytes: bytes.into(), is_last })
    };
    let found = match job {
        Read::Forget => return Ok(feeds.remove(&link).and(None)),
        Read::Frames { after } => {
            let mut entries = Vec::new();
            let read = feed.read(replica, after, MAX_PULL_BYTES, |frame| entries.push(Entry::copy_of(frame)));
            read.map(|()| Fetched::Frames(entries))
        }
        Read::Loan { token, question } => {
            return Ok(Some(Done::Lent { link, token, answer: replica.lend(&question).into() }));
        }
        Read::Image { ledger, bookmark } => {
            Image::resume(replica, committed, ledger, &bookmark).and_then(|new| next_piece(image, new))
        }
        Read::NextPiece => image.take().map_or(Ok(Fetched::Nothing), |sending| next_piece(image, sending)),
    };
    match &found {
        // The mender tells of it, and the puller asks again.
        Err(error) if error.kind() == ErrorKind::Corrupt => replica.suspect(error),
        Err(error) => tracing::warn!("a replica could not be fed: {error}"),
        Ok(_) => {}
    }
    Ok(Some(Done::Read { link, found: found.unwrap_or(Fetched::Nothing) }))
}
