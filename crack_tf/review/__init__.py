"""The editor: a local web server through which the inspector corrects a survey's findings."""

from crack_tf.review.server import ReviewServer, open_review_server

__all__ = ["ReviewServer", "open_review_server"]
