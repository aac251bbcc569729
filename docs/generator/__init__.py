"""Makes the reference pages that follow from the code. `make docs` writes them; a test keeps them current."""
