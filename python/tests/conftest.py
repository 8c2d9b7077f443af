import pytest
from tasks import TASKS


@pytest.fixture(params=TASKS)
def task(request):
    return TASKS[request.param]()
