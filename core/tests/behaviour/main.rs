//! What the engine does when nothing goes wrong with the machine.

mod appending;
mod archive;
#[allow(dead_code, reason = "the fuzz targets use the rest")]
mod checksums;
mod clock;
mod ends;
mod erasure;
mod fixture;
mod golden;
mod group_upsets;
mod groups;
mod newer_formats;
mod opening;
mod overtaking;
mod packing;
mod resuming;
mod retention;
mod rules;
mod scheduling;
mod seeking;
mod state;
mod subscribing;
mod topics;
mod transfer;
mod upkeep;
mod vanishing;
mod visiting;
