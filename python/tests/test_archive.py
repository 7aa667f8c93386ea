"""The archive's options and `restore`. `tests/archive` has a real server."""

from datetime import datetime, timezone

import pytest

import hublog


def test_history_moves_to_the_archive_and_a_log_is_restored_from_it(api, path, tmp_path):
    url, steps, began = (tmp_path / "archive").as_uri(), [], datetime.now(timezone.utc)
    with api.open(path, archive=url, local_bytes=64 << 10) as log:
        log.append_batch([("t", str(number)) for number in range(100)])
        log.compact()
        info = log.info()
        assert (info.archive, info.local_bytes, info.archive_failing) == (url, 64 << 10, False)
        assert info.archived_offset >= 100
        assert log.metrics()["uploaded_bytes"] >= info.archive_bytes > 0
    for name, take_over, archive in [("copy", False, None), ("heir", True, url)]:
        report = api.restore(url, tmp_path / name, take_over=take_over, progress=lambda *step: steps.append(step))
        assert report.records == 100
        assert began <= report.time <= datetime.now(timezone.utc)
        with api.open(tmp_path / name) as restored:
            assert [int(record.data) for record in restored.read()] == list(range(100))
            assert list(restored.read(after=report.cursor)) == []
            assert restored.info().archive == archive
    assert steps[-1] == (report.bytes, report.bytes)
    with api.open(tmp_path / "heir", archive=None) as log:
        assert (log.info().archive, log.info().local_bytes, log.info().archived_offset) == (None, None, None)


def test_a_bad_archive_is_refused(api, path, tmp_path):
    for options in [{"archive": "nowhere"}, {"archive": ""}, {"local_bytes": 1 << 20}]:
        with pytest.raises(hublog.InvalidArgumentError):
            api.open(path, **options)
    with pytest.raises(TypeError):
        api.open(path, archive=5)
    with pytest.raises(hublog.InvalidArgumentError, match="holds no log"):
        api.restore((tmp_path / "empty").as_uri(), tmp_path / "copy")
