"""What any set of machines has, in a cluster or not: a size, and names."""
