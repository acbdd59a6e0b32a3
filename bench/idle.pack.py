"""For pack_costs.py: a function that does nothing, so all of its step's time is the engine's."""

import mini_infer


@mini_infer.operator("custom", "Same")
def same(x: object) -> object:
    return x
