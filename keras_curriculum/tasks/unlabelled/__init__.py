"""Inputs that are yet to get one class each."""

from keras_curriculum.tasks.base import Task
from keras_curriculum.tasks.classes.review import ClassReview
from keras_curriculum.tasks.fields import NUMBER, WHOLE_NUMBER


class Unlabelled(Task):
    """Only `audit` makes such a record. In place of a loss it holds how unsure the model is.

    `rival` is the predicted class, and `confidence` is its probability.
    """

    name = "unlabelled"
    review = ClassReview()
    fields = {"rival": WHOLE_NUMBER, "confidence": NUMBER}
