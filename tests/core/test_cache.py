from hypothesis import given
from hypothesis import strategies as st

from bdx.core.cache import Cache


@given(keys=st.lists(st.integers(1, 30), max_size=60))
def test_it_gives_the_right_bytes_and_stays_under_its_cap(tmp_path_factory, keys):
    cache = Cache(tmp_path_factory.mktemp("cache"), 2000)
    for key in keys:
        data = bytes([key]) * key * 20
        assert cache.get(str(key), lambda data=data: data) == data
        assert sum(path.stat().st_size for path in cache.folder.iterdir()) <= 2000


def test_a_damaged_entry_is_made_again(tmp_path):
    cache = Cache(tmp_path, 1000)
    cache.get("key", lambda: b"first")
    assert cache.get("key", lambda: b"second") == b"first"
    for damage in ((cache.folder / "key").read_bytes()[:-1], b"", bytes(4)):
        (cache.folder / "key").write_bytes(damage)
        assert cache.get("key", lambda: b"again") == b"again"


def test_a_cache_that_cannot_be_written_warns_once(tmp_path, caplog):
    (tmp_path / "file").touch()
    cache = Cache(tmp_path / "file", 1000)
    assert [cache.get(key, lambda: b"data") for key in "ab"] == [b"data", b"data"]
    assert len(caplog.messages) == 1
