//! Every call but appending and fetching, by name: what it does, and where it runs when it is asynchronous.

use hublog::event_loop::Need;
use hublog::policy::has_records_between;
use hublog::prefetch::Prefetcher;
use hublog::{Cursor, Delete, Error, ErrorKind, Log, Progress, Query, Record, RepairMode, RestoreMode, Result, Watch};

use crate::arguments::{Arguments, QueryOptions, duration, whole, whole_or_none, with};
use crate::chunk::Chunk;
use crate::groups::{self, Member};
use crate::items::Item;
use crate::life::{self, Writer};
use crate::value::Value;
use crate::{cluster, reports};

pub type Job = Box<dyn FnOnce() -> Result<Value> + Send>;

pub type OrderedJob = Box<dyn FnOnce(&Log) -> Result<Value> + Send>;

pub type RepeatableJob = Box<dyn Fn(&Log) -> Result<Value> + Send>;

pub enum Plan {
    Run(Lane, Job),
    /// After the appends that were called before it, with a log whose timeout is the time that is left by then.
    InOrder(OrderedJob),
    /// On the driver's pool, once a replica has what the call needs.
    When(Need, OrderedJob),
    /// A read that is tried on the loop, and is [`Self::When`] if it would have to wait.
    Short(Need, RepeatableJob),
}

#[derive(Clone, Copy)]
pub enum Lane {
    /// On the loop, since it waits for nothing.
    AtOnce,
    /// On the driver's pool.
    Beside,
    /// After the appends that were called before it, however long they take.
    Last,
    /// On a thread of its own, since it takes long or there is no driver yet.
    Alone,
    /// On a thread of its own, once the appends that were called before it are done. Later ones do not wait for it.
    AloneInTurn,
}

/// `log` has the call's timeout.
pub fn plan(
    name: &str,
    arguments: Arguments,
    log: Result<Log>,
    progress: impl FnMut(Progress) + Send + 'static,
) -> Result<Plan> {
    use Lane::{Alone, AloneInTurn, AtOnce, Beside, Last};

    let Arguments {
        text,
        number,
        flag,
        data,
        cursor,
        metadata,
        query,
        options,
        member,
        life,
        archive,
        topic,
        group,
        timeout_ms: _,
    } = arguments;
    let (text, offset) = (text.unwrap_or_default(), number.map_or(0, whole));
    let (query, life) = (query.unwrap_or_default(), life.unwrap_or_default());
    if let ("open", Some(options)) = (name, options) {
        let options = options.parse()?;
        return job(Alone, move || options.open(text).map(Value::Opened));
    }
    if name == "repair" {
        let mode = if flag == Some(true) { RepairMode::DryRun } else { RepairMode::Apply };
        return job(Alone, move || hublog::repair(text, mode, progress).map(reports::repair));
    }
    if let ("restore", Some(archive)) = (name, archive) {
        let mode = if flag == Some(true) { RestoreMode::TakeOver } else { RestoreMode::Copy };
        return job(Alone, move || hublog::restore(&archive, text, mode, progress).map(reports::restore));
    }
    if name == "resetClock" {
        return job(Alone, move || Ok(Value::object([("restamped", hublog::reset_clock(text)?.restamped.into())])));
    }

    let log = log?;
    match name {
        "path" => job(AtOnce, move || Ok(Value::from(log.path()))),
        "firstOffset" => job(AtOnce, move || log.first_offset()),
        "nextOffset" => job(AtOnce, move || log.next_offset()),
        "cursor" => {
            job(AtOnce, move || if number.is_some() { log.as_it_stands().cursor_after(offset) } else { log.cursor() })
        }
        "metrics" => job(AtOnce, move || log.metrics().map(reports::metrics)),
        "info" => job(Beside, move || log.info().map(reports::info)),
        "clusterStatus" => job(Alone, move || cluster::status(&log)),
        "get" => short(Need::default(), move |log| log.get(offset).map(found)),
        "find" => short(Need::default(), move |log| log.find(&text).map(found)),
        "latest" => short(Need::default(), move |log| log.latest(&text).map(found)),
        "page" => {
            let query = query.parse()?;
            short(Need::of(&query), move |log| log.page(query.clone(), offset as usize).map(reports::page))
        }
        "waitFor" => {
            let cursor: Cursor = text.parse()?;
            short(Need::cursor(cursor), move |log| log.wait_for(cursor))
        }
        "catchUp" => short(Need::everything(), Log::catch_up),
        "read" => read(log, query),
        "subscribe" if query.last.is_some() => subscribe_to_last(log, query),
        "subscribe" if query.replays() => {
            let query = query.parse()?;
            when(Need::of(&query), move |log| Prefetcher::<Value>::subscribe(log, query, true))
        }
        "subscribe" => job(AtOnce, move || Prefetcher::<Value>::subscribe(&log, query.parse()?, false)),
        "flush" => in_order(move |log| log.flush()),
        "trim" => in_order(move |log| log.trim(offset)),
        "applyRetention" => in_order(move |log| log.apply_retention()),
        "close" => job(Last, move || log.close()),
        "waitIndexed" => job(Alone, move || log.wait_indexed()),
        "verify" => job(Alone, move || log.verify(progress).map(reports::verify)),
        "backup" => job(Alone, move || log.backup(text, progress).map(reports::backup)),
        "getKey" => short(Need::default(), move |log| Ok(log.state().get(&text)?.map(Item::listed))),
        "pop" => in_order(move |log| Ok(log.state().pop(&text)?.map(Item::listed))),
        "deleteKey" => in_order(move |log| {
            log.state().delete_with(&with(Delete::new(&text), number.map(whole_or_none), Delete::expect))
        }),
        "items" => job(Beside, move || Ok(Prefetcher::<Value>::list(&log, log.state().items(&query.scope()?.0)?))),
        "topics" => job(Beside, move || Ok(Prefetcher::<Value>::list(&log, log.topics(&query.scope()?.0)?))),
        "watchState" => watch(query, |log, prefix, after| log.state().watch(prefix, after)),
        "watchTopics" => watch(query, |log, prefix, after| log.watch_topics(prefix, after)),
        "createTopic" => in_order(move |log| {
            let texts = metadata.unwrap_or_default();
            let pairs: Vec<_> = texts.as_chunks().0.iter().map(|[name, value]| (&name[..], &value[..])).collect();
            log.create_topic(&text, &pairs)
        }),
        "deleteTopic" => in_order(move |log| log.delete_topic(&text)),
        "endTopic" => in_order(move |log| log.end_topic(&text, life.reason.as_deref())),
        "topicEnd" => short(Need::default(), move |log| Ok(log.topic_end(&text)?.map(life::end))),
        "expireTopic" => in_order(move |log| log.expire_topic(&text, life.expiry()?)),
        "writer" => in_order(move |log| log.writer(&text, number.map(duration)).map(Writer::of)),
        "setRule" => in_order(move |log| life.rule().and_then(|(scope, keep)| log.retention().set(&scope, keep))),
        "deleteRule" => in_order(move |log| log.retention().delete(&life.rule()?.0)),
        "listRules" => job(Beside, move || Ok(Value::list(log.retention().list()?.into_iter().map(life::rule)))),
        "erase" => job(AloneInTurn, move || log.erase(&life.erasure()).map(reports::pack)),
        "compact" => job(AloneInTurn, move || log.compact().map(reports::pack)),
        "saveSnapshot" => {
            let (data, cursor) = (data.as_deref().unwrap_or_default().to_vec(), cursor.unwrap_or_default().parse()?);
            in_order(move |log| log.snapshots().save(&text, data, cursor, flag == Some(true)))
        }
        "loadSnapshot" => short(Need::default(), move |log| Ok(log.snapshots().load(&text)?.map(reports::snapshot))),
        "listSnapshots" => job(Beside, move || log.snapshots().list().map(reports::snapshots)),
        "deleteSnapshot" => in_order(move |log| log.snapshots().delete(&text)),
        "unschedule" => in_order(move |log| log.unschedule(&text)),
        "scheduled" => job(Beside, move || Ok(Prefetcher::<Value>::list(&log, log.scheduled(&query.scope()?.0)?))),
        "hasRecordsBetween" => {
            let (after, until) = (text.parse()?, cursor.unwrap_or_default().parse()?);
            job(Beside, move || has_records_between(&log, after, until))
        }
        "timeoutMs" => job(AtOnce, move || Ok(log.timeout())),
        "join" => when(Need::everything(), move |log| {
            log.join(&text, member.unwrap_or_default().parse(query.parse()?)).map(Member::of)
        }),
        "members" => job(Beside, move || {
            Ok(Value::list(log.members(topic.as_deref(), group.as_deref())?.into_iter().map(Item::listed)))
        }),
        "watchMembers" => watch(query, |log, _, after| log.watch_members(after)),
        "groups" => job(Beside, move || Ok(Value::list(log.groups()?.into_iter().map(groups::group)))),
        "group" => job(Beside, move || Ok(log.group(&text)?.map(groups::group))),
        "seekGroup" => in_order(move |log| log.seek_group(&text, query.parse()?.try_into()?)),
        "updateGroup" => in_order(move |log| log.update_group(&text, query.parse()?)),
        "redrive" => job(AloneInTurn, move || log.redrive(&text, number.map(whole))),
        "deleteGroup" => in_order(move |log| log.delete_group(&text)),
        _ => Err(Error::new(ErrorKind::Internal, format!("a bug in hublog; please report it: no operation {name:?}"))),
    }
}

fn job<T: Into<Value>>(lane: Lane, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<Plan> {
    Ok(Plan::Run(lane, Box::new(|| work().map(Into::into))))
}

fn in_order<T: Into<Value>>(work: impl FnOnce(&Log) -> Result<T> + Send + 'static) -> Result<Plan> {
    Ok(Plan::InOrder(Box::new(|log| work(log).map(Into::into))))
}

fn when<T: Into<Value>>(need: Need, work: impl FnOnce(&Log) -> Result<T> + Send + 'static) -> Result<Plan> {
    Ok(Plan::When(need, Box::new(|log| work(log).map(Into::into))))
}

fn short<T: Into<Value>>(need: Need, work: impl Fn(&Log) -> Result<T> + Send + 'static) -> Result<Plan> {
    Ok(Plan::Short(need, Box::new(move |log| work(log).map(Into::into))))
}

fn read(log: Log, options: QueryOptions) -> Result<Plan> {
    let (seeks, is_reverse) = (options.seeks(), options.reverse == Some(true));
    // The end is fixed now, not when a thread gets to the seek. But on a replica an id may be past the present end.
    let fixes_end =
        seeks && !is_reverse && options.until.is_none() && !(options.after_id.is_some() && log.is_replica());
    let query = with(options.parse()?, fixes_end.then(|| log.cursor()).transpose()?, Query::until);
    let need = Need::of(&query);
    if seeks || need.shortfall(&log)?.is_some() {
        return short(need, move |log| Prefetcher::<Value>::read(log, query.clone(), is_reverse));
    }
    job(Lane::AtOnce, move || Prefetcher::<Value>::read(&log, query, is_reverse))
}

/// Counts back from the end as it is now, so that nothing appended before a thread gets to the seek is skipped.
fn subscribe_to_last(log: Log, mut options: QueryOptions) -> Result<Plan> {
    let (count, max_stale) = (options.last.take().map_or(0, whole), options.max_stale_ms.take().map(duration));
    let (query, end) = (options.parse()?, log.cursor()?);
    job(Lane::Beside, move || {
        let start = log.read(query.clone().last(count).until(end))?.cursor();
        Prefetcher::<Value>::subscribe(&log, with(query.after(start).no_resume(), max_stale, Query::max_stale), true)
    })
}

fn watch<T: Item>(query: QueryOptions, begin: fn(&Log, &str, Option<Cursor>) -> Result<Watch<T>>) -> Result<Plan> {
    let max_stale = query.max_stale_ms.map(duration);
    let (prefix, after) = query.scope()?;
    when(Need::cursor(after), move |log| {
        Ok(Prefetcher::<Value>::watch(log, begin(log, &prefix, after)?.max_stale(max_stale)))
    })
}

fn found(record: Option<Record>) -> Value {
    Chunk::all_of(record.as_slice())
}
