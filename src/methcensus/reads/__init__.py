"""From aligned reads to calls: per-site counts, fragments and per-region tallies."""
