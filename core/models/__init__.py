"""The built-in models. `bdx.core.catalogue` finds every class here that has a `name`."""
