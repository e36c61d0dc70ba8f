//! The client's end of a session with a `grpc://` target.

use millrace_exec::Device;
use millrace_proto::{ConfigProto, GraphDef, RunMetadata, RunOptions};
use millrace_session::{Master, Names, SessionOptions, timeout};
use millrace_tensor::{Result, Tensor, error};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{
    CLOSE_SESSION, CREATE_SESSION, EXTEND_SESSION, LIST_DEVICES, PARTIAL_RUN_SETUP, RESET, RUN_STEP,
};
use crate::messages::{
    CreateSessionRequest, ExtendSessionRequest, NamedTensorProto, PartialRunSetupRequest,
    ResetRequest, RunStepRequest, SessionRequest,
};
use crate::rpc::{Method, Payload, Peer, block_on, error_in_body, within};
use crate::unique_id;

struct Client {
    peer: Peer,
    target: String,
    config: ConfigProto,
    /// The session's handle and its graph's version, once it has been created.
    session: Mutex<Option<(String, i64)>>,
}

/// The master at the options' target, if that is a `grpc://` one. Nothing is sent yet.
pub fn connect(options: &SessionOptions) -> Result<Option<Box<dyn Master>>> {
    let Some(address) = options.target.strip_prefix("grpc://") else {
        return Ok(None);
    };
    Ok(Some(Box::new(Client {
        peer: Peer::at(address)?,
        target: options.target.clone(),
        config: options.config.clone(),
        session: Mutex::default(),
    })))
}

impl Client {
    fn call<Q: Payload, R: Payload>(&self, method: Method<Q, R>, request: &Q) -> Result<R> {
        let limit = timeout(self.config.operation_timeout_in_ms);
        block_on(within(limit, self.peer.call(method, request)))
    }

    fn handle(&self) -> String {
        self.session.lock().clone().unwrap_or_default().0
    }

    /// Waits for a master that has not started yet, as TensorFlow's clients do.
    fn create(&self, graph: GraphDef) -> Result<(String, i64)> {
        let request = CreateSessionRequest {
            graph_def: Some(graph),
            config: Some(self.config.clone()),
            target: self.target.clone(),
        };
        let limit = timeout(self.config.operation_timeout_in_ms);
        let call = self.peer.call_when_up(CREATE_SESSION, &request, None);
        let response = block_on(within(limit, call))?;
        Ok((response.session_handle, response.graph_version))
    }
}

impl Master for Client {
    fn extend(&self, graph: GraphDef) -> Result<()> {
        let known = self.session.lock().clone();
        let session = match known {
            None => self.create(graph)?,
            Some((session_handle, current_graph_version)) => {
                let request = ExtendSessionRequest {
                    session_handle,
                    graph_def: Some(graph),
                    current_graph_version,
                };
                let version = self.call(EXTEND_SESSION, &request)?.new_graph_version;
                (request.session_handle, version)
            }
        };
        *self.session.lock() = Some(session);
        Ok(())
    }

    fn start_partial_run(&self, names: Names) -> Result<String> {
        let request = PartialRunSetupRequest {
            session_handle: self.handle(),
            feed: names.feeds,
            fetch: names.fetches,
            target: names.targets,
            request_id: unique_id(),
        };
        Ok(self.call(PARTIAL_RUN_SETUP, &request)?.partial_run_handle)
    }

    fn run(
        &self,
        names: Names,
        values: &[&Tensor],
        options: Option<&RunOptions>,
        partial_handle: &str,
    ) -> Result<(Vec<Tensor>, RunMetadata)> {
        let mut options = options.cloned().unwrap_or_default();
        if options.timeout_in_ms <= 0 {
            options.timeout_in_ms = self.config.operation_timeout_in_ms;
        }
        let limit = timeout(options.timeout_in_ms);
        let feeds = names.feeds.into_iter().zip(values);
        let feeds = feeds.map(|(name, value)| NamedTensorProto::new(name, value));
        // TensorFlow's master sends a tensor once, however often it is asked for.
        let mut fetch = names.fetches.clone();
        fetch.sort_unstable();
        fetch.dedup();
        let request = RunStepRequest {
            session_handle: self.handle(),
            feed: feeds.collect::<Result<_>>()?,
            fetch,
            target: names.targets,
            options: Some(options),
            partial_run_handle: partial_handle.to_owned(),
            store_errors_in_response_body: true,
            request_id: unique_id(),
        };
        let response = block_on(within(limit, self.peer.call(RUN_STEP, &request)))?;
        error_in_body(response.status_code, &response.status_error_message)?;
        let sent: FxHashMap<_, _> = response.tensor.iter().map(|t| (&t.name, t)).collect();
        let result = |name| match sent.get(name) {
            Some(sent) => sent.to_tensor(),
            None => Err(error!(Internal, "{} did not send {name}", self.target)),
        };
        let results = names.fetches.iter().map(result).collect::<Result<_>>()?;
        Ok((results, response.metadata.unwrap_or_default()))
    }

    fn devices(&self) -> Result<Vec<&'static Device>> {
        let session_handle = self.handle();
        let list = self.call(LIST_DEVICES, &SessionRequest { session_handle })?;
        let all = list.local_device.iter().chain(&list.remote_device);
        all.map(|device| Device::named(&device.name)).collect()
    }

    fn close(&self) {
        let session = self.session.lock().take();
        if let Some((session_handle, _)) = session {
            // A master that cannot be reached has nothing more to say to this session.
            _ = self.call(CLOSE_SESSION, &SessionRequest { session_handle });
        }
    }

    fn reset(&self, containers: Vec<String>) -> Result<()> {
        let request = ResetRequest {
            container: containers,
            device_filters: self.config.device_filters.clone(),
        };
        self.call(RESET, &request).map(drop)
    }
}
