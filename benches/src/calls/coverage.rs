//! Tests that no public call is left out of the table. They go by names in the sources, and build no package.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use super::Interface::{self, Asyncio, C, NodeAsync, Python, Rust};
use super::catalogue;

/// A file's text, or that of the files under a folder which have this ending.
fn text(path: &str, ending: &str) -> String {
    fn gather(path: &Path, ending: &str) -> String {
        match path.read_dir() {
            Ok(entries) => entries.map(|entry| gather(&entry.unwrap().path(), ending)).collect(),
            Err(_) if path.to_string_lossy().ends_with(ending) => fs::read_to_string(path).unwrap(),
            Err(_) => String::new(),
        }
    }
    gather(&crate::repository().join(path), ending)
}

fn table_of(interface: Interface) -> String {
    let files: &[&str] = match interface {
        Rust => &["src/calls/rust.rs"],
        Python => &["python/calls.py", "python/calls_blocking.py"],
        Asyncio => &["python/calls.py", "python/calls_asyncio.py"],
        NodeAsync | Interface::NodeSync => &["node/calls.mjs"],
        C => &["c/calls.c"],
        Interface::Command => &["src/calls/command.rs"],
    };
    files.iter().map(|file| text(&format!("benches/{file}"), "")).collect()
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn first_word(text: &str) -> &str {
    text.split(|letter| !is_in_word(letter)).next().unwrap_or_default()
}

/// The lines of the blocks whose unindented first line `is_wanted`, without one level of indentation.
fn lines_within<'a>(text: &'a str, indent: &str, is_wanted: impl Fn(&str) -> bool) -> Vec<&'a str> {
    let mut is_inside = false;
    let keep = |line: &'a str| {
        if line.starts_with(|letter: char| !letter.is_whitespace()) {
            is_inside = is_wanted(line);
        }
        line.strip_prefix(indent).filter(|_| is_inside)
    };
    text.lines().filter_map(keep).collect()
}

/// Each public name has to follow `before` somewhere in the interface's table, or be among the `untimed`.
fn check<'a>(interface: Interface, before: &str, public: impl IntoIterator<Item = &'a str>, untimed: &[&str]) {
    let (public, table) = (BTreeSet::from_iter(public), table_of(interface));
    let used = BTreeSet::from_iter(table.split(before).skip(1).map(first_word));
    let untimed = BTreeSet::from_iter(untimed.iter().flat_map(|names| names.split(' ')));
    let missing = Vec::from_iter(public.iter().filter(|name| !used.contains(*name) && !untimed.contains(*name)));
    assert!(missing.is_empty(), "{interface:?} times none of {missing:?}; benches/README.md says how to add a call");
    // This also fails if the names were not found at all.
    let gone = Vec::from_iter(untimed.difference(&public));
    assert!(gone.is_empty(), "{interface:?} no longer has {gone:?}");
}

#[test]
fn every_call_of_the_catalogue_has_its_entries() {
    for interface in Interface::ALL {
        let table = table_of(interface);
        for name in catalogue::all().filter(|call| interface.has(call)).map(|call| call.name) {
            let c_name = name.replace('-', "_");
            let forms = [format!("\"{name}\""), format!("CALL({c_name})"), format!(" {name}:"), format!(" {name},")];
            assert!(forms.iter().any(|form| table.contains(form)), "{interface:?} has no entry for {name:?}");
        }
    }
}

#[test]
fn rust_times_its_public_methods() {
    const TYPES: &str =
        "Log StateStore Snapshots Retention TopicWriter Reader Subscription Listing Watch Record Member Delivery Reply";
    let source = text("core/src", ".rs");
    let is_wanted = |line: &str| {
        line.starts_with("impl")
            && line.split(' ').nth(1).is_some_and(|it| TYPES.split(' ').any(|ty| ty == first_word(it)))
    };
    let (mut public, mut is_hidden) = (Vec::new(), false);
    for line in lines_within(&source, "    ", is_wanted) {
        public.extend(line.strip_prefix("pub fn ").filter(|_| !is_hidden).map(first_word));
        is_hidden = line == "#[doc(hidden)]" || is_hidden && line.starts_with(['#', '/']);
    }
    let fields = "path timeout with_timeout is_replica is_closed closer name record into_parts attempt is_settled \
                  is_current size_bytes timestamp_micros max_stale set_max_stale";
    let forms_of_timed_calls =
        "wait_each try_wait try_wait_each delete_with poll_next flush_within close_within leave nack_because";
    check(Rust, ".", public, &[fields, forms_of_timed_calls]);
}

#[test]
fn python_times_its_public_methods() {
    const CLASSES: &str = "Log State Snapshots Retention TopicWriter Reader Subscription Record Member Delivery";
    let source = text("python/hublog", ".py") + &text("python/hublog", ".pyi");
    let is_wanted = |line: &str| {
        line.strip_prefix("class ").is_some_and(|rest| CLASSES.split(' ').any(|class| class == first_word(rest)))
    };
    let lines = lines_within(&source, "    ", is_wanted);
    let methods = lines.iter().filter_map(|line| line.trim_start_matches("async ").strip_prefix("def "));
    let public = Vec::from_iter(methods.map(first_word).filter(|name| !name.starts_with('_')));
    let (fields, forms_of_timed_calls) = ("path timeout closed blocking name record attempt settled current", "aclose");
    for interface in [Python, Asyncio] {
        check(interface, ".", public.iter().copied(), &[fields, forms_of_timed_calls]);
    }
}

#[test]
fn node_times_its_public_methods() {
    let source = text("node/types", ".d.ts");
    let lines = lines_within(&source, "  ", |line| line.starts_with("export class "));
    let is_method = |line: &&str| line[first_word(line).len()..].starts_with(['(', '<']);
    let public = lines.into_iter().filter(is_method).map(first_word).filter(|name| !["", "constructor"].contains(name));
    let (flags, forms_of_timed_calls) = ("ref unref hasRef", "toJSON withWriter withWriterSync abort abortSync expire");
    check(NodeAsync, ".", public, &[flags, forms_of_timed_calls]);
}

#[test]
fn c_times_its_functions() {
    let header = text("ffi/include/hublog.h", "");
    let declarations = header.lines().filter(|line| !line.starts_with(['/', ' ', '#']) && !line.starts_with("typedef"));
    let names = declarations.filter_map(|line| Some(line.split_once('(')?.0.rsplit_once("hublog_")?.1));
    let public = names.filter(|name| !name.ends_with("free") && !name.starts_with("error_"));
    let fields = "status_code text bytes version with_timeout is_closed set_diagnostics batch_new batch_count \
                  batch_clear batch_duplicates record_clone items_cursor topics_cursor scheduled_cursor watch_cursor \
                  watch_set_max_stale member_name delivery_record delivery_attempt delivery_is_current writer_topic \
                  delivery_is_settled";
    let forms_of_timed_calls = "subscription_close watch_close watch_poll member_poll member_flush_within \
                                member_close_within member_leave append_batch_async state_put_async flush_async \
                                batch_end_topic batch_expire_topic writer_append_message writer_append_async \
                                writer_end_async batch_schedule batch_unschedule";
    check(C, "hublog_", public, &[fields, forms_of_timed_calls]);
}

#[test]
fn the_command_times_its_subcommands() {
    let manual = text("docs/reference/cli.md", "");
    let public = manual.lines().filter_map(|line| line.strip_prefix("| [`")).map(first_word);
    let for_servers = "serve token cluster bridge";
    check(Interface::Command, ", \"", public, &[for_servers]);
}
