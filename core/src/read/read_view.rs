use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;

use super::open_topics::OpenTopics;
use super::rule_book::KnownRules;
use super::walk::Guesses;
use crate::base::Chains;
use crate::format::Mark;
use crate::format::record::RecordBytes;
use crate::index::Indexes;
use crate::shared::Control;
use crate::store::{Pack, SegmentSource, Store, View};
use crate::sys::clock::Deadline;
use crate::sys::nonblocking;
use crate::sys::threads::lock;
use crate::{Cursor, Result};

thread_local! {
    /// That of the handle through which this thread last came to a replica. Any lookup can meet the switch to an image,
    /// and none has another use for a deadline.
    static CALLERS_TIMEOUT: Cell<Option<Duration>> = const { Cell::new(None) };
}

/// Walks, seeks and looks up keys in a store, through the indexes and the base. It changes no record.
pub(crate) struct ReadView {
    pub store: Store,
    pub indexes: Indexes,
    pub chains: Chains,
    pub(super) guesses: Guesses,
    pub(super) rules: RwLock<KnownRules>,
    pub(super) open_topics: Mutex<OpenTopics>,
    /// As of the last catalog that was asked for.
    pub(super) archiving: Mutex<Option<Arc<super::Archiving>>>,
    /// The switches that the caches are up to date with, and a lock for bringing them there.
    switch_token: (AtomicU64, Mutex<()>),
    timeout: Duration,
}

impl ReadView {
    pub fn new(store: Store, timeout: Duration) -> Self {
        let indexes = Indexes::new(!store.role.is_detached);
        let (chains, guesses, rules, open_topics, archiving) = Default::default();
        let switch_token = (store.switch_token().into(), Mutex::default());
        Self { store, indexes, chains, guesses, rules, open_topics, archiving, switch_token, timeout }
    }

    #[inline(always)]
    pub fn control(&self) -> &Control {
        &self.store.control
    }

    #[inline(always)]
    pub fn segments(&self) -> &SegmentSource {
        &self.store.segments
    }

    #[inline]
    pub fn visible(&self) -> Mark {
        self.control().visible()
    }

    /// Has this thread's next lookups wait no longer than this.
    #[inline]
    pub fn use_timeout(&self, timeout: Duration) {
        if self.store.is_replica() {
            CALLERS_TIMEOUT.set(Some(timeout));
        }
    }

    /// Runs a lookup, again if segments were deleted, folded or packed under it.
    #[inline]
    pub fn with_view<T>(&self, mut lookup: impl FnMut(&View) -> Result<T>) -> Result<T> {
        self.undisturbed(|| lookup(&self.store.view()))
    }

    pub fn with_visible_view<T>(&self, mut lookup: impl FnMut(&View) -> Result<T>) -> Result<T> {
        self.undisturbed(|| lookup(&self.store.visible_view()))
    }

    /// What retention has left.
    pub fn view_now(&self) -> Result<View> {
        self.store.follow_retention()?;
        self.with_view(|view| Ok(*view))
    }

    #[inline]
    fn undisturbed<T>(&self, mut lookup: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            let (version, token) = (self.control().start_version(), self.notice_switches());
            let result = lookup();
            if result.is_err() {
                self.store.follow_retention()?;
            }
            self.store.follow_packing()?;
            if self.control().installing().get() {
                self.wait_installed()?;
            } else if self.control().start_version() == version && self.store.switch_token() == token {
                return result.inspect_err(|error| self.store.suspect(error));
            }
        }
    }

    /// Drops what is known of files that packing has replaced. Returns the token that the caches then hold for.
    #[inline(always)]
    pub fn notice_switches(&self) -> u64 {
        let token = self.store.switch_token();
        if token != self.switch_token.0.load(Ordering::Acquire) {
            self.forget_switched();
        }
        token
    }

    #[cold]
    fn forget_switched(&self) {
        nonblocking::give_up();
        let (_guard, token) = (lock(&self.switch_token.1), self.store.switch_token());
        if token != self.switch_token.0.load(Ordering::Acquire) {
            let below = self.control().switched_below().get();
            self.segments().forget_switched(below);
            self.indexes.forget_switched(below);
            self.chains.refresh(self.store.layout());
            self.switch_token.0.store(token, Ordering::Release);
        }
    }

    /// The segment that an offset is in, if that is packed.
    pub fn pack_holding(&self, offset: u64) -> Result<Option<Arc<Pack>>> {
        self.with_view(|view| {
            let bounds = Some(self.segments().holding(view, offset)?)
                .filter(|it| it.is_packed && it.offsets().contains(&offset));
            bounds.filter(|it| !view.is_compacted(it)).map(|bounds| self.segments().pack(bounds.number())).transpose()
        })
    }

    /// Finishes the switch to an image if the node died in it.
    #[cold]
    fn wait_installed(&self) -> Result<()> {
        nonblocking::give_up();
        let _call = self.store.calls.begin_while_closing()?;
        let deadline = Deadline::after(CALLERS_TIMEOUT.get().unwrap_or(self.timeout));
        self.store.syncer().lock(&deadline)?.publish_manifest().map(drop)
    }

    pub fn cursor_before(&self, offset: u64) -> Result<Cursor> {
        Ok(self.store.epochs()?.cursor_before(offset))
    }

    /// Whether a put has outlived its time to live, on a handle that cannot delete it. There may be no other handle.
    #[inline]
    pub fn is_overdue(&self, put: RecordBytes<'_>) -> bool {
        self.store.role.is_read_only
            && put.expires_at_micros().is_some_and(|deadline| deadline < self.store.own_time().now)
    }

    /// Lets go of deleted files, whose space is freed only then.
    pub fn release_deleted(&self) {
        self.notice_switches();
        let view = self.store.view();
        self.indexes.refresh(self.segments(), &view);
        self.chains.refresh(self.store.layout());
        self.segments().forget_deleted(&view);
    }

    /// Lets go of all files that no thread is in the middle of.
    pub fn try_close_files(&self) {
        self.indexes.try_close();
        self.chains.try_close();
        self.store.try_close_files();
    }
}
