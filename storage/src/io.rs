//! The I/O runtime, and how threads that compute wait for it.
//!
//! Stages are plain blocking code. A worker runs more tasks than it has cores, and a task computes only while it
//! holds one of the [`Turns`]. It gives the turn up while it waits for the network, which hides the latency.

use std::cell::RefCell;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Condvar, LazyLock, Mutex, PoisonError};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 8));
    let runtime = Builder::new_multi_thread().worker_threads(threads).thread_name("io").enable_all().build();
    runtime.expect("the system refused to start the I/O threads")
});

thread_local! {
    static TURN: RefCell<Option<Arc<Turns>>> = const { RefCell::new(None) };
}

/// The process's one runtime. No decoding or hashing runs on it, or heartbeats would starve.
pub fn runtime() -> &'static Runtime {
    &RUNTIME
}

/// Runs a future to its end. Not for the runtime's own threads.
pub fn wait<T>(future: impl Future<Output = T>) -> T {
    let turns = TURN.take();
    let _resume = turns.map(|turns| {
        turns.release();
        Resume(turns)
    });
    runtime().block_on(future)
}

/// Listens on `HOST:PORT`. `:PORT` is every address: IPv6's and IPv4's, or only IPv4's where the system has no other.
pub fn listen(address: &str) -> std::io::Result<TcpListener> {
    match address.strip_prefix(':').and_then(|port| port.parse::<u16>().ok()) {
        Some(port) => {
            let every: [SocketAddr; 2] = [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
            wait(TcpListener::bind(&every[..]))
        }
        None => wait(TcpListener::bind(address)),
    }
}

struct Resume(Arc<Turns>);

impl Drop for Resume {
    fn drop(&mut self) {
        self.0.acquire();
    }
}

/// The right to compute, one for each of `--threads`.
pub struct Turns {
    free: Mutex<usize>,
    freed: Condvar,
}

impl Turns {
    pub fn new(threads: usize) -> Arc<Self> {
        Arc::new(Self { free: Mutex::new(threads), freed: Condvar::new() })
    }

    /// Waits for a turn, and runs `work` with it.
    pub fn take<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> T {
        struct Held;
        impl Drop for Held {
            fn drop(&mut self) {
                if let Some(turns) = TURN.take() {
                    turns.release();
                }
            }
        }
        self.acquire();
        let _held = Held;
        work()
    }

    fn acquire(self: &Arc<Self>) {
        let free = self.free.lock().unwrap_or_else(PoisonError::into_inner);
        *self.freed.wait_while(free, |free| *free == 0).unwrap_or_else(PoisonError::into_inner) -= 1;
        TURN.set(Some(self.clone()));
    }

    fn release(&self) {
        *self.free.lock().unwrap_or_else(PoisonError::into_inner) += 1;
        self.freed.notify_one();
    }
}
