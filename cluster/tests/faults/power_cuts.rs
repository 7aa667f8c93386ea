//! Nodes lose all that they had not synced, under load.

use hublog_core::Durability;

use crate::engine_rig::load::{self, Outages};
use crate::rig::{Case, Cluster, Fleet, VOTERS, bare, guest, setting};

fn working() -> Option<Fleet> {
    let mut fleet = Fleet::on_disks(Cluster::of(&VOTERS), &VOTERS)?;
    fleet.start_working(&VOTERS);
    fleet.await_progress(&VOTERS);
    Some(fleet)
}

/// Each node's process writes, follows and works off its group, while retention and indexing go on.
#[test]
fn a_busy_cluster_keeps_its_promises_through_cuts_on_every_node_at_once() {
    let Some(mut fleet) = Fleet::on_disks(Cluster::of(&VOTERS), &VOTERS) else { return };
    fleet.settings =
        vec![format!("segment_bytes {}", load::SEGMENT_BYTES), format!("max_records {}", load::MAX_RECORDS)];
    fleet.start(&VOTERS);
    let founder = guest(&fleet.directory("a"));
    load::create_groups(&founder, &VOTERS);
    assert_eq!(founder.settings().unwrap().max_records, Some(load::MAX_RECORDS));
    drop(founder);

    let mut outages = Outages::new(Durability::Sync);
    for cut in 0..setting("HUBLOG_CLUSTER_CUTS", 1) {
        let _case = Case(format!("cut {cut}"));
        VOTERS.iter().for_each(|name| fleet.node(name).send(&outages.load_command(name)));
        VOTERS.iter().for_each(|name| _ = fleet.node(name).finish());
        let processes = std::mem::take(&mut fleet.nodes).into_values().collect();
        outages.cut_power(processes, &fleet.disks.values().collect::<Vec<_>>());

        // Any majority has to be enough.
        let mut order = VOTERS;
        outages.random.shuffle(&mut order);
        for names in [&order[..2], &order[2..]] {
            fleet.start(names);
            names.iter().for_each(|name| _ = fleet.node(name).run("catch_up"));
        }
        // Retention stands still while they are judged.
        fleet.nodes.values().for_each(|node| node.freeze());
        outages.judge(&VOTERS.map(|name| bare::open(&fleet.directory(name)).unwrap().0));
        fleet.nodes.values().for_each(|node| node.resume());
    }
    println!("cluster: {outages}");
}

#[test]
fn a_power_cut_on_every_node_loses_nothing() {
    let Some(mut fleet) = working() else { return };
    for absent in ["a", "c"] {
        fleet.cut_power(&VOTERS);
        // Any majority has to be enough.
        let majority: Vec<_> = VOTERS.into_iter().filter(|&name| name != absent).collect();
        fleet.start_working(&majority);
        fleet.await_progress(&majority);
        fleet.start_working(&[absent]);
        fleet.await_progress(&VOTERS);
    }
    fleet.check();
}

#[test]
fn power_cuts_on_one_node_after_another_lose_nothing() {
    let Some(mut fleet) = working() else { return };
    for name in VOTERS {
        fleet.cut_power(&[name]);
        fleet.start_working(&[name]);
        fleet.await_progress(&[name]);
    }
    fleet.check();
}

#[test]
fn what_only_two_nodes_had_survives_a_power_cut_on_one_and_the_death_of_the_other() {
    let Some(mut fleet) = working() else { return };
    fleet.cluster.admin().transfer("a").unwrap();
    fleet.node("c").freeze();
    fleet.await_progress(&["a", "b"]);
    fleet.cut_power(&["b"]);
    fleet.kill(&["a"]);
    // It would find the frames in its sockets.
    fleet.cut_power(&["c"]);
    fleet.start_working(&["b", "c"]);
    fleet.await_progress(&["b", "c"]);

    fleet.start_working(&["a"]);
    fleet.node("b").freeze();
    fleet.await_progress(&["a", "c"]);
    fleet.cut_power(&["c"]);
    fleet.node("b").resume();
    fleet.start_working(&["c"]);
    fleet.await_progress(&VOTERS);
    fleet.check();
}
