//! The ops of asynchronous executors, each sent without waiting for the one before.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use millrace_eager::{Backlog, SharedHandle, Ticket};
use millrace_tensor::{Code, Error, Result};
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::STREAMING_ENQUEUE;
use super::link::{Link, answer, answer_when_done, settle};
use super::member::Call;
use super::value::Away;
use crate::messages::eager::EnqueueResponse;
use crate::messages::eager::operation::input;
use crate::rpc::{Inbox, Outbox, detach};

/// An executor waits once it has this many ops in one stream, which bounds the memory they take.
const MOST_IN_FLIGHT: usize = 1024;

/// An op whose answer has not come.
struct Sent {
    position: usize,
    outputs: Vec<Arc<Away>>,
    /// Their release must not overtake the op.
    _inputs: Vec<SharedHandle>,
    ticket: Ticket,
}

/// A stream. Its task runs the ops in order, and ends it at the first that fails.
struct Pipeline {
    /// Tells it from the link's others.
    number: usize,
    /// The executor that has ops in it, or last had.
    owner: usize,
    outbox: Outbox,
    sent: VecDeque<Sent>,
    reader: AbortHandle,
}

#[derive(Default)]
struct State {
    open: Vec<Pipeline>,
    made: usize,
}

/// The pipelines of a link. An executor keeps to one while it has ops there.
#[derive(Default)]
pub(super) struct Pipelines(Mutex<State>);

impl Pipelines {
    /// Sends an op. Its outputs settle, and `backlog` hears of its end, when the answer comes.
    pub(super) fn send(
        &self,
        link: &Arc<Link>,
        backlog: &Backlog,
        call: &Call,
        (items, inputs): (Vec<input::Item>, &[SharedHandle]),
    ) -> Result<Vec<Arc<Away>>> {
        let (mut request, position, outputs) = link.prepare(call, items)?;
        answer_when_done(&mut request, call);
        let mut state = self.0.lock();
        link.check()?;
        // An earlier op may have failed since this one began, and then this one must not run.
        backlog.check()?;
        let pipeline = state.choose(link, backlog.id());
        // If the stream has just ended, its reader is about to fail this op with the reason.
        if let Err(error) = pipeline.outbox.send(&request)
            && error.code() != Code::Unavailable
        {
            return Err(error);
        }
        (outputs.iter()).for_each(|output| output.pipeline.store(backlog.id(), Relaxed));
        pipeline.sent.push_back(Sent {
            position,
            outputs: outputs.clone(),
            _inputs: inputs.to_vec(),
            ticket: backlog.ticket(),
        });
        let is_full = pipeline.sent.len() >= MOST_IN_FLIGHT;
        drop(state);
        if is_full {
            // The outputs and the executor have any error already.
            _ = backlog.wait();
        }
        Ok(outputs)
    }

    /// Fails every op that has been sent.
    pub(super) fn close(&self, reason: &Error) {
        self.fail(|_| true, reason);
    }

    fn fail(&self, is_meant: impl Fn(&Pipeline) -> bool, error: &Error) {
        let mut state = self.0.lock();
        let failed: Vec<_> = state.open.extract_if(.., |each| is_meant(each)).collect();
        // Under the lock, so that the executor cannot start a new stream in ignorance.
        let all = || failed.iter().flat_map(|pipeline| &pipeline.sent);
        let discarded: Vec<_> = all().map(|sent| sent.ticket.fail(error.clone())).collect();
        drop(state);
        drop(discarded);
        (all().flat_map(|sent| &sent.outputs)).for_each(|output| output.settle(Err(error.clone())));
        failed.iter().for_each(|pipeline| pipeline.reader.abort());
    }

    fn answered(&self, number: usize, response: EnqueueResponse) -> Result<()> {
        let mut state = self.0.lock();
        let pipeline = state.open.iter_mut().find(|each| each.number == number);
        let Some(sent) = pipeline.map(|pipeline| &mut pipeline.sent) else {
            return Ok(());
        };
        if let Some(first) = sent.front() {
            settle(&first.outputs, answer(response, first.position)?)?;
        }
        let done = sent.pop_front();
        drop(state);
        drop(done);
        Ok(())
    }
}

impl State {
    fn choose(&mut self, link: &Arc<Link>, owner: usize) -> &mut Pipeline {
        let own = self.open.iter().position(|each| each.owner == owner);
        let found = own.or_else(|| self.open.iter().position(|each| each.sent.is_empty()));
        let index = found.unwrap_or_else(|| {
            let (outbox, inbox) = link.peer().stream(STREAMING_ENQUEUE);
            self.made += 1;
            self.open.push(Pipeline {
                number: self.made,
                owner,
                outbox,
                sent: VecDeque::new(),
                reader: detach(Box::pin(read(Arc::downgrade(link), self.made, inbox))),
            });
            self.open.len() - 1
        });
        self.open[index].owner = owner;
        &mut self.open[index]
    }
}

async fn read(link: Weak<Link>, number: usize, mut inbox: Inbox) {
    loop {
        let arrival = inbox.next().await;
        let Some(link) = link.upgrade() else {
            return;
        };
        let outcome = match arrival {
            Ok(Some(response)) => link.pipelines.answered(number, response),
            Ok(None) => Err(link.cut_short()),
            Err(error) => Err(error.within(link.task())),
        };
        if let Err(error) = outcome {
            return link.pipelines.fail(|each| each.number == number, &error);
        }
    }
}
