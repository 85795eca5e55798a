"""Models of tables and text: encoding, screening, baselines, and their storage as plain tensors."""
