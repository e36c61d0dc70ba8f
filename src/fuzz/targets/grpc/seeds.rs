//! Conversations as clients hold them. Together they call every method.

use std::time::Duration;

use millrace_cluster::messages::eager::{self, operation, queue_item::Item};
use millrace_cluster::messages::*;
use millrace_graph::{AttrValue, Attrs};
use millrace_proto::{
    Bytes, ConfigProto, GraphDef, Message, TensorProto, decode, from_text, tensor_to_proto,
};
use millrace_tensor::{DType, Result, Tensor};

use super::{Call, Conversation, Handle, INCARNATION, ROUTES};
use crate::recorded::{Scenario, scenarios};

const TASK: &str = "/job:worker/replica:0/task:0";

/// A message with some of its fields set.
macro_rules! with {
    ($($type:ident)::+ { $($field:ident $(: $value:expr)?),* }) => {{
        #[allow(clippy::needless_update)]
        let message = $($type)::+ { $($field $(: $value)?,)* ..Default::default() };
        message
    }};
}

pub(super) fn all() -> Vec<Vec<u8>> {
    let mut all = vec![
        master(),
        worker(),
        collectives(),
        remote_eager(),
        coordination(),
    ];
    for path in ROUTES.paths() {
        let mut calls = all.iter().flatten();
        assert!(
            calls.any(|call| path.ends_with(&call.method)),
            "no seed calls {path}"
        );
    }
    let refused: Vec<_> = all.iter().flat_map(|calls| refusals(calls)).collect();
    assert!(refused.is_empty(), "{refused:#?}");
    // The graphs are many, so the others are repeated to be picked as often.
    all = all.iter().cycle().take(12 * all.len()).cloned().collect();
    for family in ["control_flow", "queues", "containers"] {
        let small = scenarios(family)
            .into_iter()
            .filter(|it| it.encoded_len() < 8 << 10);
        all.extend(small.take(20).map(on_two_devices));
    }
    let encode = |calls| Conversation { calls }.encode_to_vec();
    all.into_iter().map(encode).collect()
}

/// A seed that is refused early would leave its handlers unsearched.
fn refusals(calls: &[Call]) -> Vec<String> {
    let conversation = Conversation {
        calls: calls.into(),
    };
    let responses = conversation.hold(Duration::from_secs(60));
    let refusal = |(call, response): (&Call, Result<_>)| {
        Some(format!("{}: {}", call.method, response.err()?))
    };
    (conversation.calls.iter().zip(responses).filter_map(refusal)).collect()
}

/// One task with two CPUs, which leads its own collectives.
pub(super) fn server() -> ServerDef {
    let job = JobDef {
        name: "worker".into(),
        tasks: [(0, "127.0.0.1:0".into())].into(),
    };
    let config = with!(ConfigProto {
        device_count: [("CPU".into(), 2)].into(),
        intra_op_parallelism_threads: 1
    });
    with!(ServerDef {
        cluster: Some(ClusterDef { job: vec![job] }),
        job_name: "worker".into(),
        protocol: "grpc".into(),
        default_session_config: Some(config)
    })
}

fn call(method: &str, request: impl Message) -> Call {
    with!(Call {
        method: format!("/{method}"),
        // These wait for what may never come.
        is_left_open: ["RecvBuf", "PollForError"].contains(&method),
        messages: vec![request.encode_to_vec()]
    })
}

impl Call {
    fn given(mut self, field: u32, call: u32) -> Self {
        self.handles.push(Handle { field, call });
        self
    }
}

fn cpu(number: usize) -> String {
    format!("{TASK}/device:CPU:{number}")
}

fn value() -> TensorProto {
    tensor_to_proto(&Tensor::from_slice(&[2], &[1f32, 2.]).unwrap()).unwrap()
}

fn named(name: &str) -> NamedTensorProto {
    NamedTensorProto {
        name: name.into(),
        tensor: Some(value()),
    }
}

fn graph(text: &str) -> Option<GraphDef> {
    let text = text.replace("FLOAT", "value { type: DT_FLOAT }");
    Some(decode(from_text("GraphDef", text.as_bytes()).unwrap()).unwrap())
}

fn names(name: &str) -> Vec<String> {
    vec![name.into()]
}

fn master() -> Vec<Call> {
    let first = graph("node { name: 'x' op: 'Placeholder' attr { key: 'dtype' FLOAT } }");
    let more =
        graph("node { name: 'y' op: 'Neg' input: 'x' device: '/cpu:1' attr { key: 'T' FLOAT } }");
    let step = with!(RunStepRequest {
        feed: vec![named("x:0")],
        fetch: names("y:0")
    });
    let options = Some(with!(CallableOptions {
        feed: names("x:0"),
        fetch: names("y:0")
    }));
    let in_session = |call: Call| call.given(1, 0);
    let mut calls = vec![call(
        "CreateSession",
        with!(CreateSessionRequest { graph_def: first }),
    )];
    calls.extend(
        [
            call(
                "ExtendSession",
                with!(ExtendSessionRequest { graph_def: more }),
            ),
            call(
                "PartialRunSetup",
                with!(PartialRunSetupRequest {
                    feed: names("x:0"),
                    fetch: names("y:0")
                }),
            ),
            call("RunStep", step.clone()).given(6, 2),
            call("RunStep", step),
            call("MakeCallable", with!(MakeCallableRequest { options })),
            call(
                "RunCallable",
                with!(CallableRequest {
                    feed: vec![value()]
                }),
            )
            .given(2, 5),
            call("ReleaseCallable", Empty {}).given(2, 5),
            call("ListDevices", Empty {}),
            call("CloseSession", Empty {}),
        ]
        .map(in_session),
    );
    calls.push(call(
        "Reset",
        ResetRequest {
            container: names("c"),
            device_filters: names("/job:worker"),
        },
    ));
    calls
}

/// A recorded scenario, cut at every other node.
fn on_two_devices(scenario: Scenario) -> Vec<Call> {
    let mut graph: GraphDef = decode(scenario.graph).unwrap();
    (graph.node.iter_mut().enumerate())
        .for_each(|(index, node)| node.device = format!("/cpu:{}", index % 2));
    let config = with!(ConfigProto {
        allow_soft_placement: true
    });
    let create = with!(CreateSessionRequest {
        graph_def: Some(graph),
        config: Some(config)
    });
    let steps = scenario.runs.into_iter().take(4).map(|run| {
        let feed = |(name, tensor)| NamedTensorProto {
            name,
            tensor: decode(tensor).ok(),
        };
        let feed = run.feeds.into_iter().map(feed).collect();
        call(
            "RunStep",
            with!(RunStepRequest {
                feed,
                fetch: run.fetches,
                target: run.targets
            }),
        )
        .given(1, 0)
    });
    [call("CreateSession", create)]
        .into_iter()
        .chain(steps)
        .collect()
}

fn worker() -> Vec<Call> {
    let device = cpu(0);
    let ends = |tensor: &str, is_clients: bool| {
        format!(
            "attr {{ key: 'tensor_name' value {{ s: '{tensor}' }} }} \
             attr {{ key: 'send_device' value {{ s: '{device}' }} }} \
             attr {{ key: 'recv_device' value {{ s: '{device}' }} }} \
             attr {{ key: 'send_device_incarnation' value {{ i: {INCARNATION} }} }} \
             attr {{ key: 'client_terminated' value {{ b: {is_clients} }} }}"
        )
    };
    let graph_def = graph(&format!(
        "node {{ name: 'x' op: '_Recv' attr {{ key: 'tensor_type' FLOAT }} {} }} \
         node {{ name: 'y' op: '_Send' input: 'x' attr {{ key: 'T' FLOAT }} {} }} \
         node {{ name: 'z' op: '_Send' input: 'x' attr {{ key: 'T' FLOAT }} {} }}",
        ends("x", true),
        ends("y", true),
        ends("z", false)
    ));
    let key = |tensor| format!("{device};{INCARNATION:016x};{device};{tensor};0:0");
    let (session_handle, create_worker_session_called) = (|| "s".into(), true);
    vec![
        call(
            "RegisterGraph",
            with!(RegisterGraphRequest {
                graph_def: graph_def.clone()
            }),
        ),
        call(
            "RunGraph",
            with!(RunGraphRequest {
                step_id: 1,
                send: vec![named(&key("x"))],
                recv_key: vec![key("y")]
            }),
        )
        .given(1, 0),
        call(
            "RecvTensor",
            RecvTensorRequest {
                step_id: 1,
                rendezvous_key: key("z"),
                request_id: 5,
            },
        ),
        call(
            "MarkRecvFinished",
            MarkRecvFinishedRequest { request_id: 5 },
        ),
        call("CleanupGraph", CleanupGraphRequest { step_id: 1 }),
        call("DeregisterGraph", Empty {}).given(1, 0),
        call(
            "CreateWorkerSession",
            with!(CreateWorkerSessionRequest {
                session_handle: session_handle(),
                server_def: Some(server()),
                isolate_session_state: true
            }),
        ),
        call(
            "RegisterGraph",
            with!(RegisterGraphRequest {
                session_handle: session_handle(),
                graph_def,
                create_worker_session_called
            }),
        ),
        call(
            "DeleteWorkerSession",
            DeleteWorkerSessionRequest {
                session_handle: session_handle(),
            },
        ),
        call(
            "CleanupAll",
            CleanupAllRequest {
                container: names("c"),
            },
        ),
        call("GetStatus", Empty {}),
    ]
}

fn device(number: usize) -> DeviceAttributes {
    with!(DeviceAttributes {
        name: cpu(number),
        device_type: "CPU".into(),
        incarnation: 1
    })
}

fn collectives() -> Vec<Call> {
    let (group_key, group_size, device_type) = (1, 1, || "CPU".into());
    vec![
        call(
            "CompleteGroup",
            CompleteGroupRequest {
                group_key,
                group_size,
                device_type: device_type(),
                device_attributes: Some(device(0)),
            },
        ),
        call(
            "CompleteInstance",
            with!(CompleteInstanceRequest {
                name: "sum".into(),
                r#type: 1,
                data_type: 1,
                shape: value().tensor_shape,
                group_key,
                group_size,
                instance_key: 2,
                device_type: device_type(),
                device: cpu(0),
                is_source: true
            }),
        ),
        call(
            "GetStepSequence",
            GetStepSequenceRequest {
                graph_key: vec![1, 2],
            },
        ),
        call(
            "RecvBuf",
            with!(RecvBufRequest {
                buf_rendezvous_key: "1:2".into(),
                num_bytes: 8,
                src_device: cpu(0),
                dst_device: cpu(1),
                request_id: 3,
                src_incarnation: INCARNATION
            }),
        ),
    ]
}

fn create_context(def: ServerDef) -> Call {
    let cluster_device_attributes = vec![device(0), device(1)];
    call(
        "CreateContext",
        with!(eager::CreateContextRequest {
            server_def: Some(def),
            keep_alive_secs: 600,
            cluster_device_attributes,
            context_id: 7
        }),
    )
}

fn remote_eager() -> Vec<Call> {
    let context_id = 7;
    let handle = |op_id| {
        with!(eager::RemoteTensorHandle {
            op_id,
            device: cpu(0),
            op_device: cpu(0),
            dtype: 1
        })
    };
    let op = |id, name: &str, inputs: &[i64], attrs: &[(&str, AttrValue)]| {
        let input = |&op_id: &i64| operation::Input {
            item: Some(match op_id {
                0 => operation::input::Item::Tensor(value()),
                _ => operation::input::Item::RemoteHandle(handle(op_id)),
            }),
        };
        let attrs = (attrs.iter()).fold(Attrs::default(), |all, (name, value)| {
            all.with(name, value.clone())
        });
        with!(eager::Operation {
            id,
            name: name.into(),
            attrs: attrs.encode().unwrap(),
            device: cpu(0),
            is_function: name == "f",
            is_component_function: id == 6,
            op_inputs: inputs.iter().map(input).collect()
        })
    };
    let queue = |items: Vec<Item>| {
        let queue = items
            .into_iter()
            .map(|item| eager::QueueItem { item: Some(item) })
            .collect();
        eager::EnqueueRequest { context_id, queue }
    };
    let function = "signature { name: 'f' input_arg { name: 'x' type: DT_FLOAT } output_arg { name: 'y' type: DT_FLOAT } } \
        node_def { name: 'n' op: 'Neg' input: 'x' attr { key: 'T' value { type: DT_FLOAT } } } ret { key: 'y' value: 'n:y:0' }";
    let function_def = from_text("FunctionDef", function.as_bytes()).unwrap();
    let packed = eager::send_packed_handle_op::Handle {
        item: Some(eager::send_packed_handle_op::handle::Item::RemoteHandle(
            handle(1),
        )),
    };
    let floats = [("T", DType::F32.into())];
    let mut stream = call(
        "StreamingEnqueue",
        queue(vec![Item::Operation(op(5, "Mul", &[2, 3], &floats))]),
    );
    stream
        .messages
        .push(queue(vec![Item::SyncRemoteExecutorForStream(Empty {})]).encode_to_vec());
    vec![
        create_context(server()),
        call(
            "Enqueue",
            queue(vec![
                Item::SendTensor(eager::SendTensorOp {
                    op_id: 1,
                    tensors: vec![value()],
                    device_name: cpu(0),
                }),
                Item::Operation(op(2, "AddV2", &[1, 0], &floats)),
                Item::RegisterFunction(with!(eager::RegisterFunctionOp { function_def })),
                Item::Operation(op(3, "f", &[2], &[])),
                Item::SendPackedHandle(eager::SendPackedHandleOp {
                    op_id: 4,
                    handles: vec![packed; 2],
                }),
            ]),
        ),
        stream,
        call(
            "RunComponentFunction",
            eager::RunComponentFunctionRequest {
                context_id,
                operation: Some(op(6, "f", &[5], &[])),
                output_num: vec![0],
            },
        ),
        call(
            "Enqueue",
            queue(vec![
                Item::HandleToDecref(handle(2)),
                Item::CleanupFunction(eager::CleanupFunctionOp { step_id: 1 }),
                Item::RemoveFunction(eager::RemoveFunctionOp {
                    function_name: "f".into(),
                }),
            ]),
        ),
        call("WaitQueueDone", eager::KeepAliveRequest { context_id }),
        call("KeepAlive", eager::KeepAliveRequest { context_id }),
        call(
            "UpdateContext",
            eager::UpdateContextRequest {
                server_def: Some(server()),
                cluster_device_attributes: vec![device(0)],
                context_id,
                context_view_id: 1,
            },
        ),
        call(
            "CloseContext",
            eager::CloseContextRequest {
                context_id,
                context_view_id: 1,
            },
        ),
    ]
}

fn coordination() -> Vec<Call> {
    let config = with!(CoordinationServiceConfig {
        service_type: "standalone".into(),
        service_leader: TASK.into(),
        heartbeat_timeout_in_ms: 600_000
    });
    let options = with!(CoordinationOptions {
        coordination_config: Some(config)
    });
    let mut def = server();
    def.default_session_config
        .get_or_insert_default()
        .experimental = Some(options.encode_to_vec().into());
    let task = with!(CoordinatedTask {
        job_name: "worker".into()
    });
    let (source, key, incarnation) = (|| Some(task.clone()), || Bytes::from("a/b"), 9);
    let barrier = |id: &str| {
        with!(BarrierRequest {
            barrier_id: id.into(),
            barrier_timeout_in_ms: 60_000,
            tasks: vec![task.clone()],
            source_task: source()
        })
    };
    let kv = Some(KeyValueEntry {
        key: key(),
        value: "1".into(),
    });
    vec![
        create_context(def),
        call(
            "RegisterTask",
            RegisterTaskRequest {
                incarnation,
                source_task: source(),
            },
        ),
        call(
            "Heartbeat",
            HeartbeatRequest {
                incarnation,
                source_task: source(),
            },
        ),
        call(
            "WaitForAllTasks",
            with!(WaitForAllTasksRequest {
                source_task: source()
            }),
        ),
        call("InsertKeyValue", with!(InsertKeyValueRequest { kv })),
        call("GetKeyValue", KeyRequest { key: key() }),
        call("TryGetKeyValue", KeyRequest { key: key() }),
        call(
            "IncrementKeyValue",
            IncrementKeyValueRequest {
                key: key(),
                increment: 2,
            },
        ),
        call("GetKeyValueDir", KeyRequest { key: "a".into() }),
        call(
            "DeleteKeyValue",
            with!(DeleteKeyValueRequest { key: key() }),
        ),
        call("Barrier", barrier("b")),
        call(
            "CancelBarrier",
            with!(CancelBarrierRequest {
                barrier_id: "c".into(),
                source_task: source()
            }),
        ),
        call(
            "GetTaskState",
            GetTaskStateRequest {
                source_task: vec![task.clone()],
            },
        ),
        call(
            "ShutdownTask",
            TaskRequest {
                source_task: source(),
            },
        ),
        call(
            "RegisterTask",
            RegisterTaskRequest {
                incarnation,
                source_task: source(),
            },
        ),
        call(
            "ReportErrorToService",
            ReportErrorToServiceRequest {
                error_code: 13,
                error_message: "lost".into(),
                error_origin: source(),
            },
        ),
        call(
            "ReportErrorToTask",
            with!(ReportErrorToTaskRequest { error_code: 13 }),
        ),
        call(
            "PollForError",
            TaskRequest {
                source_task: source(),
            },
        ),
        call(
            "ResetTask",
            TaskRequest {
                source_task: source(),
            },
        ),
    ]
}
