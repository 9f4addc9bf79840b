"""What the rows of the tables mean. All but `numbers` and `philox` import NumPy, so rows only name them."""
