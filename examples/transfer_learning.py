"""Transfer learning from a folder of images, in two phases with early stopping. Needs keras-hub.

It is plain Keras but for the lines marked "kc" and the end, whose two pages show the suspect
labels, the validation files that leak, and the files that do not belong.
"""

import argparse

import keras
import keras_hub
from keras import layers

import keras_curriculum as kc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", help="has a subfolder for each class")
parser.add_argument("--preset", default="hf://timm/resnet18.a1_in1k")
parser.add_argument("--size", type=int, default=128)
parser.add_argument("--epochs", type=int, default=100, help="the most for each phase")
options = parser.parse_args()

loading = {"image_size": (options.size, options.size), "validation_split": 0.2, "seed": 1337}
train_ds, val_ds = keras.utils.image_dataset_from_directory(
    options.folder, subset="both", **loading
)

base_model = keras_hub.models.Backbone.from_preset(options.preset)
base_model.trainable = False

inputs = keras.Input((options.size, options.size, 3))
x = layers.RandomFlip("horizontal")(inputs)
x = layers.Normalization(mean=[124, 116, 104], variance=[58**2, 57**2, 57**2])(x)  # ImageNet's.
x = base_model(x, training=False)  # Batch normalization keeps its statistics in both phases.
x = layers.GlobalAveragePooling2D()(x)
x = layers.Dropout(0.2)(x)
model = keras.Model(inputs, layers.Dense(len(train_ds.class_names), "softmax")(x))

train_files = kc.sources.ImageFolder(options.folder, subset="training", **loading)  # kc
recorder = kc.LossRecorder(train_files)  # kc
callbacks = [keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True), recorder]  # kc

print("Training the top layer")
model.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(train_ds, epochs=options.epochs, validation_data=val_ds, callbacks=callbacks)

print("Fine-tuning the whole model")
base_model.trainable = True
model.compile(keras.optimizers.Adam(1e-5), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(train_ds, epochs=options.epochs, validation_data=val_ds, callbacks=callbacks)

# The record holds both phases. Its ids are file paths, so the page finds the images by itself.
# With the model, the page also lists near duplicates and outliers.
print(recorder.dynamics.label_issues().head(10).to_string())
print("Review:", recorder.dynamics.report("runs/transfer.html", model=model))

# The trained model also judges the validation set. That page lists the files that leak, and shows
# each file's nearest training images.
validation = kc.audit(model, kc.sources.ImageFolder(options.folder, subset="validation", **loading))
print("Review:", validation.report("runs/validation.html", model=model, training_data=train_files))
