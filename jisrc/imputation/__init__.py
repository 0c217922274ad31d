"""Fill the holes of training rows and of new ones, and search for the best way to do so."""
