import keras
import numpy as np
import pytest

from leukemia_tf.models import recurrent

WITH_WEIGHTS = (keras.layers.GRU, keras.layers.Bidirectional, keras.layers.Dense)


def test_the_single_step_network_equals_stock_recurrent_layers(monkeypatch):
    monkeypatch.setattr(recurrent, "UNITS", 6)
    stock = recurrent.recurrent_classifier((1, 10), "rows", 3)
    quick = recurrent.recurrent_classifier((1, 10), "pooled", 3)
    random = np.random.default_rng(0)
    stock.set_weights([random.normal(size=variable.shape) for variable in stock.weights])

    def gates(cells, count, kept):
        """The kernel and the bias, with those gates of each cell side by side."""
        return [
            np.hstack([np.split(getattr(c, n).numpy(), count, -1)[g] for g in kept for c in cells])
            for n in ("kernel", "bias")
        ]

    gru, *bilstms, head = (layer for layer in stock.layers if isinstance(layer, WITH_WEIGHTS))
    weights = gates([gru.cell], 3, (0, 2))
    for bilstm in bilstms:
        weights += gates([bilstm.forward_layer.cell, bilstm.backward_layer.cell], 4, (0, 2, 3))
    quick.set_weights(weights + head.get_weights())

    features = random.normal(size=(5, 1, 10))
    for name, expected in stock(features).items():
        np.testing.assert_allclose(quick(features)[name], expected, atol=1e-5)


@pytest.mark.parametrize(("sequence", "order_matters"), [("pooled", False), ("rows", True)])
def test_only_rows_are_read_in_order(sequence, order_matters):
    network = recurrent.recurrent_classifier((3, 8), sequence, 2)
    features = np.random.default_rng(0).normal(size=(2, 3, 8))
    forward, backward = (network(x)["embedding"] for x in (features, features[:, ::-1]))
    assert forward.shape == (2, 1000)
    assert np.allclose(forward, backward, atol=1e-6) != order_matters
