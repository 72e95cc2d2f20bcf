"""Whole processes that are killed, run out of disk, or share their work."""

import errno
import json
import os
import signal
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import keras
import numpy as np
import pytest

import leukemia_tf
from leukemia_tf.cli.main import main
from leukemia_tf.experiment import loop
from leukemia_tf.methods.weights import save_weights
from leukemia_tf.runs.folder import Run

pytestmark = pytest.mark.slow


TWO_DEVICES = """
        import tensorflow as tf
        [cpu], half = tf.config.list_physical_devices("CPU"), tf.config.LogicalDeviceConfiguration()
        tf.config.set_logical_device_configuration(cpu, [half, half])
"""


def arguments(flags):
    return ["train", *(f"--{name}={value}" for name, value in flags.items())]


def start(command, prelude="", **environment):
    """The tool in a process of its own, after `prelude` has set its trap."""
    script = "import os, sys\nfrom leukemia_tf.cli.main import main\n"
    script += f"{textwrap.dedent(prelude)}\nsys.exit(main())"
    return subprocess.Popen(
        [sys.executable, "-c", script, *map(str, command)],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def status(process):
    try:
        print(process.communicate(timeout=300)[0])
    finally:
        process.kill()
    return process.returncode


def probabilities(run):
    return Run.open(run).predictions().filter(regex="^p_").to_numpy()


def test_a_run_killed_in_its_fold_and_then_in_its_export_ends_as_an_unbroken_one(
    trained_run, tiny, tmp_path
):
    command = arguments(tiny | {"out": tmp_path})
    in_the_fold = """
        from leukemia_tf.methods import training
        training._CHECKPOINT_SECONDS, save = 0, training._save
        def save_and_die(path, network, optimizer, progress):
            save(path, network, optimizer, progress)
            if len(progress.history) == 7:
                os.kill(os.getpid(), 9)
        training._save = save_and_die
    """
    assert status(start(command, in_the_fold)) == -signal.SIGKILL
    assert (tmp_path / "folds/0/checkpoint.npz").exists()
    with pytest.raises(leukemia_tf.UserError, match="unfinished"):
        leukemia_tf.load(tmp_path)

    in_the_export = """
        import keras
        def begin_and_die(self, folder, **_):
            os.makedirs(folder + "/variables")
            os.kill(os.getpid(), 9)
        type(keras.export.ExportArchive()).write_out = begin_and_die
    """
    assert status(start(command, in_the_export)) == -signal.SIGKILL
    assert not (tmp_path / "saved_model/1").exists()

    assert main(command) == 0
    assert (tmp_path / "predictions.csv").read_bytes() == (
        trained_run / "predictions.csv"
    ).read_bytes()
    assert [path.name for path in (tmp_path / "saved_model").iterdir()] == ["1"]


@pytest.mark.parametrize(
    ("fault", "code", "said"),
    [
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), 2, "disk is full"),
        (KeyboardInterrupt(), 130, "resumes"),
    ],
)
def test_a_full_disk_or_ctrl_c_keeps_the_finished_folds(
    quick, tmp_path, monkeypatch, capsys, fault, code, said
):
    command = arguments(quick | {"split": "cv", "folds": 2, "out": tmp_path})
    write_csv = loop.write_csv

    def fail_in_the_second_fold(table, path):
        if path.parent.name == "1":
            raise fault
        write_csv(table, path)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "write_csv", fail_in_the_second_fold)
        assert main(command) == code
    assert said in capsys.readouterr().err
    finished = (tmp_path / "folds/0/fit.json").read_bytes()
    assert main(command) == 0
    assert (tmp_path / "folds/0/fit.json").read_bytes() == finished
    assert len(probabilities(tmp_path)) == 72


def test_one_device_two_devices_and_two_workers_train_the_same_model(tiny, trained_run, tmp_path):
    # 7 is odd, and divides neither part. At a usual rate, Adam would magnify rounding errors.
    flags = tiny | {"batch_size": 7, "epochs": 2, "learning_rate": 1e-6}
    no_export = """
        from leukemia_tf.experiment import loop
        loop.write_saved_model = lambda *_: None
    """
    mirrored = arguments(flags | {"strategy": "mirrored", "out": tmp_path / "mirrored"})
    assert status(start(mirrored, TWO_DEVICES + no_export)) == 0

    with (
        socket.create_server(("127.0.0.1", 0)) as first,
        socket.create_server(("127.0.0.1", 0)) as second,
    ):
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (first, second)]}
    command = arguments(flags | {"strategy": "multi_worker", "out": tmp_path / "workers"})
    tasks = [{"cluster": cluster, "task": {"type": "worker", "index": index}} for index in (0, 1)]
    workers = [start(command, no_export, TF_CONFIG=json.dumps(task)) for task in tasks]
    assert [status(worker) for worker in workers] == [0, 0]

    tested = Run.open(trained_run).predictions()["image"].tolist()
    assert Run.open(tmp_path / "workers").predictions()["image"].tolist() == tested
    one = probabilities(leukemia_tf.train(out=tmp_path / "one", light=True, **flags))
    for name in ("mirrored", "workers"):
        np.testing.assert_allclose(probabilities(tmp_path / name), one, atol=2e-3)


def test_two_devices_share_their_gradients_and_an_overflow_on_either():
    check = """
        import keras, numpy as np
        from leukemia_tf.methods import hardware, training
        from leukemia_tf.models.classifier import classifier
        from leukemia_tf.methods.replicas import share_batch_statistics
        from leukemia_tf.models.three_snet import three_snet
        from leukemia_tf.methods.step import training_step
        moments, frames = [], tf.random.uniform((7, 32, 32, 3), 0, 255, seed=0)
        for name in ("default", "mirrored"):
            keras.utils.set_random_seed(0)
            with hardware.distribution(name).scope():
                network = three_snet(32, ["grey"], 2)
                if name == "mirrored":
                    share_batch_statistics(network)
                optimizer = training._optimizer(network, 0.1)
                training_step(network, optimizer, 7, False)(frames, tf.one_hot([0] * 7, 2))
                moments.append([each.numpy() for each in optimizer._momentums])
        for one, two in zip(*moments):
            np.testing.assert_allclose(two, one, atol=1e-3 * abs(one).max())

        with hardware.precision("mixed_float16"), hardware.distribution("mirrored").scope():
            inputs = keras.Input((1,))
            hidden = keras.layers.Dense(4, kernel_initializer="ones")(inputs)
            network = classifier(inputs, hidden, 2, "net")
            optimizer = training._optimizer(network, 0.1)
            before, scale = network.get_weights(), float(optimizer.dynamic_scale.numpy())
            step = training_step(network, optimizer, 2, False)
            step(tf.constant([[0.0], [1e4]]), tf.constant([[0.0, 0.0], [0.5, 0.5]]))
        np.testing.assert_equal(network.get_weights(), before)
        assert optimizer.dynamic_scale.numpy() == scale / 2
    """
    assert status(start(["--version"], TWO_DEVICES + check)) == 0


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_weights_on_a_full_disk_raise_and_do_not_crash():
    with pytest.raises(OSError, match="No space left"):
        save_weights(
            keras.Sequential([keras.Input((4,)), keras.layers.Dense(9)]), Path("/dev/full")
        )
