"""Speed, as ratios against a baseline in the same run. `make bench` runs it all."""
