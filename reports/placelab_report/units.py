"""Figures as people read them."""


def _scaled(value: float, step: int, units: list[str]) -> str:
    for unit in units:
        if value < 999.5 or unit == units[-1]:
            break
        value /= step
    return f"{float(f'{value:.3g}'):g}{unit}"


def time_text(microseconds: float) -> str:
    return _scaled(1000 * microseconds, 1000, [" ns", " µs", " ms", " s"])


def bytes_text(count: float) -> str:
    return _scaled(count, 1024, [" B", " KiB", " MiB", " GiB", " TiB"])


def count_text(count: float) -> str:
    return _scaled(count, 1000, ["", "k", "M", "G"])
