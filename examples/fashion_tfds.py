"""Fashion-MNIST through tensorflow-datasets. Needs the `tfds` extra."""

import argparse
from pathlib import Path

import keras
import tensorflow_datasets as tfds

import keras_curriculum as kc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "--idx-dir", type=Path, help="a folder with the four IDX files, to stay offline"
)
parser.add_argument("--epochs", type=int, default=6)
options = parser.parse_args()


class LocalFashionMnist(tfds.image_classification.FashionMNIST):
    """Reads the files in place. Copies such as Debian's fail the stock builder's checksums."""

    def _split_generators(self, dl_manager):
        def examples(prefix):
            images, labels = (
                str(dl_manager.extract(options.idx_dir / f"{prefix}-{kind}-ubyte.gz"))
                for kind in ("images-idx3", "labels-idx1")
            )
            return self._generate_examples(Path(labels).stat().st_size - 8, images, labels)

        return {"train": examples("train"), "test": examples("t10k")}


builder = LocalFashionMnist() if options.idx_dir else tfds.builder("fashion_mnist")
builder.download_and_prepare()
train, test = builder.as_dataset(split=["train", "test"], as_supervised=True)

model = keras.Sequential(
    [
        keras.layers.Rescaling(1 / 255),
        keras.layers.Flatten(),
        keras.layers.Dense(256, "relu"),
        keras.layers.Dense(10, "softmax"),
    ]
)
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])

names = builder.info.features["label"].names
curriculum = kc.Curriculum(train, batch_size=128, policy="auto", class_names=names)
model.fit(
    curriculum.dataset,
    epochs=options.epochs,
    validation_data=test.batch(500),
    shuffle=False,
    callbacks=[curriculum],
)
print(curriculum.dynamics.label_issues().head(10))
print("Report:", curriculum.dynamics.report("runs/fashion.html", data=train))
