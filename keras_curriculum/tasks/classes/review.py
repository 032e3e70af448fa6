"""Reviewing one class per example."""

from keras_curriculum.tasks.reviewing import Reviewing


class ClassReview(Reviewing):
    label = "name"
