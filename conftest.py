def pytest_addoption(parser):
    parser.addoption("--device", help="run the engine's tests or the benchmarks on this device alone")
