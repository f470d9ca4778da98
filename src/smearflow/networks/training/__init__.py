"""How the shipped networks are built, by `smearflow build-network`. This needs the `train` extra."""
