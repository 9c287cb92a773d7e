"""The sweeps, trials and baselines behind `metrics`."""
