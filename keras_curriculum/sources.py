"""Sources that give faster or surer access than a plain `tf.data.Dataset`."""

from keras_curriculum.data.sources.image_folder import ImageFolder
from keras_curriculum.data.sources.stream import Stream
from keras_curriculum.data.sources.tfrecords import TFRecords

__all__ = ["ImageFolder", "Stream", "TFRecords"]
