//! Hands each event to the outboxes that want it.

use std::{
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::task::JoinSet;

use super::{
    AlertSettings, Message, Outcome,
    endpoint::{Endpoint, Role},
    outbox::{OnOutcome, Outbox},
};
use crate::signal::Event;

/// Delivers to every endpoint in order and at least once, each at its own pace. Dropping it stops that.
pub struct Dispatcher {
    outboxes: Vec<Arc<Outbox>>,
    tasks: Mutex<JoinSet<()>>,
}

impl Dispatcher {
    /// Starts one task for each named endpoint; call it inside a tokio runtime. `pending` is what had no outcome at
    /// the last stop, oldest first.
    ///
    /// `on_outcome` must not block. It is called from those tasks, from here and from [`Self::offer`], and it can
    /// report a message before `offer` has returned that message.
    pub fn start(
        endpoints: &[(String, AlertSettings)],
        array: &str,
        folder: &Path,
        pending: Vec<Message>,
        on_outcome: impl Fn(&Message, Outcome) + Send + Sync + 'static,
    ) -> Result<Self> {
        let on_outcome: OnOutcome = Arc::new(on_outcome);
        let prepare = |(alert, settings): &(String, AlertSettings)| {
            Endpoint::new(settings, Role::Daemon { alert, array }, folder).with_context(|| format!("alert `{alert}`"))
        };
        let prepared = endpoints.iter().map(prepare).collect::<Result<Vec<_>>>()?;
        let mut tasks = JoinSet::new();
        let mut outboxes = Vec::new();
        for ((name, settings), endpoint) in endpoints.iter().zip(prepared) {
            let outbox = Arc::new(Outbox::new(name.clone(), settings.clone(), on_outcome.clone()));
            tasks.spawn(outbox.clone().deliver(endpoint));
            outboxes.push(outbox);
        }
        let dispatcher = Self { outboxes, tasks: tasks.into() };
        for message in pending {
            match dispatcher.outbox(&message.alert) {
                Some(outbox) => outbox.push(message),
                None => on_outcome(&message, Outcome::Parked("the configuration no longer has this alert".into())),
            }
        }
        Ok(dispatcher)
    }

    /// Queues a revision for the endpoints that want it or had an earlier one. It never waits, and needs no runtime.
    pub fn offer(&self, event: &Event) -> Vec<Message> {
        let shared = Arc::new(event.clone());
        let queue = |outbox: &Arc<Outbox>| {
            let message = Message::new(&outbox.name, shared.clone());
            outbox.push(message.clone());
            message
        };
        self.outboxes.iter().filter(|outbox| outbox.wants(event)).map(queue).collect()
    }

    /// Notes that an endpoint got a revision of an event before this start, so that it gets the later ones.
    pub fn follow(&self, alert: &str, event_id: &str) {
        if let Some(outbox) = self.outbox(alert) {
            outbox.follow(event_id);
        }
    }

    /// The number of messages that wait for each endpoint.
    pub fn depths(&self) -> Vec<(String, usize)> {
        self.outboxes.iter().map(|outbox| (outbox.name.clone(), outbox.depth())).collect()
    }

    /// Names the endpoints whose last message was parked or dropped, or whose oldest has waited for over a minute.
    pub fn trouble(&self) -> Option<String> {
        self.outboxes.iter().filter_map(|outbox| outbox.trouble()).reduce(|all, next| format!("{all}; {next}"))
    }

    /// Sends what waits, for at most `timeout`, and stops. An endpoint that fails is not waited for.
    pub async fn drain(&self, timeout: Duration) {
        self.outboxes.iter().for_each(|outbox| outbox.stop());
        let mut tasks = std::mem::take(&mut *self.tasks.lock().expect("no holder panics"));
        _ = tokio::time::timeout(timeout, async { while tasks.join_next().await.is_some() {} }).await;
        tasks.shutdown().await;
    }

    fn outbox(&self, name: &str) -> Option<&Arc<Outbox>> {
        self.outboxes.iter().find(|outbox| outbox.name == name)
    }
}
