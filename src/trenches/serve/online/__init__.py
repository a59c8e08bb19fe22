"""Learning from impressions and clicks while serving."""
