use hublog::limits::MAX_HEADERS_BYTES;
use hublog::{Reply, Result};

use crate::boundary::{Slice, Status, enter, free, or_default, required, wait};
use crate::record::Record;

/// A record that a member has to answer for, from any thread. No answer waits. A late one is `HUBLOG_ERROR_CONFLICT`.
pub struct Delivery {
    record: Record,
    reply: Reply,
}

impl Delivery {
    pub fn boxed(delivery: hublog::Delivery) -> Option<Box<Self>> {
        let (record, reply) = delivery.into_parts();
        Some(Box::new(Self { record: record.into(), reply }))
    }
}

fn reply(delivery: Option<&Delivery>) -> Result<&Reply> {
    Ok(&required(delivery, "delivery")?.reply)
}

/// Lends the record, until the delivery is freed.
#[unsafe(no_mangle)]
pub extern "C" fn hublog_delivery_record(delivery: Option<&Delivery>) -> Option<&Record> {
    or_default(|| Ok(Some(&required(delivery, "delivery")?.record)))
}

/// 1 for the record's first delivery in this group.
#[unsafe(no_mangle)]
pub extern "C" fn hublog_delivery_attempt(delivery: Option<&Delivery>) -> u32 {
    or_default(|| Ok(reply(delivery)?.attempt()))
}

/// False once the delivery is over, or its member may have been evicted. Ask before you begin one that you have kept
/// waiting, and release it if not.
#[unsafe(no_mangle)]
pub extern "C" fn hublog_delivery_is_current(delivery: Option<&Delivery>) -> bool {
    or_default(|| Ok(reply(delivery)?.is_current()))
}

/// Whether it has been acknowledged, refused or released.
#[unsafe(no_mangle)]
pub extern "C" fn hublog_delivery_is_settled(delivery: Option<&Delivery>) -> bool {
    or_default(|| Ok(reply(delivery)?.is_settled()))
}

/// Says that the record is dealt with.
#[unsafe(no_mangle)]
pub extern "C" fn hublog_delivery_ack(delivery: Option<&Delivery>) -> Status {
    enter(|| reply(delivery)?.ack())
}

/// Has the record delivered again after a delay. After its last delivery it becomes a dead letter, with `reason`,
/// which may be empty.
#[unsafe(no_mangle)]
pub extern "C" fn hublog_delivery_nack(delivery: Option<&Delivery>, delay_ms: u64, reason: Slice<'_>) -> Status {
    enter(|| match reason.text(MAX_HEADERS_BYTES, "reason")? {
        "" => reply(delivery)?.nack(wait(delay_ms)),
        reason => reply(delivery)?.nack_because(wait(delay_ms), reason),
    })
}

/// Moves the time-out to this long from now, or with 0 to the member's `ack_timeout_ms` from now.
#[unsafe(no_mangle)]
pub extern "C" fn hublog_delivery_extend(delivery: Option<&Delivery>, by_ms: u64) -> Status {
    enter(|| reply(delivery)?.extend((by_ms > 0).then(|| wait(by_ms))))
}

/// Gives the record back, and does not count the attempt.
#[unsafe(no_mangle)]
pub extern "C" fn hublog_delivery_release(delivery: Option<&Delivery>) -> Status {
    enter(|| reply(delivery)?.release())
}

/// Frees a delivery. If it has no answer, it times out.
#[unsafe(no_mangle)]
pub extern "C" fn hublog_delivery_free(delivery: Option<Box<Delivery>>) {
    free(delivery);
}
