"""`audit`: the record of one inference pass, for data that the model was not trained on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
from typing_extensions import Unpack

from keras_curriculum import tasks
from keras_curriculum.aliases import Data, Fields
from keras_curriculum.analysis.predictions import as_model_and_data
from keras_curriculum.analysis.uncertainty import measure_uncertainty
from keras_curriculum.callbacks.base import describe_run
from keras_curriculum.data.batches import split
from keras_curriculum.data.examples import Examples
from keras_curriculum.data.reading import Reading
from keras_curriculum.dynamics import Dynamics
from keras_curriculum.inference.whole_pass import read_examples, run_on_all
from keras_curriculum.record.ids import Identity
from keras_curriculum.record.storage import Run
from keras_curriculum.step.inference import first_batch
from keras_curriculum.step.scorer import Scorer


def audit(
    model: Any,
    data: Data,
    *,
    class_names: Sequence[str] | None = None,
    loss: Any = None,
    output: str | int | None = None,
    batch_size: int = 32,
    verbose: int = 1,
    **reading: Unpack[Reading],
) -> Dynamics:
    """Judges the labels of a validation or test set in one pass, with no training.

    Inputs without labels are ranked by how unsure the model is, which is the order in which to
    label them.

    Args:
        model: A trained model; or any model's predictions, one row per example: probabilities or
            logits for classes or tags, or the numbers of a regression.
        data: Inputs, or anything that `Curriculum` takes. With predictions, only the labels.
        class_names: A name for each class.
        loss: A per-example loss to use in place of the compiled one.
        output: The name or position of the output to judge, if there are several.
        batch_size: The examples in one forward pass.
        verbose: 0 hides the progress bar.
        **reading: `ids`, `transform`, `batch_transform` and `padding`; see `Reading`.

    Returns:
        A record of one epoch, with `label_issues`, `report` and all else that a record has.

    Example:
        ```python
        kc.audit(model, (x_test, y_test)).report("test.html", data=x_test)
        kc.audit(model, x_new).label_issues().head(100)  # Label these next.
        kc.audit(forest.predict_proba(x_test), y_test).label_issues()
        ```
    """
    if not callable(model):
        model, data, class_names = as_model_and_data(model, data, class_names)
        examples = Examples(data, 4096, **reading)
        # The inputs are unknown: equal predictions are no sign of equal examples.
        run = describe_run(examples, class_names)
        run = replace(run, identity=Identity(examples.ids), input_groups=None)
        return _record(run, *_judge(model, examples, loss, output, verbose=0))
    examples = read_examples(model, data, batch_size, reading)
    examples.refuse_text_labels()
    has_labels = split(first_batch(model, examples))[1] is not None
    judge = _judge if has_labels else measure_uncertainty
    dynamics = _record(
        describe_run(examples, class_names), *judge(model, examples, loss, output, verbose)
    )
    dynamics.keep_examples(examples, loss, output)
    return dynamics


def _judge(
    model: keras.Model, examples: Examples, loss: Any, output: str | int | None, verbose: int
) -> tuple[tasks.Task, Fields]:
    scorer = Scorer(model, examples, loss, output)
    scorer.refuse_missing_inputs()
    observed = run_on_all(scorer.infer, model, examples, verbose)
    return scorer.measurer.task, scorer.measurer.finish(observed)


def _record(run: Run, task: tasks.Task, fields: Fields) -> Dynamics:
    dynamics = Dynamics(run)
    builder = dynamics.next_epoch(task)
    builder.add(np.arange(dynamics.num_examples), fields)
    epoch = builder.build(np.zeros(dynamics.num_examples, int), 0, by_inference=True)
    epoch.progress = 1.0
    dynamics.append(epoch)
    return dynamics
