//! Counts as a bar.

use crate::words;

/// A part of a bar. Its place is in SVG attributes, since the page's policy allows no inline style.
pub struct Segment {
    pub class: String,
    pub label: String,
    pub start: String,
    pub width: String,
}

/// Lays counts end to end on a bar that stands for `whole`. A count above zero always gets a sliver.
pub fn bar(parts: impl IntoIterator<Item = (String, String, u64)>, whole: u64) -> Vec<Segment> {
    let parts: Vec<_> = parts.into_iter().filter(|(.., n)| *n > 0).collect();
    let share = |n: u64| (100.0 * n as f64 / whole.max(1) as f64).max(0.6);
    let squeeze = (parts.iter().map(|(.., n)| share(*n)).sum::<f64>() / 100.0).max(1.0);
    let mut end = 0.0;
    let segments = parts.into_iter().map(|(class, label, n)| {
        let (start, width) = (end, share(n) / squeeze);
        end += width;
        let label = format!("{label}: {}", words::number(n));
        Segment { class, label, start: format!("{start:.2}%"), width: format!("{width:.2}%") }
    });
    segments.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rare_count_still_shows_in_its_bar() {
        let segments = bar([1_000_000, 0, 1].map(|n| (String::new(), String::new(), n)), 1_000_001);
        let places: Vec<_> = segments.iter().map(|s| (s.start.as_str(), s.width.as_str())).collect();
        assert_eq!(places, [("0.00%", "99.40%"), ("99.40%", "0.60%")]);
    }
}
