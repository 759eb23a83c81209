//! Counts since the daemon started, in Prometheus's text format.

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::time::Duration;

/// In seconds.
const BOUNDS: [f64; 11] =
    [0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 300.0, f64::INFINITY];

/// Its labels are only what the user has set up, so no client can make it grow.
#[derive(Default)]
pub struct Metrics {
    servers: Mutex<BTreeMap<String, Calls>>,
    tasks: Mutex<BTreeMap<(String, &'static str), usize>>,
    tokens: Mutex<BTreeMap<(String, &'static str), usize>>,
}

#[derive(Default)]
struct Calls {
    outcomes: BTreeMap<&'static str, u64>,
    buckets: [u64; BOUNDS.len()],
    seconds: f64,
}

#[derive(Default)]
pub struct Exposition {
    pub text: String,
    family: &'static str,
}

impl Exposition {
    pub fn family(&mut self, name: &'static str, kind: &str, help: &str) -> &mut Self {
        _ = writeln!(self.text, "# HELP khabot_{name} {help}\n# TYPE khabot_{name} {kind}");
        self.family = name;
        self
    }

    pub fn sample(&mut self, labels: &[(&str, &str)], value: impl Display) {
        self.part("", labels, value);
    }

    fn part(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        let written = labels.iter().map(|(name, text)| {
            format!(
                "{name}=\"{}\"",
                text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
            )
        });
        let labels = if labels.is_empty() {
            String::new()
        } else {
            format!("{{{}}}", Vec::from_iter(written).join(","))
        };
        _ = writeln!(self.text, "khabot_{}{suffix}{labels} {value}", self.family);
    }
}

impl Metrics {
    pub fn count_call(&self, server: &str, outcome: &'static str, duration: Duration) {
        let (mut servers, seconds) = (self.servers.lock(), duration.as_secs_f64());
        let calls = match servers.get_mut(server) {
            Some(calls) => calls,
            None => servers.entry(server.into()).or_default(),
        };
        *calls.outcomes.entry(outcome).or_default() += 1;
        calls.buckets[BOUNDS.partition_point(|bound| *bound < seconds)] += 1;
        calls.seconds += seconds;
    }

    pub fn count_task(&self, agent: &str, status: &'static str) {
        *self.tasks.lock().entry((agent.into(), status)).or_default() += 1;
    }

    pub fn count_tokens(&self, model: &str, kind: &'static str, count: usize) {
        *self.tokens.lock().entry((model.into(), kind)).or_default() += count;
    }

    pub fn write(&self, out: &mut Exposition) {
        let servers = self.servers.lock();
        out.family("calls_total", "counter", "Calls that have ended");
        for (server, calls) in &*servers {
            calls.outcomes.iter().for_each(|(outcome, count)| {
                out.sample(&[("server", server), ("outcome", outcome)], count)
            });
        }
        out.family("call_duration_seconds", "histogram", "From a call's arrival to its answer");
        for (server, calls) in &*servers {
            let mut total = 0;
            for (bound, count) in BOUNDS.iter().zip(calls.buckets) {
                total += count;
                out.part(
                    "_bucket",
                    &[("server", server), ("le", &bound.to_string().replace("inf", "+Inf"))],
                    total,
                );
            }
            out.part("_sum", &[("server", server)], calls.seconds);
            out.part("_count", &[("server", server)], total);
        }
        out.family("tasks_ended_total", "counter", "Tasks that have ended");
        self.tasks.lock().iter().for_each(|((agent, status), count)| {
            out.sample(&[("agent", agent), ("status", status)], count)
        });
        out.family("model_tokens_total", "counter", "Tokens used. The input includes the cached.");
        self.tokens.lock().iter().for_each(|((model, kind), count)| {
            out.sample(&[("model", model), ("kind", kind)], count)
        });
    }
}
