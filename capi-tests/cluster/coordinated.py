"""coordinated.py HEX: TensorFlow as the partner of coordination.c, with a ServerDef given in hexadecimal."""

import signal
import socket
import sys

import tensorflow as tf
from tensorflow.python.eager import context

if [name for _, name in socket.if_nameindex()] != ["lo"]:
    sys.exit("TensorFlow's server listens on every interface. Start it through capi-tests/cluster/run.")
print(flush=True)
own = context.context()
own.enable_collective_ops(tf.train.ServerDef.FromString(bytes.fromhex(sys.argv[1])))
own.ensure_initialized()
assert own.get_config_key_value("ping") == "from 0"
assert own.get_task_states([("worker", 2)]) == [None, None]
own.set_config_key_value("pong", "from 1")
own.wait_at_barrier("twice", 120000)
own.wait_at_barrier("twice", 120000)
own.get_config_key_value("fail now")
own.report_error_to_cluster(tf.errors.DATA_LOSS, "the disk is gone")
signal.pause()
