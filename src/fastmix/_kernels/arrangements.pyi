from numpy.random import BitGenerator

from fastmix._core.typing import Codes, Indices

def shuffle(
    bit_generator: BitGenerator, codes: Codes, members: Indices, bounds: Indices, out: Codes
) -> None: ...
def step_through(codes: Codes, members: Indices, bounds: Indices, out: Codes) -> None: ...
