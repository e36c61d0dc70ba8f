"""serve.py HEX: what serve.c does, with TensorFlow's server."""

import socket
import sys

import tensorflow as tf

if [name for _, name in socket.if_nameindex()] != ["lo"]:
    sys.exit("TensorFlow's server listens on every interface. Start it through capi-tests/cluster/run.")
server = tf.distribute.Server(tf.train.ServerDef.FromString(bytes.fromhex(sys.argv[1])))
print(server.target, flush=True)
server.join()
