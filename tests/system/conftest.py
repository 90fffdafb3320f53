"""Fixtures that every system test shares."""
import os

import pytest

pytest.register_assert_rewrite("runtimes")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """CI has everything that the tests need, so a skip there is a failure."""
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr[-1]}"
