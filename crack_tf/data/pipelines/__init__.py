"""`tf.data` input pipelines. Start reading at `segmentation.py`.

All three pipelines have the same stages, and none runs Python code while it is iterated:

1. Convert each sample to arrays, once, and store them (`storage`, `tfrecords`).
2. `shuffle`, `repeat` and mix the datasets (`sampling`).
3. `map` a stateless augmentation (`crops`, `warping`, `distractors`, `photometric`).
4. `batch` and `prefetch` (`batching`).

Channels stay 8-bit until they are batched, which moves a quarter of the bytes that float32 would.
While an image is augmented, each pixel is one int32 (`packing`).
"""
