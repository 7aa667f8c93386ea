use std::collections::{BTreeSet, HashMap};

use hublog_core::{Conditions, ErrorKind, Message, Options, Query, Record};

use crate::fixture::*;

#[test]
fn a_rare_key_among_hundreds_of_segments_maps_only_its_own() {
    let (log, directory) = fresh(buffered().segment_bytes(4096));
    for n in 0..600 {
        let topic = if n % 250 == 7 { "rare/one" } else { "busy" };
        log.append_message(&Message::new(topic, &[0; 3000]).id(&*n.to_string())).unwrap();
    }
    log.wait_indexed().unwrap();
    drop(log);
    assert!(directory.path().join("index/0000000000-3.idx").exists());
    // Were the tiers passed over, these would be rebuilt one by one.
    for segment in (0..512).filter(|segment| ![7, 257, 300, 507].contains(segment)) {
        std::fs::remove_file(directory.path().join(format!("index/{segment:010}-0.idx"))).unwrap();
    }

    let log = Options::new().read_only(true).open(directory.path()).unwrap();
    let offsets = |query| log.read(query).unwrap().map(|record| record.unwrap().offset()).collect::<Vec<_>>();
    assert_eq!(offsets(Query::new().topic("rare/one")), [7, 257, 507]);
    assert_eq!(offsets(Query::new().prefix("rare/").reverse(true)), [507, 257, 7]);
    assert_eq!(log.find("300").unwrap().unwrap().offset(), 300);
    assert!(log.find("absent").unwrap().is_none() && log.latest("absent").unwrap().is_none());
    let metrics = log.metrics().unwrap();
    assert!(metrics.indexes_stored == 0 && metrics.mapped_segments <= 5, "{metrics:?}");
}

#[test]
fn names_and_prefixes_together_are_found_through_whichever_tiers_there_are() {
    let (log, directory) = fresh(buffered().segment_bytes(4096));
    let mut random = fastrand::Rng::with_seed(1);
    // From a topic that half of the segments have down to some that only one has.
    let topics = Vec::from_iter((0..600).map(|_| format!("{}/", random.u32(1..).trailing_zeros())));
    topics.iter().for_each(|topic| _ = log.append(topic, [0; 3000]).unwrap());
    log.wait_indexed().unwrap();
    drop(log);
    for _ in 0..3 {
        let log = Options::new().read_only(true).open(directory.path()).unwrap();
        for _ in 0..200 {
            let [a, b, c] = [(); 3].map(|()| format!("{}/", random.u32(2..13)));
            let (start, reverse) = (random.u64(..600), random.bool());
            let query = Query::new().topics([&*a, &*b]).prefix(&*c).start(start).reverse(reverse);
            let offsets: Vec<_> = if reverse { (0..=start).rev().collect() } else { (start..600).collect() };
            let expected = offsets.into_iter().filter(|&at| [&a, &b, &c].contains(&&topics[at as usize]));
            assert!(log.read(query).unwrap().map(|record| record.unwrap().offset()).eq(expected));
        }
        let files = std::fs::read_dir(directory.path().join("index")).unwrap().map(|file| file.unwrap().path());
        let lower_tiers =
            files.filter(|path| ["-1.idx", "-2.idx"].iter().any(|end| path.to_string_lossy().ends_with(end)));
        BTreeSet::from_iter(lower_tiers).into_iter().step_by(2).for_each(|path| std::fs::remove_file(path).unwrap());
    }
}

#[test]
fn a_prefix_over_thousands_of_topics_finds_each_record_in_order() {
    // With few of them in each segment, and with more than are merged.
    for segment_bytes in [64 << 10, 1 << 20] {
        read_by_a_wide_prefix(segment_bytes);
    }
}

fn read_by_a_wide_prefix(segment_bytes: u64) {
    let (log, _directory) = fresh(buffered().segment_bytes(segment_bytes));
    let mut expected = Vec::new();
    for n in 0..30_000u32 {
        let topic = format!("{}/{}", ["users", "user", "orders"][n as usize % 3], n.wrapping_mul(2_654_435_761));
        log.append(&topic, n.to_string()).unwrap();
        expected.extend((n % 3 == 0).then(|| n.to_string()));
        if n % 997 == 0 {
            assert_eq!(
                texts(&log, Query::new().prefix("users/").last(50)),
                expected[expected.len().saturating_sub(50)..]
            );
        }
    }
    log.wait_indexed().unwrap();
    assert_eq!(texts(&log, Query::new().prefix("users/")), expected);
    expected.reverse();
    assert_eq!(texts(&log, Query::new().prefix("users/").reverse(true)), expected);
}

#[test]
fn repeats_are_found_in_a_segment_whose_keys_began_all_distinct() {
    // The indexer judges a segment by its first 16,384 records. After those, every key comes back.
    let name = |n: u64| format!("https://example.org/{}", (n % 17_000).wrapping_mul(2_654_435_761));
    let (log, directory) = fresh(buffered().segment_bytes(8 << 20));
    for n in 0..40_000 {
        let (own, id) = (name(n), (n % 17_000).to_string());
        let topics = [&*own, if n % 1000 == 0 { "h" } else { &*own }];
        log.append_message(&Message::with_topics(&topics, "").id(&*id)).unwrap();
    }
    log.append("filler", vec![0; 4 << 20]).unwrap();
    log.wait_indexed().unwrap();
    drop(log);
    assert!(directory.path().join("index/0000000000-0.idx").exists());

    let log = Options::new().read_only(true).open(directory.path()).unwrap();
    let offsets = |query| log.read(query).unwrap().map(|record| record.unwrap().offset()).collect::<Vec<_>>();
    let every = |step, first| (first..40_000).step_by(step).collect::<Vec<u64>>();
    for n in (0..17_000).step_by(7).chain(16_380..16_390) {
        assert_eq!(offsets(Query::new().topic(&*name(n))), every(17_000, n));
        assert_eq!(log.find(&n.to_string()).unwrap().unwrap().offset(), n);
    }
    assert_eq!(offsets(Query::new().topic("h")), every(1000, 0));
    assert_eq!(log.topics("").unwrap().count(), 17_002);
    assert_eq!(log.metrics().unwrap().indexes_stored, 0);
}

fn hash_of(name: &str, space: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(name.as_bytes(), space) >> 28
}

/// Two names that an index has the same hash for, as ids (2) or as topics (1).
fn colliding_names(space: u64) -> [String; 2] {
    let mut seen = HashMap::new();
    let mut names = (0u32..).map(|n| n.to_string());
    names.find_map(|name| Some([seen.insert(hash_of(&name, space), name.clone())?, name])).unwrap()
}

#[test]
fn names_with_the_same_hash_are_told_apart() {
    let ([first_id, second_id], [first_topic, second_topic]) = (colliding_names(2), colliding_names(1));
    // In one segment, in one tier, and further apart.
    for distance in [0, 2, 20] {
        let (log, directory) = fresh(buffered().segment_bytes(4096));
        let seal = |segments| {
            (0..segments).for_each(|_| _ = log.append("filler", [0; 4000]).unwrap());
            log.wait_indexed().unwrap();
        };
        let offset = |record: Option<Record>| record.map(|record| record.offset());
        let first = log.append_message(&Message::new(&first_topic, "first").id(&*first_id)).unwrap();
        // These put the two topics into different groups.
        (0..40).for_each(|n| _ = log.append(&format!("{}-{n}", (&first_topic).min(&second_topic)), "").unwrap());
        seal(distance);
        assert_eq!([log.find(&second_id), log.latest(&second_topic)].map(|found| offset(found.unwrap())), [None; 2]);
        let second = Message::new(&second_topic, "second").id(&*second_id);
        let second = log.append_with(&second, Conditions::new().unique(true)).unwrap();
        assert!(second > first);
        seal(20);
        // The names do collide: this, the format's entry for the first, is in the file.
        let entry = hash_of(&second_id, 2) << 28 | 1 << 27 | first;
        let index = std::fs::read(directory.path().join("index/0000000000-0.idx")).unwrap();
        assert!(index.windows(8).any(|slot| slot == entry.to_le_bytes()));
        for (id, topic, expected) in [(&first_id, &first_topic, first), (&second_id, &second_topic, second)] {
            assert_eq!([log.find(id), log.latest(topic)].map(|found| offset(found.unwrap())), [Some(expected); 2]);
            assert_eq!(texts(&log, Query::new().topic(&**topic)).len(), 1);
        }
    }
}

#[test]
fn ids_that_come_again_and_again_leave_a_tier_small() {
    let (log, directory) = fresh(buffered().segment_bytes(64 << 10));
    for n in 0..10_000 {
        log.append_message(&Message::new("a", "").id(["x", "y", "z"][n % 3])).unwrap();
    }
    log.wait_indexed().unwrap();
    assert!(directory.path().join("index/0000000000-1.idx").metadata().unwrap().len() < 2048);
    assert_eq!(log.find("z").unwrap().unwrap().offset(), log.first_offset().unwrap() + 2);
}

#[test]
fn the_first_record_of_a_segment_is_got_without_its_index() {
    let (log, directory) = fresh(buffered().segment_bytes(4096));
    (0..100).for_each(|n| assert_eq!(log.append("a", [7; 100]).unwrap(), n));
    drop(log);
    let index = directory.path().join("index/0000000000-0.idx");
    std::fs::remove_file(&index).unwrap();

    let log = Options::new().read_only(true).open(directory.path()).unwrap();
    for (offset, needs_index) in [(0, false), (1, true)] {
        assert_eq!(log.get(offset).unwrap().unwrap().offset(), offset);
        assert_eq!(index.exists(), needs_index);
    }
}

#[test]
fn a_read_ends_where_the_log_ended_at_the_call() {
    let (log, _directory) = fresh(Options::new());
    for topic in ["a", "b"] {
        log.append(topic, topic).unwrap();
    }
    let mut reader = log.read(Query::new().topic("a")).unwrap();
    log.append("a", "later").unwrap();
    assert_eq!(reader.by_ref().count(), 1);
    assert_eq!(reader.cursor().offset(), 2);
}

#[test]
fn a_bad_query_fails_at_the_call() {
    let (log, _directory) = fresh(Options::new());
    for query in
        [Query::new().start(1), Query::new().start(0).last(1), Query::new().topic(""), Query::new().after_id("")]
    {
        assert_eq!([kind(log.read(query.clone())), kind(log.subscribe(query))], [ErrorKind::InvalidArgument; 2]);
    }
    assert_eq!(kind(log.subscribe(Query::new().reverse(true))), ErrorKind::InvalidArgument);
    assert_eq!(kind(log.page(Query::new(), 0)), ErrorKind::InvalidArgument);
}

#[test]
fn a_page_is_complete_once_it_is_full_and_on_disk() {
    let (log, _directory) = fresh(buffered().sync_interval(std::time::Duration::from_secs(3600)));
    let page = || log.page(Query::new().topic("t"), 2).unwrap();
    log.append("t", "1").unwrap();
    let partial = page();
    log.append("other", "x").unwrap();
    assert_eq!((page().etag, page().next.offset()), (partial.etag.clone(), 2));

    log.append("t", "2").unwrap();
    let unsynced = page();
    log.flush().unwrap();
    let complete = page();
    assert_eq!([partial.complete, unsynced.complete, complete.complete], [false, false, true]);
    assert!(partial.etag != unsynced.etag && unsynced.etag != complete.etag);

    log.append("t", "3").unwrap();
    assert_eq!((page().etag, page().next), (complete.etag, complete.next));
    assert_eq!(texts(&log, Query::new().after(complete.next)), ["3"]);
}
