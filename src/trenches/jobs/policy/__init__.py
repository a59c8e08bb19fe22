"""Which ad to show, and what showing ads that way would have earned."""
