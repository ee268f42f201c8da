"""Which numbers of a run's passes can go through the networks as one, and still train as separate passes would."""

from .divisors import largest_divisor
from .settings import Settings


def joinable(settings: Settings, limit: int | None = None) -> list[int]:
    """Return those numbers up to `limit`, largest first. The last is 1.

    Only StyleGAN2 has any others. Batch norm would see the difference, and so might a caller's own code.
    """
    s = settings
    if s.family != "stylegan2" or s.own_generator or s.own_discriminator or s.own_loss or s.own_controllers:
        return [1]
    passes = s.batch_per_process // s.batch_gpu
    seen_by_D = (s.batch_gpu, s.batch_gpu * (s.g_batch or s.batch) // s.batch)

    def keeps_groups(count: int) -> bool:
        return all(largest_divisor(count * size, s.mbstd) == largest_divisor(size, s.mbstd) for size in seen_by_D)

    counts = range(min(limit or passes, passes), 0, -1)
    return [count for count in counts if passes % count == 0 and keeps_groups(count)]
