"""Sizes, times and names as messages show them."""

from collections.abc import Collection


def show_size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if count < 1024 or unit == "TiB":
            break
        count /= 1024
    return f"{count:.0f} {unit}" if unit == "B" or count >= 100 else f"{count:.1f} {unit}"


def roughly(seconds: float) -> str:
    """A span of time in its two largest units, such as 3h12m."""
    minutes, rest = divmod(max(0, round(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    counts = {"d": days, "h": hours} if days else {"h": hours, "m": minutes} if hours else {"m": minutes, "s": rest}
    return "".join(f"{count}{unit}" for unit, count in counts.items() if count) or "0s"


def show_name(name: str) -> str:
    """A name from another machine may hold anything, and must not drive the terminal."""
    return name if name.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in name)


def show_names(names: Collection[str], most: int = 20) -> str:
    lines = [show_name(name) for name in sorted(names)[:most]]
    if len(names) > most:
        lines.append(f"and {len(names) - most:,} more")
    return "".join(f"\n  {line}" for line in lines)


def show_count(count: int) -> str:
    return "1 file" if count == 1 else f"{count:,} files"
