from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

version: str

class Tensor:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def device(self) -> str: ...
    @property
    def nbytes(self) -> int: ...
    def data_ptr(self) -> int: ...
    def __dlpack__(self, /, **options: Any) -> Any: ...
    def __dlpack_device__(self, /) -> tuple[int, int]: ...

def import_array(array: object, /) -> Tensor: ...
def import_bfloat16(bits: object, /) -> Tensor: ...
def export_numpy(tensor: Tensor, /) -> NDArray[Any]: ...
def import_strings(objects: list[object], shape: Sequence[int], /) -> Tensor: ...
def export_strings(tensor: Tensor, /) -> list[str]: ...
def export_map(container: Container, /) -> object: ...
def import_codes(codes: NDArray[Any], type_code: int, /) -> Tensor: ...
def export_codes(tensor: Tensor, /) -> NDArray[Any]: ...
def copy_tensor(tensor: Tensor, to_host: bool, /) -> Tensor: ...
def call_on_cuda(device: int, function: Callable[[], Any], /) -> Any: ...
def tensor_at(address: int, type_code: int, shape: Sequence[int], device: str, /) -> Tensor: ...
def reinterpret(tensor: Tensor, type_code: int, /) -> Tensor: ...

class DeviceMemory:
    @staticmethod
    def open(config: RunConfig, /) -> DeviceMemory: ...
    def zeros(self, type_code: int, shape: Sequence[int], /) -> Tensor: ...
    def copy(self, destination: Tensor, source: Tensor, /) -> None: ...
    def wait_for_device(self) -> None: ...

class TensorInfo:
    name: str
    shape: list[int | str]
    has_rank: bool
    dtype: str
    has_default: bool
    is_sequence: bool
    is_optional: bool
    key_dtype: str | None

class Container:
    items: list[Tensor]
    dtype: str
    is_map: bool
    is_absent: bool
    is_sequence: bool
    def __init__(self, info: TensorInfo, items: Sequence[Tensor] | None, /) -> None: ...

class RunConfig:
    pack_dirs: list[Path]
    model: Path
    has_plan_file: bool
    uses_cuda: bool
    skips_bad_images: bool
    ranked_outputs: list[str]
    @staticmethod
    def load(path: bytes, /) -> RunConfig: ...
    def set(self, key: str, value: bytes, /) -> None: ...

class ImageReader:
    def __init__(self, config: RunConfig, info: TensorInfo, /) -> None: ...
    def decode(self, file: bytes, /) -> Tensor: ...

class Prediction:
    index: int
    label: str
    score: float

class Ranking:
    def __init__(self, config: RunConfig, output: str, /) -> None: ...
    def rank(self, scores: Tensor, /) -> list[list[Prediction]]: ...

def device_problem(config: RunConfig, /) -> str: ...
def set_log_level(level: int, /) -> None: ...

class StopFlag:
    terminate: bool

class StepInfo:
    op: str
    pack: str
    source_nodes: list[str]
    device: str
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]

class RunExtras:
    bound_outputs: list[tuple[str, Tensor]]
    cuda_stream: int | None
    times_each_step: bool
    steps: list[StepInfo]
    step_seconds: list[float]
    step_shapes: list[list[list[int]]]

class Model:
    declared_shapes: dict[str, list[int | str]]
    @staticmethod
    def read(path: Path, /) -> Model: ...
    @staticmethod
    def parse(model: bytes, data_folder: bytes, /) -> Model: ...
    def fix_dim(self, name: str, size: int, /) -> None: ...
    def replace_initializer(self, name: str, tensor: Tensor, /) -> None: ...

class GenerationOptions:
    max_new_tokens: int | None
    min_new_tokens: int
    temperature: float
    top_k: int
    top_p: float
    repetition_penalty: float
    seed: int | None
    stop_tokens: list[int]
    suppressed_tokens: list[int]
    first_suppressed_tokens: list[int]

class TokenStream:
    finish_reason: str | None
    reused_tokens: int
    def next(self) -> int | None: ...
    def close(self) -> None: ...

class Generator:
    folder: Path
    context_length: int
    vocabulary_size: int
    has_encoder: bool
    listens: bool
    def __init__(self, config: RunConfig, /) -> None: ...
    def defaults(self) -> GenerationOptions: ...
    def stream(
        self, tokens: Sequence[int], features: Tensor | None, options: GenerationOptions, /
    ) -> TokenStream: ...

class ModelMetadata:
    producer_name: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]

class State:
    names: list[str]
    def reset(self) -> None: ...
    def copy(self) -> State: ...
    def get(self, name: str, /) -> Tensor: ...
    def set(self, name: str, tensor: Tensor, /) -> None: ...

class Session:
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    metadata: ModelMetadata
    devices: list[str]
    def __init__(self, config: RunConfig, model: Model | None, /) -> None: ...
    def run(
        self,
        outputs: Sequence[str],
        feed: Sequence[tuple[str, Tensor | Container]],
        keep_on_device: bool,
        stop: StopFlag | None,
        state: State | None,
        extras: RunExtras | None,
        /,
    ) -> list[Tensor | Container]: ...
    def create_state(self) -> State: ...
    def release_memory(self) -> None: ...

class Refusal(Exception):
    """Its arguments are a status of the ABI, and a message in bytes."""

_Dim = tuple[int, int]
_Range = tuple[int, int]
_Field = int | float | str | list[int] | list[float] | list[str] | Tensor

class GraphAccess:
    def describe_node(self, node: int, /) -> tuple[str, str, str, int, list[int], list[int]]: ...
    def describe_value(self, value: int, /) -> tuple[str, int, list[_Dim], int, bool]: ...
    def consumers(self, value: int, /) -> list[int]: ...
    def field(self, node: int, name: str, /) -> _Field | None: ...
    def constant(self, value: int, /) -> Tensor | None: ...
    def apply(self, operation: int, a: _Dim, b: _Dim, /) -> _Dim: ...
    def bounds(self, dim: _Dim, /) -> _Range: ...
    def set_output(self, index: int, type_code: int, dims: Sequence[_Dim], /) -> None: ...
    def require(self, relation: int, a: _Dim, b: _Dim, message: str, /) -> None: ...
    def late_dim(self) -> _Dim: ...
    def add_node(
        self,
        domain: str,
        op_type: str,
        version: int,
        inputs: Sequence[int],
        fields: dict[str, _Field],
        output_count: int,
        /,
    ) -> int: ...
    def add_tensor(
        self, is_input: bool, type_code: int, shape: Sequence[int], contents: Tensor | None, /
    ) -> int: ...
    def add_shape(self, elements: Sequence[_Dim], /) -> int: ...
    def replace(self, value: int, replacement: int, /) -> None: ...

class CallAccess:
    def describe_ports(self) -> list[tuple[int, list[int]] | None]: ...
    def tensor(self, port: int, gpu: int, /) -> Tensor: ...
    def allocate(self, port: int, shape: Sequence[int], /) -> None: ...
    def write_strings(self, port: int, strings: Tensor, /) -> None: ...
    def reserve_state(self, type_code: int, shape: Sequence[int], /) -> None: ...
    def state(self, type_code: int, shape: Sequence[int], gpu: int, /) -> Tensor: ...
    def handle(self, name: str, major_version: int, /) -> int: ...

class Registrar:
    def accept_strings(self, accepts: bool, /) -> None: ...
    def add_schema(
        self,
        domain: str,
        op_type: str,
        versions: _Range,
        inputs: _Range,
        outputs: _Range,
        fields: Sequence[tuple[str, int, bool, _Field | None]],
        is_random: bool,
        rule: Callable[[GraphAccess, int], None],
        /,
    ) -> None: ...
    def add_creator(
        self,
        domain: str,
        op_type: str,
        versions: _Range,
        device: str,
        create: Callable[[GraphAccess, int], object],
        /,
    ) -> None: ...
    def add_rewrite(
        self,
        name: str,
        domain: str,
        op_type: str,
        phase: int,
        device: str,
        apply: Callable[[GraphAccess, int], None],
        /,
    ) -> None: ...
    def add_example(self, name: str, build: Callable[[GraphAccess], None], /) -> None: ...

def install_pack_loader(
    load: Callable[[bytes, Registrar], tuple[str, str]],
    explain: Callable[[BaseException], tuple[int, bytes]],
    /,
) -> None: ...
def announce_program_pack() -> None: ...
def hold_back_planning() -> None: ...
def let_planning_through() -> None: ...
