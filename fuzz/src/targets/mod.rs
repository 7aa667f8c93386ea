//! Each module is one target. The first byte of an input is its mode, unless the module says otherwise.

pub mod base;
pub mod calls;
pub mod config;
pub mod control;
pub mod cursors;
pub mod file;
pub mod http;
pub mod indexes;
pub mod manifest;
pub mod packs;
pub mod segments;
pub mod wire;
