"""Readers of label formats and dataset layouts. Start reading at `labels.find_labels`.

`layouts` finds a split's images and `pairing` their label files. Each format's module parses those
into `Shape`s, from which both masks and boxes are derived.
"""
