from datetime import UTC, datetime

import pandas as pd

from mrbench.records.hardware import HardwareMeasurement, read_measurements, write_measurement


def measurement(rate):
    links = pd.DataFrame({"source": ["a", "b"], "target": ["b", "a"], "bytes_per_s": rate})
    return HardwareMeasurement(2, datetime.now(UTC), links, pd.DataFrame({"host": ["a", "b"]}))


def test_measurements_are_numbered_and_what_was_not_measured_is_null(tmp_path):
    write_measurement(tmp_path, measurement(1e6))
    write_measurement(tmp_path, measurement(2e6))
    links = read_measurements(tmp_path, "links")
    assert list(links["measurement"]) == [1, 1, 2, 2]
    assert list(links["bytes_per_s"]) == [1e6, 1e6, 2e6, 2e6]
    assert links["tcp_bytes_per_s"].isna().all()


def test_a_measurement_that_was_cut_off_is_not_read_and_is_replaced(tmp_path):
    write_measurement(tmp_path, measurement(1e6))
    (tmp_path / "hosts/000001.parquet").unlink()
    assert read_measurements(tmp_path, "links").empty
    write_measurement(tmp_path, measurement(2e6))
    assert list(read_measurements(tmp_path, "links")["bytes_per_s"]) == [2e6, 2e6]
