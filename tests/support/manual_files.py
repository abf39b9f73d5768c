"""Writes the TensorFlow and Keras files that the manual names, into the current folder."""

import keras
import tensorflow as tf

model = keras.Sequential([keras.Input((8, 8, 3), name="image"), keras.layers.Conv2D(4, 3)])
model.save("model.keras")
model.save("model.h5")
model.export("saved_model")

with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
    features = tf.identity(tf.compat.v1.placeholder(tf.float32, (None, 49, 10)), "Mfcc")
    tf.nn.softmax(features, name="labels_softmax")
    tf.io.write_graph(graph, ".", "graph.pb", as_text=False)
    tf.multiply(features, tf.Variable(2.0), name="logits")
    session.run(tf.compat.v1.global_variables_initializer())
    tf.compat.v1.train.Saver(save_relative_paths=True).save(session, "runs/model.ckpt", 9000)
