from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import Hub


@pytest.fixture
def hub(tmp_path: Path) -> Iterator[Hub]:
    with Hub(tmp_path) as hub:
        yield hub
