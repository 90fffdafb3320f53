"""One browser and one hub serve every test."""
import pytest
from chromium import start_chromium
from hub import Hub


@pytest.fixture(scope="session")
def chromium():
    with start_chromium() as driver:
        yield driver


@pytest.fixture(scope="session")
def hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hub")) as running:
        yield running


@pytest.fixture
def browser(chromium):
    """An error in a script, or anything that the page's policy blocks, fails the test. A refusal does not."""
    yield chromium
    chromium.get("about:blank")
    chromium.execute_cdp_cmd("Network.clearBrowserCookies", {})
    chromium.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    chromium.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": []})
    errors = [entry["message"] for entry in chromium.get_log("browser")]
    assert [message for message in errors if "with a status of 4" not in message] == []
