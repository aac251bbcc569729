"""A headless Chromium for tests, which downloads nothing and can reach only this machine."""

import os
import shutil
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pytest
from selenium import webdriver

_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",  # a proxy would resolve the names that the next flag refuses
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1, EXCLUDE ::1",
)


@contextmanager
def chromium(width=1280, height=900):
    """Yields a selenium driver, whose `get_log` has the "browser" console and "performance" events."""
    binary = shutil.which("chromium") or shutil.which("chromium-browser")
    driver = shutil.which("chromedriver")
    if not (binary and driver):
        pytest.skip("chromium and chromedriver are not both on PATH")
    offline = {"SE_OFFLINE": "true", "SE_AVOID_STATS": "true"}
    direct = dict.fromkeys(("no_proxy", "NO_PROXY"), "localhost,127.0.0.1,::1")  # for the calls to the driver
    with TemporaryDirectory(ignore_cleanup_errors=True) as profile, patch.dict(os.environ, offline | direct):
        options = webdriver.ChromeOptions()
        options.binary_location = binary
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        for flag in (*_FLAGS, f"--user-data-dir={profile}", f"--window-size={width},{height}"):
            options.add_argument(flag)
        if os.geteuid() == 0:  # Chromium's sandbox refuses to start as root
            options.add_argument("--no-sandbox")
        with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
            yield browser


def set_width(browser, width, height=900):
    """Also goes below the narrowest window that Chromium allows."""
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
