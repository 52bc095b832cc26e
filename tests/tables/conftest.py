import pytest

from inference.errors import InvalidStudy
from inference.tables.read import read_table


@pytest.fixture
def saved(tmp_path):
    """Writes text or bytes to a file, and gives its path."""

    def save(content, name="points.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture
def column(saved):
    """The numbers in one column of a text."""

    def read(content, name="y", **keys):
        table = read_table(saved(content), **keys)
        assert table.find(name), table.describe()
        return table.numbers(table.find(name)).tolist()

    return read


@pytest.fixture
def refused():
    """The one problem that a call raises."""

    def problem(call, *arguments, **keys):
        with pytest.raises(InvalidStudy) as caught:
            call(*arguments, **keys)
        (only,) = caught.value.problems
        return only

    return problem
