"""Sources that give faster or surer access than a plain `tf.data.Dataset`."""

from keras_curriculum.data.image_folder import ImageFolder
from keras_curriculum.data.stream import Stream
from keras_curriculum.data.tfrecords import TFRecords

__all__ = ["ImageFolder", "Stream", "TFRecords"]
