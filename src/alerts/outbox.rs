//! One endpoint's queue, and the task that empties it.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
};

use anyhow::Result;
use metrics::{counter, gauge, histogram};
use tokio::sync::Notify;

use super::{AlertSettings, Message, Outcome, endpoint::Endpoint};
use crate::{
    net::{Backoff, Throttle},
    signal::{Event, Timestamp},
};

/// The most messages that wait for one endpoint. Beyond it the oldest is dropped.
pub const MAX_QUEUED: usize = 10_000;
/// Events are revised for seconds or minutes, so only the latest need remembering.
const MAX_FOLLOWED: usize = 4096;
/// An endpoint is in trouble once a message has waited this long.
const LONGEST_WAIT_S: f64 = 60.0;

pub type OnOutcome = Arc<dyn Fn(&Message, Outcome) + Send + Sync>;

#[derive(Default)]
struct State {
    /// The first is being sent, and stays until it has an outcome.
    queue: VecDeque<Message>,
    /// The events that this endpoint has been told of, oldest first.
    followed: VecDeque<String>,
    /// What became of the last message that left the queue, unless it was delivered.
    loss: Option<&'static str>,
    is_stopping: bool,
}

pub struct Outbox {
    pub name: String,
    settings: AlertSettings,
    state: Mutex<State>,
    changed: Notify,
    on_outcome: OnOutcome,
    failure_log: Throttle,
    loss_log: Throttle,
}

impl Outbox {
    pub fn new(name: String, settings: AlertSettings, on_outcome: OnOutcome) -> Self {
        gauge!("strainwatch_outbox_depth", "alert" => name.clone()).set(0);
        let (state, changed, failure_log, loss_log) = Default::default();
        Self { name, settings, state, changed, on_outcome, failure_log, loss_log }
    }

    pub fn wants(&self, event: &Event) -> bool {
        self.settings.wants(event) || self.state().followed.contains(&event.id)
    }

    pub fn follow(&self, event_id: &str) {
        let followed = &mut self.state().followed;
        if !followed.iter().rev().any(|id| id == event_id) {
            followed.push_back(event_id.into());
        }
        if followed.len() > MAX_FOLLOWED {
            followed.pop_front();
        }
    }

    pub fn push(&self, message: Message) {
        // Whoever is told of a merger needs the event that survives it.
        [&message.event_id].into_iter().chain(&message.event.superseded_by).for_each(|id| self.follow(id));
        let dropped = self.edit_queue(|queue| {
            queue.push_back(message);
            if queue.len() > MAX_QUEUED { queue.remove(1) } else { None }
        });
        self.changed.notify_one();
        if let Some(dropped) = dropped {
            self.settle(&dropped, Outcome::Dropped);
        }
    }

    pub fn depth(&self) -> usize {
        self.state().queue.len()
    }

    /// Why alerts are not getting through. It goes to whoever asks the monitor, so it tells nothing of the address.
    pub fn trouble(&self) -> Option<String> {
        let (name, state) = (&self.name, self.state());
        let waited_s = state.queue.front().map_or(0.0, |oldest| Timestamp::now().since(oldest.queued));
        if waited_s > LONGEST_WAIT_S {
            return Some(format!("alert `{name}` is not being delivered: a message has waited for {waited_s:.0} s"));
        }
        state.loss.map(|loss| format!("alert `{name}` is not being delivered: its last message was {loss}"))
    }

    /// Makes [`Self::deliver`] end once the queue is empty or an attempt fails.
    pub fn stop(&self) {
        self.state().is_stopping = true;
        self.changed.notify_one();
    }

    pub async fn deliver(self: Arc<Self>, mut endpoint: Endpoint) {
        let mut backoff = Backoff::default();
        loop {
            let (next, is_stopping) = {
                let state = self.state();
                (state.queue.front().cloned(), state.is_stopping)
            };
            let step = match next {
                Some(message) => endpoint.send(&message).await.map(|outcome| {
                    self.edit_queue(VecDeque::pop_front);
                    self.settle(&message, outcome);
                }),
                None if is_stopping => break,
                None => self.stand_by(&mut endpoint).await,
            };
            let Err(error) = step else {
                backoff.reset();
                continue;
            };
            counter!("strainwatch_alert_failures_total", "alert" => self.name.clone()).increment(1);
            if self.failure_log.is_due() {
                tracing::warn!("alert `{}`: {error:#}; trying again, with {} waiting", self.name, self.depth());
            }
            if is_stopping {
                break;
            }
            backoff.pause().await;
        }
        endpoint.close().await;
    }

    /// Keeps the connection open until there is something to do.
    async fn stand_by(&self, endpoint: &mut Endpoint) -> Result<()> {
        endpoint.connect().await?;
        tokio::select! {
            () = self.changed.notified() => Ok(()),
            error = endpoint.lost() => Err(error),
        }
    }

    fn settle(&self, message: &Message, outcome: Outcome) {
        let Self { name, .. } = self;
        let (label, loss) = match &outcome {
            Outcome::Delivered => ("delivered", None),
            Outcome::Parked(reason) => ("parked", Some(&**reason)),
            Outcome::Dropped => ("dropped", Some("the outbox is full")),
        };
        self.state().loss = loss.map(|_| label);
        counter!("strainwatch_alerts_total", "alert" => name.clone(), "outcome" => label).increment(1);
        match loss {
            None => histogram!("strainwatch_alert_latency_seconds", "alert" => name.clone())
                .record(Timestamp::now().since(message.queued).max(0.0)),
            Some(reason) if self.loss_log.is_due() => {
                tracing::error!("alert `{name}`: event {} is {label}: {reason}", message.event_id);
            }
            Some(_) => {}
        }
        (self.on_outcome)(message, outcome);
    }

    fn edit_queue<T>(&self, edit: impl FnOnce(&mut VecDeque<Message>) -> T) -> T {
        let queue = &mut self.state().queue;
        let result = edit(queue);
        gauge!("strainwatch_outbox_depth", "alert" => self.name.clone()).set(queue.len() as f64);
        result
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }
}
