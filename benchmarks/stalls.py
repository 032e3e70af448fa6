"""Why some epochs stall: deleting a tf.data iterator may wait for its autotuner.

The tuner's thread sleeps in periods that double from 10 ms. If it misses the call to stop, the
deletion lasts until the period ends: here 0.27 s, as the periods add up to 0.63 s. Our
callbacks keep the iterator, and wait for 0.1 s at most.
"""

import time

import tensorflow as tf

from keras_curriculum.step.backends.iterators import IteratorKeeper

ROUNDS, AGE = 100, 0.36

if __name__ == "__main__":
    numbers = (
        tf.data.Dataset.range(1000).map(lambda n: n, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)
    )
    for is_tuned, is_kept in ((True, False), (False, False), (True, True)):
        options, keeper, waits = tf.data.Options(), IteratorKeeper(), []
        options.autotune.enabled = is_tuned
        for _ in range(ROUNDS):
            next(iterator := iter(numbers.with_options(options)))
            keeper.hold(iterator if is_kept else None)
            time.sleep(AGE)
            started = time.perf_counter()
            del iterator
            keeper.release()
            waits.append(time.perf_counter() - started)
        stalls = sum(wait > 0.09 for wait in waits)
        print(f"{is_tuned=}, {is_kept=}: {stalls} of {ROUNDS} waited, at most {max(waits):.2f} s")
