"""Standardises a table of sensor readings, smooths it, and summarises its outliers."""
import numpy as np  # type: ignore[import-not-found, unused-ignore]

readings = np.random.default_rng(1).normal(20, 5, size=(60_000, 48))
scores = (readings - readings.mean(axis=0)) / readings.std(axis=0)
totals = np.cumsum(scores, axis=0)
smoothed = (totals[10:] - totals[:-10]) / 10
outliers = np.abs(scores[10:] - smoothed) > 3
print(outliers.sum(axis=0), np.percentile(scores[10:][outliers], [5, 50, 95]).round(3))
