"""Cell-type fractions from levels and a reference."""
