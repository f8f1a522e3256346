"""What every kind of entry supplies, so that the program, the host and the commands need know none of them."""
