"""A program's own operators, among threads and forks and at the interpreter's exit."""

import onnx
import pytest
from python_packs import custom
from test_processes import python

PROGRAM = """
import mini_infer

@mini_infer.operator("acme", "Op")
def double(x):
    return x * 2

def new_session():
    return mini_infer.InferenceSession(os.environ["MODEL"], threads=2)

def answer(session, x):
    return session.run(None, {"x": [x] * 1000})[0][-1]
"""


@pytest.fixture
def program(tmp_path):
    onnx.save(custom({"x": ["n"]}), tmp_path / "model.onnx")
    return lambda code: python(PROGRAM + code, MODEL=str(tmp_path / "model.onnx"))


def test_a_new_definition_serves_new_sessions(program):
    code = """
old = new_session()
mini_infer.operator("acme", "Op")(lambda x: x * 3)
print(answer(old, 1), answer(new_session(), 1))
"""
    assert program(code) == "2.0 3.0\n"


def test_threads_plan_and_run_at_once(program):
    code = """
from concurrent.futures import ThreadPoolExecutor
sys.setswitchinterval(1e-5)
shared = new_session()
with ThreadPoolExecutor(4) as pool:
    answers = pool.map(lambda x: answer(shared if x % 20 else new_session(), x), range(400))
print(list(answers) == list(range(0, 800, 2)))
"""
    assert program(code) == "True\n"


def test_a_function_may_use_a_session_itself(program):
    code = """
inner = new_session()
mini_infer.operator("acme", "Op")(lambda x: inner.run(None, {"x": x})[0] + 1)
print(answer(new_session(), 1))
"""
    assert program(code) == "3.0\n"


def test_forks_and_the_exit_while_threads_plan_and_run(program):
    code = """
shared = new_session()

def forever(session):
    while True:
        answer(session(), 1)

for session in (new_session, lambda: shared):
    threading.Thread(target=forever, args=[session], daemon=True).start()

for _ in range(10):
    if os.fork() == 0:
        os._exit(0 if answer(shared, 2) == answer(new_session(), 2) == 4 else 1)
    print(os.wait()[1], end="")
"""
    assert program(code) == "0" * 10
