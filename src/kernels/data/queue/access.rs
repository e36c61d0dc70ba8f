//! The ops that use a queue.

use std::task::Waker;

use millrace_exec::{Flow, Inputs, Kernel, Outputs, Prepare, Registry, Setup, kernel};
use millrace_graph::Attrs;
use millrace_kernels_core::shapes;
use millrace_tensor::{Bool, Result, Tensor, ensure};

use super::Queue;
use super::line::{Read, Ticket, Write};
use crate::element::{Element, keep, row, row_count, stack_padded};

pub(super) fn register(registry: &mut Registry) {
    let waiting: [(_, Prepare); _] = [
        (["QueueEnqueue", "QueueEnqueueV2"], enqueue),
        (["QueueEnqueueMany", "QueueEnqueueManyV2"], enqueue_many),
        (["QueueDequeue", "QueueDequeueV2"], dequeue),
        (["QueueDequeueMany", "QueueDequeueManyV2"], dequeue_many),
        (["QueueDequeueUpTo", "QueueDequeueUpToV2"], dequeue_many),
        (["QueueClose", "QueueCloseV2"], close),
    ];
    for (ops, prepare) in waiting {
        for op in ops {
            registry.op(op).flow(Flow::Irregular).kernel(prepare);
        }
    }
    for op in ["QueueSize", "QueueSizeV2"] {
        registry.op(op).shape(shapes::scalars).kernel(size);
    }
    for op in ["QueueIsClosed", "QueueIsClosedV2"] {
        registry.op(op).shape(shapes::scalars).kernel(is_closed);
    }
}

/// TensorFlow refuses it too. The run's own timeout does end a wait.
fn refuse_timeout(attrs: &Attrs) -> Result<()> {
    ensure!(
        attrs.int("timeout_ms")? == -1,
        "timeout_ms is not supported"
    );
    Ok(())
}

/// The outputs that `finish` makes of the ticket's reply, now or when it comes.
fn when_served(
    mut ticket: Ticket,
    finish: impl FnOnce(Vec<Element>) -> Result<Element> + Send + 'static,
) -> Result<Outputs> {
    let outputs = |reply: Result<_>| Ok(finish(reply?)?.into_iter().collect());
    match ticket.collect(Waker::noop()) {
        Some(reply) => outputs(reply),
        None => Ok(Outputs::pending(async move { outputs(ticket.await) })),
    }
}

fn write(queue: &Queue, write: Write) -> Result<Outputs> {
    when_served(Ticket::to_write(&queue.line, write), |_| Ok(Vec::new()))
}

pub(super) fn read(queue: &Queue, wanted: usize, accepts_fewer: bool) -> Ticket {
    let read = Read {
        wanted,
        accepts_fewer,
        taken: Vec::new(),
    };
    Ticket::to_read(&queue.line, read)
}

fn components(inputs: &mut Inputs<'_>) -> Result<Element> {
    (1..inputs.count())
        .map(|index| keep(inputs, index))
        .collect()
}

fn enqueue(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    refuse_timeout(setup.attrs())?;
    kernel(|cx, inputs| {
        let (queue, element) = (Queue::of(cx, &inputs[0])?, components(inputs)?);
        queue.settings.spec.check(&element)?;
        write(&queue, Write::One(element))
    })
}

fn enqueue_many(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    refuse_timeout(setup.attrs())?;
    kernel(|cx, inputs| {
        let (queue, batch) = (Queue::of(cx, &inputs[0])?, components(inputs)?);
        let (spec, count) = (&queue.settings.spec, row_count(&batch)?);
        if count > 0 {
            spec.check(&row(&batch, 0)?)?;
            return write(&queue, Write::Rows(batch, 0..count));
        }
        spec.check_types(batch.iter().map(Tensor::dtype))?;
        ensure!(
            (spec.shapes.iter().zip(&batch)).all(|(shape, part)| shape.accepts(&part.shape()[1..])),
            "{batch:?} is no batch of elements of shapes {:?}",
            spec.shapes
        );
        Ok(Outputs::none())
    })
}

fn dequeue(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    refuse_timeout(setup.attrs())?;
    let dtypes = setup.attrs().dtypes("component_types")?.to_vec();
    kernel(move |cx, inputs| {
        let queue = Queue::of(cx, &inputs[0])?;
        queue.settings.spec.check_types(dtypes.iter().copied())?;
        when_served(read(&queue, 1, false), |mut taken| {
            Ok(taken.pop().unwrap_or_default())
        })
    })
}

fn dequeue_many(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    refuse_timeout(setup.attrs())?;
    let dtypes = setup.attrs().dtypes("component_types")?.to_vec();
    let accepts_fewer = setup.op().contains("UpTo");
    kernel(move |cx, inputs| {
        let (queue, count) = (Queue::of(cx, &inputs[0])?, inputs[1].int("n")?);
        let settings = &queue.settings;
        ensure!(count >= 0, "cannot dequeue {count} elements");
        settings.spec.check_types(dtypes.iter().copied())?;
        ensure!(
            settings.has_shapes,
            "DequeueMany and DequeueUpTo require the components to have specified shapes"
        );
        if count == 0 {
            return Ok(stack_padded(&[], &settings.spec, &[])?
                .into_iter()
                .collect());
        }
        let ticket = read(&queue, count as usize, accepts_fewer);
        when_served(ticket, move |taken| {
            stack_padded(&taken, &queue.settings.spec, &[])
        })
    })
}

fn close(setup: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    let cancels_writers = setup.attrs().bool("cancel_pending_enqueues")?;
    kernel(move |cx, inputs| {
        let queue = Queue::of(cx, &inputs[0])?;
        if !cancels_writers {
            return write(&queue, Write::Close);
        }
        queue.line.lock().close_now();
        Ok(Outputs::none())
    })
}

fn size(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let len = Queue::of(cx, &inputs[0])?.line.lock().len();
        Ok(cx
            .tensor(&[], &[i32::try_from(len).unwrap_or(i32::MAX)])?
            .into())
    })
}

fn is_closed(_: &mut Setup<'_>) -> Result<Box<dyn Kernel>> {
    kernel(|cx, inputs| {
        let is_closed = Queue::of(cx, &inputs[0])?.line.lock().is_closed();
        Ok(cx.tensor(&[], &[Bool::from(is_closed)])?.into())
    })
}
