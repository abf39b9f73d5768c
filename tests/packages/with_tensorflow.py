"""Run by test_wheel.py, in a Python that has the wheel and TensorFlow."""

import graftwork as gw
import numpy as np
import pytest
import tensorflow as tf

module, x = tf.Module(), np.float32([[1, 2], [3, 4]])
module.weight = tf.Variable(x.T)
module.serve = tf.function(lambda x: x @ module.weight, [tf.TensorSpec([None, 2], name="x")])
tf.saved_model.save(module, "saved", module.serve)

model = gw.load("saved")
frozen = model.freeze(verify=True)
frozen.save("frozen.pb")
assert gw.compare(model, "frozen.pb")
(result,) = gw.run(frozen.convert(verify=True), {"x": x}).arrays.values()
np.testing.assert_array_equal(result, x @ x.T)
with pytest.raises(gw.UnsupportedError, match="convert it to ONNX first"):
    model.fold()
