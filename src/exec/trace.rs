//! A run's profile as TensorFlow's `StepStats`.

use std::time::{Duration, UNIX_EPOCH};

use millrace_proto::{DeviceStepStats, NodeExecStats};

use crate::{Device, Profile, StepRecord};

impl Profile {
    /// The steps so far, as the work of `device`.
    pub fn device_stats(&self, device: &Device) -> DeviceStepStats {
        let origin = self
            .started_at()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        let node_stats = self
            .records()
            .iter()
            .map(|step| node_stats(step, origin))
            .collect();
        DeviceStepStats {
            device: device.to_string(),
            node_stats,
            ..Default::default()
        }
    }
}

/// A fused step goes under the name of its last node. The label has the form `name = op(parts)`,
/// which TensorFlow's timeline tools parse.
fn node_stats(step: &StepRecord, origin: Duration) -> NodeExecStats {
    let name = step
        .nodes
        .last()
        .map(ToString::to_string)
        .unwrap_or_default();
    let (start, time) = (
        (origin + step.start).as_nanos() as i64,
        step.duration.as_nanos() as i64,
    );
    NodeExecStats {
        timeline_label: format!("{name} = {}({})", step.op, step.nodes.join(", ")),
        node_name: name,
        scheduled_micros: start / 1000,
        all_start_micros: start / 1000,
        op_end_rel_micros: time / 1000,
        all_end_rel_micros: time / 1000,
        scheduled_nanos: start,
        all_start_nanos: start,
        op_end_rel_nanos: time,
        all_end_rel_nanos: time,
        ..Default::default()
    }
}
