//! Numbers as people read them.

use super::Unit;

pub fn figure(value: f64, unit: Unit) -> String {
    let scales: &[(f64, &str)] = match unit {
        Unit::PerSecond => &[(1.0, "/s"), (1e3, "k/s"), (1e6, "M/s")],
        Unit::BytesPerSecond => &[(1.0, "B/s"), (1e6, "MB/s"), (1e9, "GB/s")],
        Unit::Seconds => &[(1e-9, "ns"), (1e-6, "µs"), (1e-3, "ms"), (1.0, "s")],
        Unit::Bytes => &[(1.0, "B"), (1024.0, "KiB"), (1_048_576.0, "MiB")],
        Unit::Share => return format!("{}%", three_digits(100.0 * value)),
        Unit::Count => return three_digits(value),
    };
    let (scale, suffix) = scales.iter().rfind(|(scale, _)| value >= *scale).unwrap_or(&scales[0]);
    format!("{} {suffix}", three_digits(value / scale))
}

/// How hublog stands to another when it is `ratio` times as good, and the word that would join the other's name.
pub fn comparison(ratio: f64, unit: Unit) -> (String, &'static str) {
    let (better, worse) =
        if matches!(unit, Unit::Bytes | Unit::Count) { ("smaller", "larger") } else { ("faster", "slower") };
    match unit {
        _ if ratio >= 1.0 => (format!("{}× {better}", three_digits(ratio)), "than"),
        Unit::PerSecond | Unit::BytesPerSecond | Unit::Share => (figure(ratio, Unit::Share), "of"),
        Unit::Seconds | Unit::Bytes | Unit::Count => (format!("{}× {worse}", three_digits(1.0 / ratio)), "than"),
    }
}

/// 5,000,000 as "5 M".
pub fn count_label(count: u64) -> String {
    if count >= 1_000_000 { format!("{} M", count as f64 / 1e6) } else { format!("{} k", count as f64 / 1e3) }
}

pub fn three_digits(value: f64) -> String {
    if value >= 100.0 {
        return format!("{value:.0}");
    }
    let decimals = if value >= 10.0 { 1 } else { 2 };
    format!("{value:.decimals$}").trim_end_matches('0').trim_end_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_scaled_to_three_digits() {
        assert_eq!(figure(2_345_678.0, Unit::PerSecond), "2.35 M/s");
        assert_eq!(figure(10_000.0, Unit::PerSecond), "10 k/s");
        assert_eq!(figure(0.000_165_4, Unit::Seconds), "165 µs");
        assert_eq!(figure(4096.0, Unit::Bytes), "4 KiB");
        assert_eq!(figure(1.0 / 3.0, Unit::Share), "33.3%");
    }
}
