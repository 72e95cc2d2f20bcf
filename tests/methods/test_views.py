import keras
import numpy as np

from leukemia_tf.methods.views import with_views


def test_only_doubtful_frames_get_further_views():
    inputs = keras.Input((2, 2, 1))
    corners = keras.ops.reshape(inputs, (-1, 4))
    network = keras.Model(inputs, {"logits": corners[:, :2], "embedding": corners})
    sure, doubtful = [5, 0, 1, 2], [1, 0, 3, 7]
    frames = np.float32([sure, doubtful, sure]).reshape(3, 2, 2, 1)
    # The second view is a half turn, which reverses the corners.
    assert with_views(network, 2)(frames)["embedding"][0].numpy().tolist() == [3.5, 0.5, 0.5, 3.5]
    sparing = with_views(network, 2, below=0.9)
    assert sparing(frames)["embedding"].numpy().tolist() == [sure, [4, 1.5, 1.5, 4], sure]
    assert sparing(frames[:1])["logits"].numpy().tolist() == [[5, 0]]
