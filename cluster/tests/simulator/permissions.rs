//! What a node refuses, and that it goes on serving afterwards.

use bytes::Bytes;
use hublog_cluster::ErrorKind;
use hublog_cluster::config::{Identity, Role};
use hublog_cluster::ledger::RequestId;
use hublog_cluster::protocol::{Call, Consensus, Heartbeat, Kind, Message, Presence, Request};
use hublog_core::replica::{Outcome, Point};

use crate::history::{Intent, Verdict};
use crate::machine::{Fitness, LOG};
use crate::network::Phase;
use crate::operator::admin;
use crate::scenarios::formed;
use crate::simulation::{SECOND, Simulation, id_of, peer};

fn beat(log: u64) -> Message {
    Message::Heartbeat(Heartbeat { log, ..Heartbeat::default() })
}

fn call(call: Call) -> Message {
    Message::Call { token: 1, call }
}

/// One that would unseat the leader if it came from a voter.
fn consensus(kind: Kind) -> Message {
    let (term, index, entries) = (99, 99, Vec::new());
    Message::Consensus(Consensus {
        kind,
        term,
        index,
        log_term: term,
        commit: 0,
        commit_term: 0,
        rejection: None,
        is_hand_over: true,
        read: 0,
        entries,
    })
}

fn orders() -> [Message; 4] {
    let name = || peer(1).name;
    [Call::Add(peer(9)), Call::Remove { name: name() }, Call::Transfer { name: name() }, Call::Retire { id: 5 }]
        .map(call)
}

fn pull() -> Message {
    Message::Pull { token: 1, after: Point::default(), bookmark: Bytes::new() }
}

/// Says something to the leader, which has to close the link and carry on as before. Returns the kind of its refusal.
fn turned_away(cluster: &mut Simulation, identity: &Identity, script: Vec<Message>) -> Option<ErrorKind> {
    let state = |it: &mut Simulation| (it.leader(), it.disk(0).term, it.disk(0).last_index());
    let (before, what) = (state(cluster), format!("{identity:?} saying {script:?}"));
    let link = cluster.call(identity.clone(), 0, 0, script);
    cluster.run_for(SECOND / 5);
    assert!(cluster.network.end(link).phase == Phase::Closed, "the link is still open after {what}");
    assert_eq!(state(cluster), before, "after {what}");
    let mut heard = cluster.heard_on(link).iter().filter(|message| !matches!(message, Message::Heartbeat(_)));
    heard.next().map(|message| match message {
        Message::Refusal(error) => error.kind(),
        _ => panic!("{what} is answered with {message:?}"),
    })
}

#[test]
fn an_edge_can_neither_vote_nor_administer() {
    let mut cluster = formed(0, 3, 0);
    // It even has a voter's id.
    let edge = Identity::new(Role::Edge, id_of(1), "edge");
    let presence = Presence { id: id_of(1), instance: id_of(1), name: peer(1).name, ..Presence::default() };
    let stamp = RequestId { session: cluster.clients[cluster.guest_on(0)].id, sequence: u64::MAX, unsettled: 0 };
    let others = [
        Message::Request(Request { stamp, previous: 0, since: u64::MAX, payload: Bytes::new() }),
        call(Call::Status),
        Message::Behind { term: 99 },
        Message::Recovering { term: 99, last_index: 0 },
        Message::Goal { term: 99, index: 0 },
        Message::Alive(presence),
        Message::Answer { sequence: 1, outcome: None },
    ];
    for message in Kind::ALL.map(consensus).into_iter().chain(orders()).chain(others) {
        assert_eq!(turned_away(&mut cluster, &edge, vec![beat(LOG), message]), Some(ErrorKind::Unauthorized));
    }
    cluster.heal_and_check();
}

#[test]
fn a_voter_cannot_administer_and_an_operator_cannot_vote_read_or_append() {
    let mut cluster = formed(0, 3, 0);
    let voter = cluster.machines[1].identity.clone();
    for order in orders() {
        assert_eq!(turned_away(&mut cluster, &voter, vec![order]), Some(ErrorKind::Unauthorized));
    }
    let stamp = RequestId { session: 1, sequence: 1, unsettled: 0 };
    let request = Message::Request(Request { stamp, previous: 0, since: 1, payload: Bytes::new() });
    for message in [
        beat(LOG),
        consensus(Kind::Vote),
        pull(),
        Message::Borrow { token: 1, question: Bytes::new() },
        request,
        call(Call::Join { admission: 1 }),
    ] {
        assert_eq!(turned_away(&mut cluster, &admin(), vec![message]), Some(ErrorKind::Unauthorized));
    }
    cluster.heal_and_check();
}

#[test]
fn a_removed_node_is_turned_away_and_stops() {
    let mut cluster = formed(0, 3, 1);
    for at in [2, 3] {
        cluster.cut_power(at);
        cluster.remove(at);
    }
    cluster.heal_and_check();
    for at in [2, 3] {
        let identity = cluster.machines[at].identity.clone();
        for message in [consensus(Kind::Vote), pull(), call(Call::Join { admission: 1 })] {
            assert_eq!(turned_away(&mut cluster, &identity, vec![beat(LOG), message]), Some(ErrorKind::Unauthorized));
        }
        // Its own log says nothing of the removal.
        cluster.machines[at].fitness = Fitness::Sound;
        cluster.start(at);
        cluster.run_until("it has stopped", |it| it.machines[at].fitness == Fitness::Removed);
    }
    cluster.heal_and_check();
}

#[test]
fn a_voter_with_another_log_is_not_listened_to() {
    let mut cluster = formed(0, 3, 0);
    let voter = cluster.machines[1].identity.clone();
    let script = vec![consensus(Kind::Vote), beat(LOG + 1), consensus(Kind::Heartbeat), pull()];
    assert_eq!(turned_away(&mut cluster, &voter, script), None);
    cluster.heal_and_check();
}

#[test]
fn a_malformed_request_is_refused_and_its_session_goes_on() {
    let mut cluster = formed(0, 3, 1);
    let sound = cluster.history.begin((0, 0), Intent::Append { topic: 0, count: 2 }).to_vec();
    cluster.history.operations.remove(&(0, 0));
    let mut miscounted = sound.clone();
    miscounted[1] += 1;
    let mut newer = sound.clone();
    newer[0] = 2;
    let mut flipped = sound.clone();
    flipped[sound.len() - 12] ^= 1;
    let truncated = (0..sound.len()).step_by(5).map(|size| sound[..size].to_vec());
    for payload in truncated.chain([miscounted, newer, flipped, vec![0; 64], vec![0xff; 64]]) {
        let (guest, offset) = (cluster.guest_on(3), cluster.history.next_offset);
        let bad = cluster.submit(guest, Intent::Garbage(payload), SECOND);
        let good = cluster.submit(guest, Intent::Append { topic: 0, count: 1 }, SECOND);
        assert_eq!(cluster.verdict_on(bad), Verdict::Answered(Outcome::Malformed));
        assert_eq!(cluster.verdict_on(good), Verdict::Answered(Outcome::Written { first: offset }));
    }
    cluster.heal_and_check();
}
