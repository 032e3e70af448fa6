"""Sources with stable row numbers, and the tf.data pipelines that read them."""
