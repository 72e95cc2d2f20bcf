import contextlib
import threading
import time

import numpy as np
import pytest

from leukemia_tf.catalogue.spec import DataSpec
from leukemia_tf.catalogue.synthetic import CLASSES, draw_smear
from leukemia_tf.review.server import listen
from leukemia_tf.review.session import Session
from leukemia_tf.runs.folder import Run
from tests.lab_files import save


@pytest.fixture
def fields(tmp_path):
    random = np.random.default_rng(0)
    for name in ("Patient_1/a.png", "Patient_2/<b>b.png"):
        save(
            tmp_path / "fields" / name,
            np.hstack([draw_smear(label, random, 200) for label in CLASSES]),
        )
    return tmp_path / "fields"


@pytest.fixture
def review(trained_run, tmp_path):
    """`with review(images) as session` serves it; `session.address` is its page."""

    @contextlib.contextmanager
    def opened(images, out="out", classes=(), run=trained_run, **flags):
        (tmp_path / out).mkdir(exist_ok=True)
        session = Session(DataSpec(str(images), **flags), Run.open(run), tmp_path / out, classes)
        server, session.address = listen(session, 0)
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def settle():
            for _ in range(3000):
                if session.is_settled:
                    return session
                time.sleep(0.02)
            pytest.fail(session.state(-1)["fault"])

        session.settle = settle
        try:
            yield settle()
        finally:
            server.shutdown()
            session.close()

    return opened
