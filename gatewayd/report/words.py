"""Numbers and lengths of time, as the report writes them."""

UNITS = ((86_400, "days"), (3600, "h"), (60, "min"), (1, "s"), (1e-3, "ms"), (1e-6, "\N{MICRO SIGN}s"))


def number(value: float | str | None) -> str:
    if value is None or isinstance(value, str):
        return "missing" if value is None else value
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def duration(seconds: float) -> str:
    for length, unit in UNITS:
        if seconds >= length * (2 if length > 1 else 1):
            return f"{number(round(seconds / length, 1))} {unit}"
    return "0 s"


def record_noun(domain: str) -> str:
    return "frame" if domain == "can" else "packet"
