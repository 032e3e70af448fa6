"""Why some epochs stall: deleting a tf.data iterator may wait for its autotuner. It needs no Keras.

The tuner's thread sleeps in periods that double from 10 ms. If it misses the call to stop, the
deletion lasts until the period ends: here 0.27 s, as the periods add up to 0.63 s.
"""

import time

import tensorflow as tf

ROUNDS, AGE = 100, 0.36

if __name__ == "__main__":
    numbers = (
        tf.data.Dataset.range(1000).map(lambda n: n, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)
    )
    for is_tuned in (True, False):
        options, waits = tf.data.Options(), []
        options.autotune.enabled = is_tuned
        for _ in range(ROUNDS):
            next(iterator := iter(numbers.with_options(options)))
            time.sleep(AGE)
            started = time.perf_counter()
            del iterator
            waits.append(time.perf_counter() - started)
        stalls = sum(wait > 0.1 for wait in waits)
        print(f"autotune={is_tuned}: {stalls} of {ROUNDS} stalled, for at most {max(waits):.2f} s")
