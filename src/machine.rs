//! What the machine or container gives, and how a process divides it.

use crate::args::Process;
use shardiff_common::memory::{MIB, process};
use shardiff_worker::Budget;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resources {
    pub threads: usize,
    /// What the process aims to stay within.
    pub memory: usize,
    /// What it must stay within.
    pub ceiling: usize,
}

impl Resources {
    /// `per_thread` is how much memory a thread can put to use. More is not taken just because it is there.
    pub fn new(process: &Process, per_thread: usize) -> Self {
        // The standard library reads the CPU quota of cgroup v1 and v2.
        let threads =
            process.threads.map_or_else(|| std::thread::available_parallelism().map_or(1, usize::from), usize::from);
        if process.memory.is_some_and(|memory| memory < process::LEAST_KEPT) {
            tracing::warn!(
                "a budget under {} MiB may not be kept: the program takes most of it",
                process::LEAST_KEPT / MIB
            );
        }
        let ceiling = process.memory.unwrap_or_else(|| {
            let listed = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
            let container = container_limit(&listed, Path::new("/sys/fs/cgroup"))
                .map_or(usize::MAX, |limit| process::OF_CONTAINER.of(limit));
            container.min(process::OF_MACHINE.of(physical_memory()))
        });
        crate::slack::limit(ceiling);
        Self { threads, memory: process.memory.unwrap_or(ceiling.min(512 * MIB + threads * per_thread)), ceiling }
    }

    /// What is left of `memory` after the program itself, the coordinator, and the allocator's slack.
    fn usable(&self, memory: usize) -> usize {
        process::USABLE.of(memory - process::PROGRAM_AT_MOST.of(memory).min(process::PROGRAM + self.threads * MIB))
    }

    /// For a process that only runs tasks.
    pub fn tasks(&self) -> Budget {
        Budget { threads: self.threads, memory: self.usable(self.memory), ceiling: self.usable(self.ceiling) }
    }

    /// For a process that also keeps staged data: the tasks' budget, and the bytes of staging to hold in memory.
    pub fn tasks_and_staging(&self, remote: bool) -> (Budget, usize) {
        let all = self.tasks();
        let tasks = process::TASKS
            .of(all.memory)
            .min(self.threads * if remote { process::REMOTE_THREAD } else { process::LOCAL_THREAD });
        let staging = all.memory - tasks;
        (Budget { memory: tasks, ceiling: all.ceiling - staging, ..all }, staging)
    }
}

#[cfg(target_os = "linux")]
fn physical_memory() -> usize {
    let system = rustix::system::sysinfo();
    (system.totalram as usize).saturating_mul(system.mem_unit as usize)
}

#[cfg(not(target_os = "linux"))]
fn physical_memory() -> usize {
    let printed = std::process::Command::new("/usr/sbin/sysctl").args(["-n", "hw.memsize"]).output().ok();
    printed.and_then(|printed| String::from_utf8_lossy(&printed.stdout).trim().parse().ok()).unwrap_or(2048 * MIB)
}

/// The lowest memory limit on the process's cgroup or any above it. `listed` is `/proc/self/cgroup`.
fn container_limit(listed: &str, root: &Path) -> Option<usize> {
    let limits = listed.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let (mount, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        // Without a cgroup namespace the path is the host's, and the container's own group is the mount itself.
        let limit = |group: &Path| std::fs::read_to_string(mount.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(path.trim_start_matches('/')).ancestors().filter_map(limit).min()
    });
    limits.min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_of_either_cgroup_version_counts() {
        let root = tempfile::tempdir().unwrap();
        for (file, limit) in
            [("pod/memory.max", "500\n"), ("pod/app/memory.max", "max\n"), ("memory/memory.limit_in_bytes", "700\n")]
        {
            std::fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            std::fs::write(root.path().join(file), limit).unwrap();
        }
        assert_eq!(container_limit("0::/pod/app\n", root.path()), Some(500));
        assert_eq!(container_limit("5:cpu:/x\n4:memory:/docker/abc\n", root.path()), Some(700));
        assert_eq!(container_limit("0::/\n", root.path()), None);
    }
}
