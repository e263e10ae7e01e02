"""What `import hpckit` gives on a cluster that has none, so that the script which made the call can be imported."""


def __getattr__(name: str) -> type:
    if name.startswith("__"):
        raise AttributeError(name)

    def refuse(*args: object, **kwargs: object) -> None:
        raise RuntimeError(
            f"hpckit.{name} was called in the job, whose environment has no hpckit;"
            ' lines that only submit belong under `if __name__ == "__main__":`'
        )

    return type(name, (Exception,), {"__init__": refuse})  # An exception, so that `except` can name it.
