import pytest


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the slow checks")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: runs only with --slow")


def pytest_runtest_setup(item):
    if "slow" in item.keywords and not item.config.getoption("--slow"):
        pytest.skip("needs `cargo xtask test --slow`")
