//! When the leader stores a revocation.

use hublog_cluster::ErrorKind;
use hublog_cluster::protocol::{Call, Message, Reply};

use crate::operator::admin;
use crate::scenarios::formed;
use crate::simulation::{SECOND, Simulation};

/// Returns the leader's first reply, and how many frames came of the call.
fn revoke(cluster: &mut Simulation, before: u64) -> (Reply, u64) {
    let (leader, index) = (cluster.leader().unwrap(), cluster.oracle.committed());
    let call = Message::Call { token: 1, call: Call::Revoke { id: 5, before } };
    let link = cluster.call(admin(), leader, leader, vec![call.clone(), call]);
    cluster.run_for(SECOND);
    let reply = cluster.heard_on(link).iter().find_map(|message| match message {
        Message::Reply { reply, .. } => Some(reply.clone()),
        _ => None,
    });
    (reply.unwrap(), cluster.oracle.committed() - index)
}

#[test]
fn a_revocation_takes_only_a_majority_and_one_frame_for_each_caller() {
    let mut cluster = formed(0, 3, 0);
    (0..3).for_each(|at| cluster.cut_power(at));
    (0..2).for_each(|at| cluster.start(at));
    cluster.run_until("the two have a leader", |it| it.leader().is_some());
    cluster.run_for(SECOND);
    assert_eq!(revoke(&mut cluster, 1).1, 1);
    cluster.heal_and_check();
    assert_eq!(revoke(&mut cluster, 1).1, 1);
}

#[test]
fn a_cutoff_in_the_future_is_refused() {
    let mut cluster = formed(0, 3, 0);
    for before in [cluster.epoch / SECOND + 3600, u64::MAX] {
        let (reply, frames) = revoke(&mut cluster, before);
        let Reply::Failed(error) = reply else { panic!("it is answered with {reply:?}") };
        assert!(error.kind() == ErrorKind::InvalidArgument && error.to_string().contains("clock") && frames == 0);
    }
}
