//! What a run reports on standard output.

use std::path::PathBuf;

use oxsolve_kernels::Transfers;
use serde_json::{Value, json};

use crate::{console, words};

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Converged,
    Completed,
    NotConverged,
    Failed,
}

impl Status {
    /// The process's exit status.
    pub fn exit(self) -> u8 {
        match self {
            Self::Converged | Self::Completed => 0,
            Self::Failed => 1,
            Self::NotConverged => 3,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Converged => "converged",
            Self::Completed => "completed",
            Self::NotConverged => "not_converged",
            Self::Failed => "failed",
        }
    }
}

/// Wall time by phase.
#[derive(Debug, Default)]
pub struct Seconds {
    pub setup: f64,
    pub solve: f64,
    pub output: f64,
}

/// The record of one run.
#[derive(Debug)]
pub struct Summary {
    pub app: &'static str,
    /// The app, size and precision, in words.
    pub problem: String,
    pub status: Status,
    pub reason: String,
    pub backend: &'static str,
    /// The backend and its hardware, in words.
    pub device: String,
    pub ranks: usize,
    pub threads: usize,
    pub iterations: u64,
    pub seconds: Seconds,
    pub transfers: Transfers,
    /// An object, in which a number that is not finite is null.
    pub result: Value,
    pub written: Vec<PathBuf>,
}

impl Summary {
    /// One object on one line.
    pub fn to_json(&self) -> String {
        let Seconds { setup, solve, output } = self.seconds;
        let object = json!({
            "app": self.app,
            "status": self.status.name(),
            "reason": self.reason,
            "backend": self.backend,
            "ranks": self.ranks,
            "threads": self.threads,
            "iterations": self.iterations,
            "seconds": {"setup": setup, "solve": solve, "output": output},
            "transfers": {
                "to_device_bytes": self.transfers.to_device_bytes,
                "to_host_bytes": self.transfers.to_host_bytes,
            },
            "result": self.result,
        });
        format!("{object}\n")
    }

    /// A table for people, with the JSON's names.
    pub fn to_text(&self) -> String {
        let Seconds { setup, solve, output } = self.seconds;
        let mut rows = vec![
            ("problem", self.problem.clone()),
            ("backend", self.device.clone()),
            ("status", format!("{}: {}", self.status.name(), self.reason)),
            ("iterations", self.iterations.to_string()),
        ];
        for (name, value) in self.result.as_object().into_iter().flatten() {
            match value.as_object() {
                // One row a member, under a single heading.
                Some(members) => rows.extend(members.iter().enumerate().map(|(at, (member, value))| {
                    (if at == 0 { name.as_str() } else { "" }, format!("{member:7}{value}"))
                })),
                None => rows.push((name, value.to_string())),
            }
        }
        rows.push(("seconds", format!("setup {setup:.3}, solve {solve:.3}, output {output:.3}")));
        if !self.written.is_empty() {
            let paths = self.written.iter().map(|path| path.display());
            rows.push(("wrote", words::list(paths, "and")));
        }
        console::table(&rows)
    }
}
