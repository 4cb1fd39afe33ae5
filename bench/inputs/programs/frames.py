"""Stacks frames, subtracts their background and blends them, with several large arrays live at once."""

import numpy as np  # type: ignore[import-not-found, unused-ignore]

generator = np.random.default_rng(1)
frames = [generator.random((700, 700), dtype=np.float32) for _ in range(6)]
total = 0.0
for turn in range(25):
    stack = np.stack([frame * (turn + 1) for frame in frames])
    foreground = stack - stack.mean(axis=0)
    blended = np.concatenate([foreground[:3] + foreground[3:], np.abs(foreground[::2])])
    total += float(blended.max())
print(f"{total:.3f}")
