//! Choosing the backend, and the `devices` command.

use std::num::NonZero;

use oxsolve_kernels::backend::Device;
use oxsolve_kernels::{Bytes, Choice, Queue};

use crate::app::Footprint;
use crate::console;
use crate::error::{Error, Refusal};
use crate::job::Job;

/// The backend of a job.
pub struct Backend {
    pub queue: Queue,
    /// Held back until the job is accepted, so that a refusal is the only message.
    notes: Vec<String>,
}

impl Backend {
    /// Opens the backend that `job` asks for, and checks that the memory it needs is there.
    pub fn open(job: &Job, footprint: &Footprint) -> Result<Self, Error> {
        let choice = job.backend.or_environment().map_err(|error| Refusal(error.to_string()))?;
        let refuse = |error: oxsolve_kernels::Error| match &job.backend_place {
            _ if choice != job.backend => Refusal(format!("OXSOLVE_BACKEND: {error}")),
            Some(place) => place.refuse(error),
            None => Refusal(error.to_string()),
        };
        let mut notes = Vec::new();
        let queue = if choice == Choice::Auto {
            let (queue, why) = match Queue::open(Choice::Cuda, None) {
                Ok(queue) => (queue, String::new()),
                Err(mistake @ oxsolve_kernels::Error::Invalid(_)) => return Err(Refusal(mistake.to_string()).into()),
                // The cure, after the semicolon, is left to `oxsolve devices`.
                Err(error) => (
                    Queue::cpu(job.threads).map_err(refuse)?,
                    format!(", not cuda: {}", cause(&error).split(';').next().unwrap_or_default()),
                ),
            };
            notes.push(format!("auto took {}{why}", label(queue.device())));
            queue
        } else {
            let queue = Queue::open(choice, job.threads).map_err(refuse)?;
            notes.extend((choice != job.backend).then(|| format!("OXSOLVE_BACKEND chose {}", label(queue.device()))));
            queue
        };
        let fits = queue.require_memory(footprint.on(queue.device())).and_then(|()| match footprint.host_bytes {
            Bytes(0) => Ok(()),
            bytes => Queue::serial().require_memory(bytes),
        });
        fits.map_err(|error| Error::before_solving(error, &job.app.grid().place))?;

        let threads = queue.device().threads;
        let cores = std::thread::available_parallelism().map_or(threads, NonZero::get);
        if threads > cores {
            notes.push(format!("warning: {threads} threads are more than the {cores} that can run at once here"));
        }
        Ok(Self { queue, notes })
    }

    /// Says what was chosen.
    pub fn announce(&self) {
        self.notes.iter().for_each(console::note);
    }

    /// The backend and its hardware, in words.
    pub fn label(&self) -> String {
        label(self.queue.device())
    }
}

fn label(device: &Device) -> String {
    format!("{} ({})", device.backend, device.name)
}

fn cause(error: &oxsolve_kernels::Error) -> String {
    match error {
        oxsolve_kernels::Error::Unavailable { reason, .. } => reason.clone(),
        other => other.to_string(),
    }
}

/// A line for each backend and GPU: what it is and how much memory it has, or why it is missing.
pub fn devices() -> String {
    let line = |queue: oxsolve_kernels::Result<Queue>| {
        let described = queue.and_then(|queue| {
            let available = Bytes(queue.available_memory()?.into());
            Ok(format!("{}, {available} available", queue.device().name))
        });
        described.unwrap_or_else(|error| format!("unavailable: {}", cause(&error)))
    };
    let mut rows =
        vec![("serial", line(Ok(Queue::serial()))), ("cpu", line(Queue::cpu(None))), ("cuda", line(Queue::cuda(0)))];
    // Listed without being opened, which would take memory on a GPU that someone else is using.
    let other_gpus = oxsolve_kernels::gpus().unwrap_or_default().into_iter().enumerate().skip(1);
    rows.extend(other_gpus.map(|(at, gpu)| ("cuda", format!("{}, which OXSOLVE_DEVICE={at} chooses", gpu.name))));
    console::table(&rows)
}
