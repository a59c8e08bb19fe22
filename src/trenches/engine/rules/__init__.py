"""Update rules. Each is a NamedTuple of its settings, with the three methods of `Ftrl`."""
