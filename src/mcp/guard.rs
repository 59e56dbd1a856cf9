//! Wraps a transport to notice progress, tool list changes and its end, and to disconnect from a
//! server that floods us.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use rmcp::RoleClient;
use rmcp::model::{JsonRpcMessage, ProgressToken, ServerNotification};
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::sync::broadcast;

/// Each request that waits for our answer to be read costs memory.
const MAX_UNANSWERED_REQUESTS: usize = 256;

const MAX_QUEUED_PROGRESS: usize = 256;

/// What the transport notices as it receives messages.
pub struct TransportState {
    /// Names each call that reports progress.
    pub progress: broadcast::Sender<ProgressToken>,
    has_ended: AtomicBool,
    unanswered: AtomicUsize,
    tools_changed: AtomicBool,
    was_flooded: AtomicBool,
}

pub struct MonitoredTransport<T> {
    pub inner: T,
    pub transport_state: Arc<TransportState>,
}

impl Default for TransportState {
    fn default() -> Self {
        Self {
            progress: broadcast::Sender::new(MAX_QUEUED_PROGRESS),
            has_ended: AtomicBool::default(),
            unanswered: AtomicUsize::default(),
            tools_changed: AtomicBool::default(),
            was_flooded: AtomicBool::default(),
        }
    }
}

impl TransportState {
    /// Returns whether nothing more will be received.
    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::Relaxed) || self.was_flooded()
    }

    pub fn mark_tools_changed(&self) {
        self.tools_changed.store(true, Ordering::Relaxed);
    }

    /// Returns whether the server has announced a new list since this was last asked.
    pub fn take_tools_changed(&self) -> bool {
        self.tools_changed.swap(false, Ordering::Relaxed)
    }

    /// Returns whether we hung up because the server sent requests faster than it read the answers.
    pub fn was_flooded(&self) -> bool {
        self.was_flooded.load(Ordering::Relaxed)
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for MonitoredTransport<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleClient>,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let is_answer = matches!(
            message,
            JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_)
        );
        let sending = self.inner.send(message);
        let transport_state = self.transport_state.clone();
        async move {
            let sent = sending.await;
            if is_answer {
                let one_less = |count: usize| count.checked_sub(1);
                let _ = transport_state.unanswered.fetch_update(
                    Ordering::Relaxed,
                    Ordering::Relaxed,
                    one_less,
                );
            }
            sent
        }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleClient>> {
        // Each message starts a task, and those must get to run before more are read.
        tokio::task::yield_now().await;
        let state = &self.transport_state;
        let Some(message) = self.inner.receive().await else {
            state.has_ended.store(true, Ordering::Relaxed);
            return None;
        };
        match &message {
            JsonRpcMessage::Request(_)
                if state.unanswered.fetch_add(1, Ordering::Relaxed) >= MAX_UNANSWERED_REQUESTS =>
            {
                state.was_flooded.store(true, Ordering::Relaxed);
                return None;
            }
            JsonRpcMessage::Notification(message) => match &message.notification {
                ServerNotification::ToolListChangedNotification(_) => {
                    state.mark_tools_changed();
                }
                ServerNotification::ProgressNotification(report) => {
                    let token = report.params.progress_token.clone();
                    let _ = state.progress.send(token);
                }
                _ => {}
            },
            _ => {}
        }
        Some(message)
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.inner.close()
    }
}
