"""The check that each kernel passes, on the machine at hand, before it is used."""
