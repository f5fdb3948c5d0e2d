class Error(Exception):
    """Bad input, or a step that failed. `code` is TensorFlow's, such as "InvalidArgument"."""

    def __init__(self, message: str, code: str = "InvalidArgument") -> None:
        super().__init__(message)
        self.code = code


class PlacementError(Error, AssertionError):
    """From assert_placement and check. Test runners count it as a failure."""
