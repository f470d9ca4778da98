"""The local web page on which people review, finish and sign a store's samples."""
