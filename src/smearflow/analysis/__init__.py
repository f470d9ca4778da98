"""The science put together for one image: segment, classify and measure, with no server, cluster or store."""
