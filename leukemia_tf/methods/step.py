"""One step of training, on one device or several."""

from collections.abc import Callable

import keras
import tensorflow as tf

from leukemia_tf.methods.replicas import share_overflow


def training_step(
    network: keras.Model, optimizer: keras.Optimizer, batch_size: int, compiled: bool
) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    """A function from one batch to its summed loss and its count of right answers.

    With `compiled`, XLA is used if it takes the network. It does not take max pooling while
    results are to be reproducible, for one.
    """
    strategy = tf.distribute.get_strategy()
    variables = network.trainable_weights

    def on_replica(inputs: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        # Every worker reads the same seeded batch, and each replica takes its share.
        replica = tf.distribute.get_replica_context()
        if replica.num_replicas_in_sync > 1:
            share = slice(replica.replica_id_in_sync_group, None, replica.num_replicas_in_sync)
            inputs, targets = inputs[share], targets[share]
        with tf.GradientTape() as tape:
            logits = network(inputs, training=True)["logits"]
            loss = -tf.reduce_sum(targets * tf.nn.log_softmax(logits))
            scaled = optimizer.scale_loss(loss / batch_size)
        gradients = tape.gradient(scaled, variables, unconnected_gradients="zero")
        if replica.num_replicas_in_sync > 1 and isinstance(
            optimizer, keras.optimizers.LossScaleOptimizer
        ):
            gradients = share_overflow(gradients)
        optimizer.apply_gradients(zip(gradients, variables, strict=True))
        right = tf.reduce_sum(tf.cast(tf.argmax(logits, -1) == tf.argmax(targets, -1), tf.float32))
        return tf.stack([loss, right])

    def step(inputs: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        return strategy.reduce("SUM", strategy.run(on_replica, (inputs, targets)), axis=None)

    steps = [tf.function(step, autograph=False)]
    if compiled:
        steps.append(tf.function(on_replica, autograph=False, jit_compile=True))

    def first_that_compiles(inputs: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        if len(steps) > 1:
            try:
                return steps[-1](inputs, targets)
            except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError):
                steps.pop()  # Compiling comes before any update, so nothing was changed.
        return steps[0](inputs, targets)

    return first_that_compiles
