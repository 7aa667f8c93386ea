//! What `compact` or `erase` has rewritten.

use hublog::{ArchiveInfo, PackReport};

use crate::values::{format_count, format_size};

pub fn describe_archive(ArchiveInfo { url, size_bytes, next_offset, .. }: &ArchiveInfo) -> String {
    format!("The archive {url} holds {}, and a restore would end at offset {next_offset}.", format_size(*size_bytes))
}

pub fn describe_packing(report: &PackReport) -> String {
    if report.segments == 0 {
        return "No segment had to be rewritten.".to_owned();
    }
    let [before, after] = [report.bytes_before, report.bytes_after].map(format_size);
    format!("Rewrote {}, from {before} to {after}.", format_count(report.segments, "segment"))
}
