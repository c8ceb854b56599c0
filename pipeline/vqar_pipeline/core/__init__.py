"""Settings, limits, progress, devices and the loading of pretrained models."""
