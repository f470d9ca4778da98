"""Reading images, and resampling them."""
