from collections.abc import Iterator, Mapping
from typing import Any

from numpy.typing import NDArray

from mini_infer import _core
from mini_infer._errors import Error
from mini_infer._values import to_host, to_numpy


class State:
    """What one stream carries from each run to the next. `session.create_state()` makes one.

    `state[name]` reads a copy of a tensor, and `state[name] = array` sets it. Either the input's
    name or the output's will do.
    """

    def __init__(self, state: _core.State, infos: Mapping[str, _core.TensorInfo]) -> None:
        self._state = state
        self._infos = infos

    def reset(self) -> None:
        """Makes the state as it was at first."""
        self._state.reset()

    def copy(self) -> "State":
        """A state that goes on from here by itself."""
        return State(self._state.copy(), self._infos)

    def keys(self) -> list[str]:
        """The names of the inputs that it feeds."""
        return self._state.names

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __getitem__(self, name: str) -> NDArray[Any]:
        return to_numpy(self._state.get(name))

    def __setitem__(self, name: str, value: object) -> None:
        if name not in self._infos:
            raise Error(f"the state has no tensor '{name}' (it has {', '.join(self) or 'none'})")
        self._state.set(name, to_host(value, self._infos[name]))

    def __copy__(self) -> "State":
        return self.copy()

    def __deepcopy__(self, memo: dict[int, Any]) -> "State":
        return self.copy()
