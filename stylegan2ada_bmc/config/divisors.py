"""Cutting a batch into equal parts."""


def largest_divisor(number: int, limit: int | None) -> int:
    return next(size for size in range(min(limit or number, number), 0, -1) if number % size == 0)
