"""As in the tests of the data, every test has an empty cache and can reach no real address."""

from tests.data.conftest import cache, publish, server  # noqa: F401
