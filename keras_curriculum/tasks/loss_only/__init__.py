"""Autoencoders, embeddings and all else that no other task recognizes."""

from keras_curriculum.tasks.base import Task


class LossOnly(Task):
    """Only the loss is recorded."""

    name = "loss_only"
