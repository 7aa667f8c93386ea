//! The calls of librdkafka that its Rust wrapper lacks.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString};
use std::{iter, ptr, slice};

use rdkafka::ClientContext;
use rdkafka::bindings::{self as c, rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS};
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::message::BorrowedMessage;

use super::{REQUEST_TIMEOUT, client};

#[derive(PartialEq)]
pub struct Description {
    pub partition_count: i32,
    /// The end of the topic's UUID, which tells it from an earlier topic of its name. Kafka has them since 2.8.
    pub id: Option<String>,
}

/// One of the client's partitioners. Those whose names end in `_random` differ only for records without a key.
#[derive(Clone, Copy)]
pub enum KeyHash {
    Murmur2,
    Crc32,
    Fnv1a,
}

impl KeyHash {
    pub fn partition(self, key: &str, partition_count: i32) -> i32 {
        assert!(partition_count > 0);
        let partitioner = match self {
            Self::Murmur2 => c::rd_kafka_msg_partitioner_murmur2,
            Self::Crc32 => c::rd_kafka_msg_partitioner_consistent,
            Self::Fnv1a => c::rd_kafka_msg_partitioner_fnv1a,
        };
        let unused = ptr::null_mut();
        // SAFETY: These three read only the key, and divide its hash by the count.
        unsafe { partitioner(ptr::null(), key.as_ptr().cast(), key.len(), partition_count, unused, unused) }
    }
}

fn check(error: c::rd_kafka_resp_err_t) -> Result<(), RDKafkaErrorCode> {
    match error.into() {
        RDKafkaErrorCode::NoError => Ok(()),
        code => Err(code),
    }
}

/// The wrapper's metadata has no id, and the client goes on at its old offsets in a topic that was made anew.
pub fn describe(client: &Client<impl ClientContext>, topic: &str) -> Result<Description, RDKafkaErrorCode> {
    // By default it would ask the controller, and wait while that one broker is down.
    let metadata = client::look_up(client, topic)?;
    let leaders = metadata.topics().iter().flat_map(|topic| topic.partitions()).map(|partition| partition.leader());
    let broker = iter::once(metadata.orig_broker_id()).chain(leaders).find(|&id| id >= 0);
    let broker = broker.ok_or(RDKafkaErrorCode::LeaderNotAvailable)?;
    let name = CString::new(topic).map_err(|_| RDKafkaErrorCode::InvalidTopic)?;
    let (client, timeout_ms) = (client.native_ptr(), REQUEST_TIMEOUT.as_millis() as i32);
    let mut complaint = [0; 128];
    // SAFETY: The client outlives the call, the request copies its arguments, and each object is destroyed once, after
    // its last use.
    unsafe {
        let queue = c::rd_kafka_queue_new(client);
        let topics = c::rd_kafka_TopicCollection_of_topic_names([name.as_ptr()].as_mut_ptr(), 1);
        let options = c::rd_kafka_AdminOptions_new(client, RD_KAFKA_ADMIN_OP_DESCRIBETOPICS);
        c::rd_kafka_AdminOptions_set_request_timeout(options, timeout_ms, complaint.as_mut_ptr(), complaint.len());
        c::rd_kafka_AdminOptions_set_broker(options, broker, complaint.as_mut_ptr(), complaint.len());
        c::rd_kafka_DescribeTopics(client, topics, options, queue);
        let event = c::rd_kafka_queue_poll(queue, 2 * timeout_ms);
        let description = if event.is_null() { Err(RDKafkaErrorCode::OperationTimedOut) } else { read_result(event) };
        if !event.is_null() {
            c::rd_kafka_event_destroy(event);
        }
        c::rd_kafka_AdminOptions_destroy(options);
        c::rd_kafka_TopicCollection_destroy(topics);
        c::rd_kafka_queue_destroy(queue);
        description
    }
}

/// # Safety
///
/// `event` is the live answer to `rd_kafka_DescribeTopics`.
unsafe fn read_result(event: *mut c::rd_kafka_event_t) -> Result<Description, RDKafkaErrorCode> {
    let (mut topic_count, mut partition_count) = (0, 0);
    // SAFETY: The event owns all that is read here, and the array is read only if it has an element.
    unsafe {
        check(c::rd_kafka_event_error(event))?;
        let result = c::rd_kafka_event_DescribeTopics_result(event);
        let topics = c::rd_kafka_DescribeTopics_result_topics(result, &mut topic_count);
        if topic_count == 0 {
            return Err(RDKafkaErrorCode::UnknownTopicOrPartition);
        }
        // This takes a null for no error.
        check(c::rd_kafka_error_code(c::rd_kafka_TopicDescription_error(*topics)))?;
        c::rd_kafka_TopicDescription_partitions(*topics, &mut partition_count);
        let bits = c::rd_kafka_Uuid_least_significant_bits(c::rd_kafka_TopicDescription_topic_id(*topics));
        Ok(Description {
            partition_count: partition_count as i32,
            id: (bits != 0).then(|| format!("{:08x}", bits as u32)),
        })
    }
}

/// Gives each header's name and value; a null value is empty. The wrapper panics at a name that is not UTF-8, and takes
/// headers that cannot be parsed for none.
pub fn each_header<'a>(
    message: &'a BorrowedMessage<'_>,
    mut visit: impl FnMut(&'a [u8], &'a [u8]),
) -> Result<(), RDKafkaErrorCode> {
    let mut headers = ptr::null_mut();
    // SAFETY: The message owns its headers, which nothing changes while it is borrowed. A name ends in a NUL, and a
    // value that is not null has the size given.
    unsafe {
        match check(c::rd_kafka_message_headers(message.ptr(), &mut headers)) {
            Err(RDKafkaErrorCode::NoEnt) => return Ok(()),
            parsed => parsed?,
        }
        for index in 0..c::rd_kafka_header_cnt(headers) {
            let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
            check(c::rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut size))?;
            let value = if value.is_null() { &[] } else { slice::from_raw_parts(value.cast::<u8>(), size) };
            visit(CStr::from_ptr(name).to_bytes(), value);
        }
    }
    Ok(())
}
