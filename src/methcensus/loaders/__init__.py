"""Read many samples' files into the form in which a method takes them."""
