"""What several devices must share for a step to equal that of one."""

import keras
import tensorflow as tf

from leukemia_tf.models.three_snet import Block


def share_batch_statistics(network: keras.Model) -> None:
    """Batch norm then sees the whole batch, and not each device's few images."""
    for layer in network._flatten_layers():
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.synchronized = True
        elif isinstance(layer, Block):
            layer.over_devices = _over_devices


def share_overflow(gradients: list[tf.Tensor]) -> list[tf.Tensor]:
    """Makes every device's gradients non-finite if any one's are: Keras checks only the first's."""
    zero_or_nan = tf.add_n([tf.reduce_sum(0 * gradient) for gradient in gradients])
    first, *rest = gradients
    return [first + tf.distribute.get_replica_context().all_reduce("SUM", zero_or_nan), *rest]


def _over_devices(values: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """The mean of each device's `values`, weighted by its `count` of images."""
    replica, count = tf.distribute.get_replica_context(), tf.cast(count, values.dtype)
    return replica.all_reduce("SUM", values * count) / replica.all_reduce("SUM", count)
