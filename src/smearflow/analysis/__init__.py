"""The science put together for one image: outline, type and measure, with no server, cluster or store."""
