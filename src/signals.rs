//! Signals, taken by one thread that may then do anything. A blocked signal also reaches a process that is PID 1.

use std::mem::MaybeUninit;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signal {
    Terminate,
    /// Ctrl-C, or the terminal closing.
    Interrupt,
}

fn handled() -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: sigemptyset initialises the set. With no new action, sigaction only fills in the current one.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
            // `nohup` ignores a signal so that we do too.
            let mut current: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut current);
            if signal != libc::SIGHUP || current.sa_sigaction != libc::SIG_IGN {
                libc::sigaddset(set.as_mut_ptr(), signal);
            }
        }
        set.assume_init()
    }
}

/// Holds the signals back for [`watch`]. Threads inherit this, so it must come before any is started.
pub fn hold() {
    // SAFETY: the set is valid, and ignoring a signal installs no handler.
    unsafe {
        libc::pthread_sigmask(libc::SIG_BLOCK, &handled(), std::ptr::null_mut());
        // Passing a limit on file size is then a failed write, like a full disk.
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
}

/// Calls `react` on a thread of its own when the first signal comes.
pub fn watch(react: impl FnOnce(Signal) + Send + 'static) {
    std::thread::spawn(|| {
        let mut signal = 0;
        // SAFETY: both pointers are valid for the call.
        while unsafe { libc::sigwait(&handled(), &mut signal) } != 0 {}
        react(if signal == libc::SIGTERM { Signal::Terminate } else { Signal::Interrupt });
    });
}
