"""A folder of images with a subfolder per class, augmented, and resumable if it is killed."""

import argparse

import keras
from keras import layers

import keras_curriculum as kc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder")
parser.add_argument("--epochs", type=int, default=8)
parser.add_argument("--out", default="runs/images")
options = parser.parse_args()

images = kc.sources.ImageFolder(options.folder, image_size=(32, 32))
flip = layers.RandomFlip("horizontal")


def augment(x, y, training):
    return flip(x, training=training), y


model = keras.Sequential(
    [
        keras.Input((32, 32, 3)),
        layers.Rescaling(1 / 64, offset=-2),
        layers.Conv2D(32, 3, strides=2, activation="relu"),
        layers.Conv2D(64, 3, strides=2, activation="relu"),
        layers.Flatten(),
        layers.Dense(len(images.class_names), "softmax"),
    ]
)
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])

curriculum = kc.Curriculum(images, 64, batch_transform=augment, save_dir=f"{options.out}/record")
callbacks = [curriculum, keras.callbacks.BackupAndRestore(f"{options.out}/backup")]
model.fit(curriculum.dataset, epochs=options.epochs, shuffle=False, callbacks=callbacks)

print(curriculum.dynamics.label_issues().head(10).to_string())  # The ids are file paths.
print("Report:", curriculum.dynamics.report(f"{options.out}/report.html"))
