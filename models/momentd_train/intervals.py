"""Intervals of time as pairs of numbers. `timeple.geometry` does the same for tensors."""

Span = tuple[float, float]


def overlap(a: Span, b: Span) -> float:
    return max(0.0, min(a[1], b[1]) - max(a[0], b[0]))


def iou(a: Span, b: Span) -> float:
    shared = overlap(a, b)
    return shared and shared / (max(a[1], b[1]) - min(a[0], b[0]))


def nearest(spans: list[Span], to: Span) -> tuple[Span | None, float]:
    """The one that fits best, and its IoU."""
    best = max(spans, key=lambda span: iou(span, to), default=None)
    return best, iou(best, to) if best else 0.0


def joined(spans: list[Span]) -> list[Span]:
    """In order, and with those that overlap made one."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            start, earlier_end = merged.pop()
            end = max(end, earlier_end)
        merged.append((start, end))
    return merged
