"""The errors with which the editor refuses an edit."""

from crack_tf.report.locales import translate


class EditError(ValueError):
    """An edit that cannot be applied. `message` is a catalog key, and `values` fill it in."""

    def __init__(self, message: str, **values: object) -> None:
        super().__init__(translate(message, "en", **values))
        self.message = message
        self.values = values


class ConflictError(EditError):
    """An edit that was made on an outdated version of a photo."""
