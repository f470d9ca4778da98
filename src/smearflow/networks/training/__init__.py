"""How the two shipped networks are made. Only the modules that import torch need the `train` extra."""
