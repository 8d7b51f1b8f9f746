//! The loop that the parsers' fuzz tests share. Internal to shardiff: any release may change it.
//!
//! A test run makes a fixed number of tries from a fixed seed. `FUZZ_SECONDS=600 cargo test fuzz_` goes on for that
//! long instead, and `FUZZ_SEED` chooses other inputs.

use fastrand::Rng;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

/// Bytes that end or open something in one of our formats, or make a length or a count extreme.
const TOKENS: [&[u8]; 14] = [
    b"\0\0\0\0",
    b"\xff\xff\xff\xff",
    b"\x7f\xff\xff\xff",
    b"\xff\xff\xff\x7f",
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
    b"\x80",
    b"\x01",
    b"\"",
    b"\\",
    b"\r\n",
    b",",
    b"[",
    b"{",
    b"\\ud800",
];

/// Gives `parse` damaged copies of valid inputs, `tries` times. It may refuse them, but must not panic.
pub fn run(valid: &[impl AsRef<[u8]>], tries: u64, mut parse: impl FnMut(&[u8])) {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let until = setting("FUZZ_SECONDS").map(|seconds| Instant::now() + Duration::from_secs(seconds));
    let mut rng = Rng::with_seed(setting("FUZZ_SEED").unwrap_or(1));
    let mut made = 0;
    while until.map_or(made < tries, |until| Instant::now() < until) {
        let [mut input, other] = [(); 2].map(|()| valid[rng.usize(..valid.len())].as_ref().to_vec());
        for _ in 0..1 << rng.u32(..3) {
            damage(&mut input, &other, &mut rng);
        }
        if catch_unwind(AssertUnwindSafe(|| parse(&input))).is_err() {
            panic!("try {made} failed on b\"{}\"", input.escape_ascii());
        }
        made += 1;
    }
    println!("{made} tries");
}

/// Most changes keep the length, so that the offsets in a binary format still lead to them.
fn damage(input: &mut Vec<u8>, other: &[u8], rng: &mut Rng) {
    if input.is_empty() {
        return input.extend(other);
    }
    let at = rng.usize(..input.len());
    let end = |length: usize| input.len().min(at + length);
    let token = TOKENS[rng.usize(..TOKENS.len())];
    let from = rng.usize(..=other.len());
    let piece = &other[from..other.len().min(from + rng.usize(1..32))];
    match rng.u32(..12) {
        0..=2 => input[at] ^= 1 << rng.u32(..8),
        3..=4 => input[at] = rng.u8(..),
        5 => input[at] = input[at].wrapping_add_signed(rng.i8(-4..=4)),
        6..=7 => drop(input.splice(at..end(token.len()), token.iter().copied())),
        8 => drop(input.splice(at..end(piece.len()), piece.iter().copied())),
        9 => drop(input.splice(at..at, if rng.bool() { token } else { piece }.iter().copied())),
        10 => drop(input.drain(at..end(rng.usize(1..16)))),
        _ => input.truncate(at),
    }
}
