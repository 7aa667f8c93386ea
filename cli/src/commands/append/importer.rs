//! Gathers lines into batches, and keeps count of what is stored.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use hublog::limits::MAX_REPLICATED_UNIQUE;
use hublog::{Appended, Batch, ErrorKind, Log, Settings};

use super::Append;
use crate::failure::{Failure, Status};
use crate::input::{Lines, UTF_8_BOM, refuse_binary};
use crate::values::format_count;

/// Large enough to spread the cost of a sync, small enough not to hold up other writers.
const MAX_BATCH_BYTES: u64 = 1 << 20;

pub struct Importer<'a> {
    log: &'a Log,
    options: &'a Append,
    batch: Batch,
    batch_bytes: usize,
    /// The batch's lines with their numbers, if they are `unique`, to find the one that conflicts.
    unique_lines: Vec<(u64, Vec<u8>)>,
    /// When the batch got its first line.
    pending_since: Option<Instant>,
    /// The first line that is neither stored nor in the batch.
    next_line: u64,
    /// The first line that is not stored.
    resume_line: u64,
    stored_lines: u64,
    blank_lines: u64,
    duplicates: u64,
    /// No option says what the input is, and none of it has been seen.
    may_be_binary: bool,
    /// The first line that was taken although it is not UTF-8.
    first_not_utf_8: Option<u64>,
    offsets: Option<RangeInclusive<u64>>,
    has_failed_commit: bool,
    /// The batch that failed may have been stored.
    is_in_doubt: bool,
}

impl<'a> Importer<'a> {
    pub fn new(log: &'a Log, options: &'a Append) -> Result<Self, Failure> {
        Ok(Self {
            log,
            options,
            batch: Batch::new(),
            batch_bytes: batch_bytes(&log.settings()?),
            unique_lines: Vec::new(),
            pending_since: None,
            next_line: options.from_line,
            resume_line: options.from_line,
            stored_lines: 0,
            blank_lines: 0,
            duplicates: 0,
            may_be_binary: !options.raw && options.encoding.is_none(),
            first_not_utf_8: None,
            offsets: None,
            has_failed_commit: false,
            is_in_doubt: false,
        })
    }

    /// Takes every whole line that has arrived.
    pub fn take(&mut self, lines: &mut Lines) -> Result<(), Failure> {
        loop {
            let number = lines.next_number();
            let Some(line) = lines.next_line().map_err(|cause| self.options.bad_line(number, &cause))? else {
                return Ok(());
            };
            // Also in a line that is skipped, since a compressed file has its signature only there.
            if self.may_be_binary && !line.strip_prefix(UTF_8_BOM).unwrap_or(line).trim_ascii().is_empty() {
                self.may_be_binary = false;
                refuse_binary(line).map_err(|cause| self.options.bad_line(number, &cause))?;
            }
            if number >= self.options.from_line {
                self.add(number, line)?;
                self.next_line = number + 1;
            }
        }
    }

    fn add(&mut self, number: u64, mut line: &[u8]) -> Result<(), Failure> {
        if !self.options.raw {
            // Files that were joined with `cat` have a mark at the start of each.
            line = line.strip_prefix(UTF_8_BOM).unwrap_or(line);
            if line.trim_ascii().is_empty() {
                self.blank_lines += 1;
                return Ok(());
            }
            if self.first_not_utf_8.is_none() && !line.is_ascii() && str::from_utf8(line).is_err() {
                self.first_not_utf_8 = Some(number);
            }
        }
        let has_most_ids = self.batch.has_unique() && self.batch.len() == MAX_REPLICATED_UNIQUE;
        if has_most_ids || self.batch.size_bytes() + line.len() > self.batch_bytes {
            self.commit()?;
        }
        let pushed = self.options.labels.push_line(&mut self.batch, line);
        pushed.map_err(|cause| self.options.bad_line(number, &cause))?;
        self.unique_lines.extend(self.batch.has_unique().then(|| (number, line.to_vec())));
        self.pending_since.get_or_insert_with(Instant::now);
        Ok(())
    }

    /// How long the oldest line in the batch has waited.
    pub fn pending_for(&self) -> Option<Duration> {
        self.pending_since.map(|since| since.elapsed())
    }

    /// Stores the batch. One that has failed is never tried again, since it may have been written.
    pub fn commit(&mut self) -> Result<(), Failure> {
        if self.has_failed_commit {
            return Ok(());
        }
        if self.pending_since.take().is_some() {
            let lines = std::mem::take(&mut self.unique_lines);
            self.store(&lines).inspect_err(|_| self.has_failed_commit = true)?;
        }
        self.resume_line = self.next_line;
        Ok(())
    }

    /// A conflict stops a whole batch, so its halves are tried in turn, down to the line that has it.
    fn store(&mut self, unique_lines: &[(u64, Vec<u8>)]) -> Result<(), Failure> {
        self.resume_line = unique_lines.first().map_or(self.resume_line, |(number, _)| *number);
        let error = match self.log.commit_each(&mut self.batch) {
            Ok(appended) => {
                self.count(&appended);
                return Ok(());
            }
            Err(error) => error,
        };
        self.is_in_doubt = error.kind() == ErrorKind::OutcomeUnknown;
        match (error.kind(), unique_lines) {
            (ErrorKind::Conflict, [(number, _)]) => {
                let cause = format!("line {number} of {}: {error}", self.options.input_name());
                Err(Failure::new(Status::Conflict, cause).note("If ids count within each topic, use --unique=topic."))
            }
            (ErrorKind::Conflict, [_, _, ..]) => {
                unique_lines.chunks(unique_lines.len().div_ceil(2)).try_for_each(|half| {
                    self.batch.clear();
                    for (number, line) in half {
                        let pushed = self.options.labels.push_line(&mut self.batch, line);
                        pushed.map_err(|cause| self.options.bad_line(*number, &cause))?;
                    }
                    self.store(half)
                })
            }
            _ => Err(error.into()),
        }
    }

    fn count(&mut self, appended: &Appended) {
        let offsets = appended.written();
        self.stored_lines += offsets.end - offsets.start;
        self.duplicates += appended.duplicates().len() as u64;
        if !offsets.is_empty() {
            let first = self.offsets.as_ref().map_or(offsets.start, |earlier| *earlier.start());
            self.offsets = Some(first..=offsets.end - 1);
        }
    }

    pub fn describe_success(&self) -> String {
        let place = match &self.offsets {
            None => String::new(),
            Some(offsets) if self.stored_lines == 1 => format!(" at offset {}", offsets.start()),
            Some(offsets) => format!(" at offsets {} to {}", offsets.start(), offsets.end()),
        };
        let skipped = [(self.blank_lines, "blank line"), (self.duplicates, "duplicate")]
            .map(
                |(count, what)| {
                    if count == 0 { String::new() } else { format!(" Skipped {}.", format_count(count, what)) }
                },
            )
            .concat();
        let advice = self.first_not_utf_8.map(|line| {
            format!(" Line {line} is not UTF-8; such lines were stored as they are. To convert text, give --encoding.")
        });
        format!("Appended {}{place}.{skipped}{}", format_count(self.stored_lines, "record"), advice.unwrap_or_default())
    }

    pub fn describe_stop(&self) -> String {
        let (stored, line) = (format_count(self.stored_lines, "line"), self.resume_line);
        match self.stored_lines {
            _ if self.is_in_doubt => {
                format!("{stored} stored before line {line}. Those up to line {} may be too.", self.next_line - 1)
            }
            0 => "0 lines stored.".to_owned(),
            _ => format!("{stored} stored before line {line}. To go on from there, use --from-line {line}."),
        }
    }

    pub fn describe_unsynced(&self) -> String {
        format!("{} appended, but not known to be on disk.", format_count(self.stored_lines, "line"))
    }
}

/// A batch never spans segments and retention frees whole ones, so a small log needs small batches.
fn batch_bytes(settings: &Settings) -> usize {
    let share_of_limit =
        settings.max_bytes.into_iter().chain(settings.local_bytes).min().map_or(u64::MAX, |limit| limit / 32);
    share_of_limit.min(settings.segment_bytes / 2).clamp(2 << 10, MAX_BATCH_BYTES) as usize
}
