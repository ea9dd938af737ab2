"""The model library: datasets, transforms, models, protocols, training and metrics."""
