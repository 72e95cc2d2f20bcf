"""Which precision and which devices a training uses."""

import contextlib
import functools
import shutil
from collections.abc import Iterator
from pathlib import Path

import keras
import tensorflow as tf

from leukemia_tf.errors import UserError


def training_precision(requested: str, gains_on_cpu: bool) -> str:
    """Resolves "auto" to a mixed policy only where the hardware has instructions for it."""
    if requested != "auto":
        return requested
    if gpus := tf.config.list_physical_devices("GPU"):
        details = [tf.config.experimental.get_device_details(gpu) for gpu in gpus]
        generation = min(entry.get("compute_capability", (0, 0))[0] for entry in details)
        return (
            "mixed_bfloat16"
            if generation >= 8
            else "mixed_float16"
            if generation == 7
            else "float32"
        )
    cpu = Path("/proc/cpuinfo")
    has_bfloat16 = cpu.exists() and "avx512_bf16" in cpu.read_text()
    return "mixed_bfloat16" if gains_on_cpu and has_bfloat16 else "float32"


@contextlib.contextmanager
def precision(policy: str) -> Iterator[None]:
    """Layers built in the block use `policy`; the caller's own setting comes back after it."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


@contextlib.contextmanager
def tensor_float_32() -> Iterator[None]:
    """Lets a GPU round float32 products, which training bears and scoring does not."""
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(True)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


def device() -> str:
    """What the work runs on, in words."""
    if gpus := tf.config.list_physical_devices("GPU"):
        details = map(tf.config.experimental.get_device_details, gpus)
        return ", ".join(each.get("device_name", "GPU") for each in details)
    if shutil.which("nvidia-smi") or Path("/proc/driver/nvidia").exists():
        return (
            "CPU. An NVIDIA driver is present, but TensorFlow cannot use its GPU: check "
            "CUDA_VISIBLE_DEVICES, or install tensorflow[and-cuda]"
        )
    return "CPU"


@functools.cache
def distribution(name: str) -> tf.distribute.Strategy:
    """The strategy that `--strategy` names. Workers must call this before any other TensorFlow."""
    if name == "mirrored":
        devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        return tf.distribute.MirroredStrategy([device.name for device in devices])
    if name == "multi_worker":
        if not tf.distribute.cluster_resolver.TFConfigClusterResolver().cluster_spec():
            raise UserError("--strategy=multi_worker: the TF_CONFIG variable names no cluster.")
        return tf.distribute.MultiWorkerMirroredStrategy()
    return tf.distribute.get_strategy()


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    """Whether this process is the one that writes the run."""
    return strategy.extended.should_checkpoint
