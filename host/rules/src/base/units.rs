//! Durations, sizes and counts as people write them, in plans and in flags alike.

use std::fmt;
use std::time::Duration;

/// The largest count that a store can hold.
pub const MAX_COUNT: u64 = i64::MAX as u64;

/// Reads `"250ms"`, `"5m"` or `"1h 30m"`.
pub fn duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(100 * 366 * 24 * 3600);
    match humantime::parse_duration(text) {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        Ok(_) => Err(format!("`{text}` is more than 100 years")),
        Err(_) => Err(format!("`{text}` is not a duration; write it like 250ms, 30s, 5m or 24h")),
    }
}

/// Reads `"256MiB"`, `"1GB"` or a number of bytes.
pub fn size(text: &str) -> Result<u64, String> {
    let size = text.parse::<bytesize::ByteSize>().map(|size| size.as_u64().min(MAX_COUNT));
    size.map_err(|_| format!("`{text}` is not a size; write it like 64MiB or 1GiB"))
}

/// Reads a whole number, which may be grouped with `_` or `,`.
pub fn count(text: &str) -> Result<u64, String> {
    let number = text.replace(['_', ','], "").parse::<u64>();
    number.map(|count| count.min(MAX_COUNT)).map_err(|_| format!("`{text}` is not a whole number"))
}

/// Refuses zero, for a limit.
pub fn positive<T: Default + PartialEq>(amount: T) -> Result<T, String> {
    if amount == T::default() { Err("it must be more than zero".to_owned()) } else { Ok(amount) }
}

/// Shows bytes in the largest unit that divides them, in a form that [`size`] reads.
pub struct Size(pub u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
        match units.iter().find(|(shift, _)| self.0 > 0 && self.0.trailing_zeros() >= *shift) {
            Some((shift, unit)) => write!(f, "{}{unit}", self.0 >> shift),
            None => write!(f, "{}B", self.0),
        }
    }
}

/// Shows a duration to the millisecond, in a form that [`duration`] reads.
pub struct Span(pub Duration);

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rounded = Duration::new(self.0.as_secs(), self.0.subsec_millis() * 1_000_000);
        f.write_str(&humantime::format_duration(rounded).to_string().replace(' ', ""))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_shown_can_be_typed_back() {
        for bytes in [0, 1000, 1 << 10, 256 << 20, 3 << 30] {
            assert_eq!(size(&Size(bytes).to_string()), Ok(bytes));
        }
        for millis in [0, 250, 90_000, 86_400_001] {
            let span = Duration::from_millis(millis);
            assert_eq!(duration(&Span(span).to_string()), Ok(span));
        }
    }

    #[test]
    fn a_duration_needs_its_unit() {
        assert!(duration("30").unwrap_err().contains("like 250ms"));
        assert_eq!(count("10,000_000"), Ok(10_000_000));
    }
}
