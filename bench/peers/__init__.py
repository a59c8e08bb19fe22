"""The jobs of the programs that Trenches is compared with."""
