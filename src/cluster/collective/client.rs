//! How a task's collectives call on other tasks.

use std::time::Duration;

use millrace_kernels_collective::{Delivery, Instance, Later, Member, Network, Transfer};
use millrace_tensor::{Error, Result, ResultExt, error};

use super::{COMPLETE_GROUP, COMPLETE_INSTANCE, MARK_RECV_FINISHED, RECV_BUF, wire};
use crate::messages::{
    CompleteGroupRequest, CompleteInstanceRequest, MarkRecvFinishedRequest, RecvBufRequest,
};
use crate::rpc::{Peer, spawn};
use crate::{Cluster, unique_id};

/// How long a member may keep another waiting before its task is watched.
const WATCH_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Peers {
    cluster: Cluster,
    /// Nothing if groups form here. A bad name is reported by the first collective.
    leader: Result<Option<String>>,
}

impl Peers {
    pub(super) fn new(cluster: Cluster, leader: Result<Option<String>>) -> Self {
        Self { cluster, leader }
    }

    fn leader(&self) -> Result<Peer> {
        let name = self.leader.clone().map(Option::unwrap_or_default);
        (name.and_then(|name| self.cluster.peer(&name))).within(|| "collective_group_leader")
    }
}

fn request(transfer: Transfer<'_>) -> RecvBufRequest {
    RecvBufRequest {
        step_id: transfer.step,
        buf_rendezvous_key: transfer.key.to_owned(),
        num_bytes: transfer.len as i64,
        src_device: transfer.from.to_string(),
        dst_device: transfer.to.to_string(),
        request_id: unique_id(),
        src_incarnation: transfer.from.incarnation,
    }
}

impl Network for Peers {
    fn is_leader(&self) -> bool {
        matches!(self.leader, Ok(None))
    }

    fn form_group(
        &self,
        key: i32,
        size: usize,
        me: &Member,
    ) -> Later<'static, Result<Vec<Member>>> {
        let request = CompleteGroupRequest {
            group_key: key,
            group_size: size as i32,
            device_type: wire::CPU.into(),
            device_attributes: Some(wire::attributes(me)),
        };
        let leader = self.leader();
        Box::pin(spawn(async move {
            let group = (leader?.call_when_up(COMPLETE_GROUP, &request, None)).await?;
            let devices = group.device_attributes.iter();
            (devices.map(|device| wire::member(&device.name, device.incarnation))).collect()
        }))
    }

    fn agree(&self, instance: &Instance, me: &Member) -> Later<'static, Result<Option<usize>>> {
        let (leader, request) = (self.leader(), CompleteInstanceRequest::new(instance, me));
        Box::pin(async move {
            let response = leader?.call(COMPLETE_INSTANCE, &request).await?;
            Ok(response.source_rank.try_into().ok())
        })
    }

    fn pull(&self, transfer: Transfer<'_>) -> Later<'static, Result<Delivery>> {
        let (peer, request) = (self.cluster.peer(&transfer.from.task), request(transfer));
        // On the network's threads, the bytes keep coming while the op's thread computes.
        Box::pin(spawn(async move {
            let (peer, request_id) = (peer?, request.request_id);
            let response = peer.call(RECV_BUF, &request).await;
            let response = response.within(|| format!("receiving from {}", request.src_device))?;
            let (parcel, require_ack) = wire::contents(response)?;
            let acknowledged = Box::pin(spawn(async move {
                if require_ack {
                    // A sender that has heard may be gone before it answers.
                    _ = (peer.call(MARK_RECV_FINISHED, &MarkRecvFinishedRequest { request_id }))
                        .await;
                }
                Ok(())
            }));
            Ok(Delivery {
                parcel,
                acknowledged,
            })
        }))
    }

    /// Asks for a part that is never posted, so that only a failure can answer.
    fn loss_of(&self, member: &Member, group_key: i32, step: i64) -> Later<'static, Error> {
        let request = request(Transfer {
            step,
            group_key,
            key: &format!("{group_key}:watch:{}", unique_id()),
            from: member,
            to: member,
            len: 0,
        });
        let peer = self.cluster.peer(&member.task);
        let watch = spawn(async move {
            tokio::time::sleep(WATCH_AFTER).await;
            let answer = peer?.call(RECV_BUF, &request).await;
            answer.within(|| format!("waiting for {}", request.src_device))
        });
        let unasked = || error!(Internal, "a member sent a part that no collective has");
        Box::pin(async move { watch.await.err().unwrap_or_else(unasked) })
    }
}
