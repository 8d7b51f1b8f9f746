//! The allocator keeps freed memory for a while, which saves faulting it in again. Near the budget there is no room for
//! that: the network's threads and large stripes would leave a third as much again behind.

use shardiff_common::memory::process;
use std::sync::Once;
use std::time::Duration;

const LOOK_EVERY: Duration = Duration::from_millis(5);

/// From when the process nears `ceiling`, freed memory is given back at once.
pub fn limit(ceiling: usize) {
    static WATCHING: Once = Once::new();
    if ceiling <= process::NO_SLACK {
        return keep_none();
    }
    let watch = move || {
        while let Some(bytes) = resident() {
            if bytes > process::SLACK_UNTIL.of(ceiling) {
                return keep_none();
            }
            std::thread::sleep(LOOK_EVERY);
        }
    };
    WATCHING.call_once(|| std::thread::Builder::new().spawn(watch).map_or_else(|_| keep_none(), drop));
}

fn keep_none() {
    // SAFETY: the first call stores one word, which other threads only read. The second may come from any thread.
    unsafe {
        libmimalloc_sys::mi_option_set(libmimalloc_sys::mi_option_purge_delay, 0);
        libmimalloc_sys::mi_collect(true);
    }
}

/// Only Linux tells it here.
fn resident() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib: usize = status.split_once("VmRSS:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kib << 10)
}
