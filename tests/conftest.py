import importlib.util
import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

if not torch.cuda.is_available():
    # Must be set before any kernel is imported.
    os.environ["TRITON_INTERPRET"] = "1"
    if importlib.util.find_spec("triton"):
        from triton.runtime import interpreter

        # A quarter of the interpreter's time goes on overflow checks whose result it drops outside debug mode.
        interpreter.interpreter_builder.options = interpreter.InterpreterOptions(sanitize_overflow=False)
if "PYTEST_XDIST_WORKER" in os.environ:
    torch.set_num_threads(1)

settings.register_profile("quick", max_examples=20, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    if "LFRESTORE_TEST_DATA" not in os.environ:
        pytest.skip("LFRESTORE_TEST_DATA is not set")
    return Path(os.environ["LFRESTORE_TEST_DATA"])
