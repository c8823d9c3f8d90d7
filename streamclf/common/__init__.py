"""Small modules that the models, the service and the clients share. None loads numba or Redis."""
