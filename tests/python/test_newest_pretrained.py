from tests.python.test_pretrained import *  # noqa: F403
