use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use crate::Cursor;

/// The result of every fallible call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in a form that programs can match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument makes no sense. Nothing was changed.
    InvalidArgument,
    /// An argument is over a limit. Nothing was changed.
    TooLarge,
    /// Retention has removed records that the call needs.
    Trimmed,
    /// The cursor is from another log, or from history that this log lost.
    Diverged,
    /// No retained record has the id.
    UnknownId,
    /// A precondition does not hold. Nothing was written.
    Conflict,
    /// Stored bytes that were once on disk are damaged or gone.
    Corrupt,
    /// The disk or a quota is full. Nothing was written.
    DiskFull,
    /// The operating system reported an error.
    Io,
    /// The files, the file system or the other processes do not suit this version of hublog.
    Incompatible,
    /// The handle may not write.
    ReadOnly,
    /// The handle or subscription is closed.
    Closed,
    /// The deadline passed. Nothing was written.
    Timeout,
    /// A peer refused this node's credentials.
    Unauthorized,
    /// The log cannot serve the call now. Nothing was written.
    Unavailable,
    /// The append may or may not have been stored.
    OutcomeUnknown,
    /// A bug in hublog, caught at a language boundary.
    Internal,
    /// The topic has ended, and nothing was written. From a subscription: all of its topics have, and it is at their end.
    Ended,
}

impl ErrorKind {
    /// The name of the kind, the same in every language and every release.
    pub const fn code(self) -> &'static str {
        match self {
            Self::InvalidArgument => "invalid_argument",
            Self::TooLarge => "too_large",
            Self::Trimmed => "trimmed",
            Self::Diverged => "diverged",
            Self::UnknownId => "unknown_id",
            Self::Conflict => "conflict",
            Self::Corrupt => "corrupt",
            Self::DiskFull => "disk_full",
            Self::Io => "io",
            Self::Incompatible => "incompatible",
            Self::ReadOnly => "read_only",
            Self::Closed => "closed",
            Self::Timeout => "timeout",
            Self::Unauthorized => "unauthorized",
            Self::Unavailable => "unavailable",
            Self::OutcomeUnknown => "outcome_unknown",
            Self::Internal => "internal",
            Self::Ended => "ended",
        }
    }
}

/// A failure with a [kind](ErrorKind) and a message that names the cause and the remedy.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    cursor: Option<Cursor>,
    topics: Vec<String>,
    path: Option<PathBuf>,
    cause: Option<Arc<io::Error>>,
    is_of_archive: bool,
}

impl Error {
    /// Makes an error, for code that wraps hublog and checks arguments of its own.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            cursor: None,
            topics: Vec::new(),
            path: None,
            cause: None,
            is_of_archive: false,
        }))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The [stable name](ErrorKind::code) of the kind.
    pub fn code(&self) -> &'static str {
        self.0.kind.code()
    }

    /// For [`ErrorKind::Trimmed`], the oldest position left.
    pub fn cursor(&self) -> Option<Cursor> {
        self.0.cursor
    }

    /// For [`ErrorKind::Trimmed`], some of the topics whose records a rule has dropped; none if the log's own limits or
    /// a trim are the cause. For [`ErrorKind::Ended`], the topic that refused an append.
    pub fn topics(&self) -> &[String] {
        &self.0.topics
    }

    /// The file concerned, if there is one.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// The operating system's error number, if it reported one.
    pub fn os_error(&self) -> Option<i32> {
        self.0.cause.as_ref()?.raw_os_error()
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub(crate) fn closed(what: &str) -> Self {
        Self::new(ErrorKind::Closed, format!("the {what} is closed; open it again to use it"))
    }

    pub(crate) fn too_new(what: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Incompatible, format!("{what} was written by a newer hublog; upgrade to read it"))
    }

    pub(crate) fn trimmed(wanted: u64, oldest: Cursor) -> Self {
        let message = format!(
            "retention has removed records from offset {wanted} on; the oldest position left is offset {}, cursor \
             {oldest}",
            oldest.offset()
        );
        Self::trimmed_because(message, oldest)
    }

    pub(crate) fn trimmed_because(message: String, oldest: Cursor) -> Self {
        let mut error = Self::new(ErrorKind::Trimmed, message);
        error.0.cursor = Some(oldest);
        error
    }

    /// `whole_from` is just past the last of their dropped records.
    pub(crate) fn dropped(topics: Vec<String>, whole_from: Cursor) -> Self {
        let of = topics.first().map_or("some topics".to_owned(), |topic| quoted(topic));
        let message = format!(
            "a retention rule has dropped records of {of} that follow this position; use `skip_trimmed` to go on with \
             what is retained"
        );
        let mut error = Self::new(ErrorKind::Trimmed, message);
        (error.0.cursor, error.0.topics) = (Some(whole_from), topics);
        error
    }

    pub(crate) fn ended(topic: Option<String>) -> Self {
        let which =
            topic.as_ref().map_or("a topic of this append".to_owned(), |it| format!("the topic {}", quoted(it)));
        let mut error = Self::new(ErrorKind::Ended, format!("{which} has ended, and takes no more records"));
        error.0.topics.extend(topic);
        error
    }

    pub(crate) fn corrupt(path: &Path, what: impl fmt::Display) -> Self {
        let message = format!("{path:?} is corrupt: {what}; restore a backup, or run `hublog repair`");
        let mut error = Self::new(ErrorKind::Corrupt, message);
        error.0.path = Some(path.to_owned());
        error
    }

    pub(crate) fn io(action: &str, path: &Path, cause: io::Error) -> Self {
        let mut error = match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::new(
                ErrorKind::DiskFull,
                format!("cannot {action} {path:?}: {cause}; free some space, trim the log or lower its limits"),
            ),
            _ => Self::new(ErrorKind::Io, format!("cannot {action} {path:?}: {cause}")),
        };
        error.0.path = Some(path.to_owned());
        error.0.cause = Some(Arc::new(cause));
        error
    }

    /// Turns a failure that came after the write into one that does not claim that nothing was stored.
    pub(crate) fn into_unknown_outcome(mut self) -> Self {
        if self.0.kind != ErrorKind::OutcomeUnknown {
            self.0.kind = ErrorKind::OutcomeUnknown;
            self.0.message =
                format!("the write may or may not be stored (retry safely with an id and `unique`): {self}");
        }
        self
    }

    pub(crate) fn of_archive(mut self) -> Self {
        self.0.is_of_archive = true;
        self
    }

    pub(crate) fn is_of_archive(&self) -> bool {
        self.0.is_of_archive
    }

    /// Whether some segment could not be read, while others still can.
    pub(crate) fn is_unreadable(&self) -> bool {
        self.0.kind == ErrorKind::Corrupt || self.0.is_of_archive
    }

    /// Whether the same read may well succeed later.
    pub(crate) fn may_pass(&self) -> bool {
        self.0.kind == ErrorKind::Io || self.0.is_of_archive
    }

    pub(crate) fn io_kind(&self) -> Option<io::ErrorKind> {
        self.0.cause.as_ref().map(|cause| cause.kind())
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.io_kind() == Some(io::ErrorKind::NotFound)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.cause.as_deref().map(|cause| cause as _)
    }
}

/// Adds the action and the file to an error of the operating system.
pub(crate) trait IoContext<T> {
    fn context(self, action: &str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    #[inline]
    fn context(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::io(action, path, cause.into()))
    }
}

/// Turns "no such file" into `None`.
pub(crate) fn if_present<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}

/// Quotes a user's text for a message: escaped, and cut short.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}
