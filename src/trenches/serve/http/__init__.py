"""The routes, and what guards and measures them."""
