//! What the engine survives: power cuts, damaged and full disks, and processes that die or stand still.
//!
//! Tests that mount a file system or change their user need root. Without it they say so and pass, except as root
//! with `CI=true`, where a refusal is a failure.
#![cfg(target_os = "linux")]

#[allow(dead_code)]
#[path = "../behaviour/fixture.rs"]
mod fixture;
mod rig;

mod backup;
mod cold_reads;
mod corruption;
mod crash_images;
mod damaged_base;
mod damaged_packs;
mod derived_files;
mod diagnosis;
mod disk_limits;
mod failed_syncs;
mod fast_streams;
mod folds;
mod forks;
mod full_disk;
mod group_members;
mod host_process;
mod idle_handles;
mod indexing;
mod killed_writers;
mod large_groups;
mod live_state;
mod lost_directories;
mod mounts;
mod overtaken_runs;
mod packing;
mod partial_indexes;
mod paused_processes;
mod permissions;
mod power_cuts;
mod restricted_hosts;
mod scheduling;
mod small_streams;
mod stalled_readers;
mod survivors;
mod torn_tails;
mod wrong_clocks;
