"""Reading and checking what users write. Knows neither cloud."""
