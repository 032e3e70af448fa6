"""Inputs that are yet to get one class each."""

from keras_curriculum.tasks.base import Task
from keras_curriculum.tasks.classes.review import ClassReview
from keras_curriculum.tasks.fields import NUMBER, WHOLE_NUMBER


class LabellingReview(ClassReview):
    ranking = "by how unsure the model is, which stands in for the loss. Label the first ones"


class Unlabelled(Task):
    """Only `audit` makes such a record. In place of a loss it holds how unsure the model is.

    `rival` is the predicted class, and `confidence` is its probability.
    """

    name = "unlabelled"
    review = LabellingReview()
    fields = {"rival": WHOLE_NUMBER, "confidence": NUMBER}
