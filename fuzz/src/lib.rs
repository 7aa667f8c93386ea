//! Fuzz targets. `run.sh` gives them to libFuzzer, and `cargo test` runs them on seeded mutations.
#![cfg(any(test, feature = "libfuzzer"))]

mod rig;
#[cfg(test)]
mod slice;
#[cfg(test)]
mod specimens;
pub mod targets;

#[cfg(feature = "libfuzzer")]
pub use libfuzzer_sys;
pub use rig::Target;

/// The whole of a target's libFuzzer program, or that of several, among which `run.sh` chooses.
#[macro_export]
macro_rules! entry {
    ($name:ident) => {
        use $crate::targets::$name::TARGET;
        $crate::entry!(@program);
    };
    (one of $name:ident) => {
        static TARGET: std::sync::LazyLock<$crate::Target> =
            std::sync::LazyLock::new(|| $crate::Target::chosen($crate::targets::$name::TARGETS));
        $crate::entry!(@program);
    };
    (@program) => {
        $crate::libfuzzer_sys::fuzz_target!(init: TARGET.write_seeds(), |input: &[u8]| TARGET.run_or_abort(input));
    };
}
