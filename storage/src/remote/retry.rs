//! Waiting for requests: trying them again, and giving up on them.

use crate::io;
use futures::FutureExt;
use futures::future::RemoteHandle;
use shardiff_common::error::Role;
use shardiff_common::{Class, Error, Result};
use std::time::{Duration, Instant};
use tokio::sync::watch;

pub const FIRST_PAUSE: Duration = Duration::from_millis(50);
pub const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// How long a write that is under way may still take once it is cancelled.
const GRACE: Duration = Duration::from_secs(2);

/// Runs `request` until it gives anything but a transient error, for `patience` after its first failure.
///
/// The store's client makes a few quick tries of its own, but none for a listing or an upload that is cut off.
pub async fn retry<T, F: Future<Output = Result<T>>>(patience: Duration, mut request: impl FnMut() -> F) -> Result<T> {
    let (mut pause, mut first_failure) = (FIRST_PAUSE, None);
    loop {
        match request().await {
            Err(error) if error.class() == Class::Transient => {
                if first_failure.get_or_insert_with(Instant::now).elapsed() >= patience {
                    return Err(error);
                }
                // A file's folders may hold masked values.
                tracing::debug!(error = %error.showing(Role::Place, |_| "…".into()), "trying again");
            }
            done => return done,
        }
        // At random, or a thousand throttled workers would all come back at once.
        tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
        pause = (2 * pause).min(LONGEST_PAUSE);
    }
}

/// Runs `future` on the I/O runtime until it ends or the handle is dropped.
pub fn spawn<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> RemoteHandle<T> {
    let (task, handle) = future.remote_handle();
    io::runtime().spawn(task);
    handle
}

/// A flag that is set once, and that ends the waits made through it.
#[derive(Clone, Default)]
pub struct Cancel(watch::Sender<bool>);

impl Cancel {
    pub fn set(&self) {
        self.0.send_replace(true);
    }

    pub fn check(&self) -> Result<()> {
        if *self.0.borrow() { Err(Error::cancelled()) } else { Ok(()) }
    }

    pub fn wait<T>(&self, future: impl Future<Output = Result<T>>) -> Result<T> {
        let mut flag = self.0.subscribe();
        io::wait(async {
            tokio::select! {
                biased;
                _ = flag.wait_for(|set| *set) => Err(Error::cancelled()),
                done = future => done,
            }
        })
    }

    /// For a request that makes an object appear. A server that has the request carries it out although we hang up,
    /// perhaps after the run's folder has been removed. So its answer is awaited a little longer.
    pub fn wait_out<T>(&self, location: &str, future: impl Future<Output = Result<T>>) -> Result<T> {
        self.check()?;
        let mut flag = self.0.subscribe();
        let given_up = async {
            drop(flag.wait_for(|set| *set).await);
            tokio::time::sleep(GRACE).await;
            tracing::warn!(location, "a cancelled write has no answer, and may still appear");
        };
        io::wait(async {
            tokio::select! {
                biased;
                done = future => done,
                () = given_up => Err(Error::cancelled()),
            }
        })
    }
}
